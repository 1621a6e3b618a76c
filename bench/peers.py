"""One rank of the peers' side of the benchmark: python peers.py torch|orbax THREADS.

It answers each line of JSON on its input with another. A save is timed until
every file and directory is synced, and a load until the bytes are in memory.
"""

import json
import os
import sys
import time

import numpy as np

THREADS = int(sys.argv[2])


def read_bits(request):
    """Yields the name, dtype and bit patterns of each tensor."""
    with open(request["path"], "rb") as f:
        for t in request["tensors"]:
            kind = np.int16 if t["dtype"] == "BF16" else np.int32
            bits = np.fromfile(f, kind, int(np.prod(t["shape"])))
            yield t["name"], t["dtype"], bits.reshape(t["shape"])


def sync_tree(root):
    paths = [os.path.dirname(root)]
    for directory, _, files in os.walk(root):
        paths += [directory] + [os.path.join(directory, name) for name in files]
    for path in reversed(paths):
        fd = os.open(path, os.O_RDONLY)
        os.fsync(fd)
        os.close(fd)


class Torch:
    def __init__(self):
        import safetensors.torch
        import torch
        import torch.distributed.checkpoint as dcp
        from torch.distributed.checkpoint.staging import DefaultStager, StagingOptions

        torch.set_num_threads(THREADS)
        self.torch, self.dcp, self.safetensors = torch, dcp, safetensors.torch
        # Reused, so that a snapshot allocates nothing. The options need a GPU
        # or a second process.
        self.stager = DefaultStager(StagingOptions(False, False, False, False))

    def adopt(self, request):
        self.bits, self.state = [], {}
        for name, dtype, bits in read_bits(request):
            bits = self.torch.from_numpy(bits).clone()
            self.bits.append(bits)
            self.state[name] = bits.view(self.torch.bfloat16 if dtype == "BF16" else self.torch.float32)

    def step(self, noise):
        for bits in self.bits:
            bits ^= noise

    def probe(self):
        return [bits.flatten()[-1:].tolist() for bits in self.bits]

    def save(self, peer, path):
        """Starts a save, and returns what waits for it if it is not over."""
        os.makedirs(path)
        if peer == "torch.save":
            return self.torch.save(self.state, path + "/state")
        if peer == "safetensors":
            return self.safetensors.save_file(self.state, path + "/state")
        writer = self.dcp.FileSystemWriter(path, thread_count=THREADS)
        if peer == "DCP save":
            self.dcp.save(self.state, storage_writer=writer, no_dist=True)
            return None
        return self.dcp.async_save(self.state, storage_writer=writer, async_stager=self.stager, no_dist=True).result

    def load(self, peer, path):
        if peer.startswith("DCP"):
            self.dcp.load(self.state, checkpoint_id=path, no_dist=True)
            return
        # Both map the file, so the copy into the model is the only one.
        if peer == "torch.save":
            loaded = self.torch.load(path + "/state", mmap=True)
        else:
            loaded = self.safetensors.load_file(path + "/state")
        for name, tensor in loaded.items():
            self.state[name].copy_(tensor)


class Orbax:
    def __init__(self):
        import jax
        import orbax.checkpoint as ocp

        self.jax, self.ocp = jax, ocp
        # Its compression gains little on floats, and costs time.
        self.checkpointer = ocp.AsyncCheckpointer(ocp.PyTreeCheckpointHandler(use_compression=False))

    def adopt(self, request):
        jnp = self.jax.numpy
        self.state = {
            name: jnp.array(bits.view(jnp.bfloat16 if dtype == "BF16" else jnp.float32))
            for name, dtype, bits in read_bits(request)
        }
        self.restore_args = self.ocp.checkpoint_utils.construct_restore_args(self.state)

    def step(self, noise):
        for name, array in self.state.items():
            bits = array.view(np.int16 if array.itemsize == 2 else np.int32)
            self.state[name] = (bits ^ noise).view(array.dtype).block_until_ready()

    def probe(self):
        return {name: np.asarray(array).reshape(-1)[-1:].tobytes() for name, array in self.state.items()}

    def save(self, _, path):
        self.checkpointer.save(path, args=self.ocp.args.PyTreeSave(self.state))
        return self.checkpointer.wait_until_finished

    def load(self, _, path):
        args = self.ocp.args.PyTreeRestore(restore_args=self.restore_args)
        self.state = self.jax.block_until_ready(self.checkpointer.restore(path, args=args))


def main():
    replies, sys.stdout = sys.stdout, sys.stderr
    library = {"torch": Torch, "orbax": Orbax}[sys.argv[1]]()
    saved = None
    for count, line in enumerate(sys.stdin):
        request = json.loads(line)
        do, start, stall = request["do"], time.perf_counter(), 0
        if do == "adopt":
            library.adopt(request)
        elif do == "step":
            library.step(1 + count % 15)
        elif do == "save":
            wait = library.save(request["peer"], request["path"])
            stall = time.perf_counter() - start
            if wait:
                wait()
            sync_tree(request["path"])
        else:
            library.load(request["peer"], request["path"])
        total = time.perf_counter() - start
        if do == "save":
            saved = library.probe()
        if do == "load" and library.probe() != saved:
            sys.exit(request["peer"] + " did not load what it saved")
        print(json.dumps({"stall": stall, "total": total}), file=replies, flush=True)


main()
