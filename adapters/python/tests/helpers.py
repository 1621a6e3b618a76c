"""States, comparisons and processes that the tests share."""

import collections
import math
import multiprocessing
import os
import random
import tempfile
from collections.abc import Mapping

import numpy as np
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.tensor import DTensor

from cairnckpt import Transfer
from cairnckpt.torch import Checkpointer

# With this and no spool, a save of a few MB is still being written long after the call.
SLOW = Transfer(bandwidth=8_000_000, compression="off")

DTYPES = [
    "bool",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "int8",
    "int16",
    "int32",
    "int64",
    "float16",
    "bfloat16",
    "float32",
    "float64",
    "complex64",
    "complex128",
    "float8_e4m3fn",
    "float8_e5m2",
    "float8_e8m0fnu",
    "float8_e4m3fnuz",
    "float8_e5m2fnuz",
]


def noise(dtype, *shape):
    """Returns any bits, NaNs among them."""
    dtype = getattr(torch, dtype)
    data = torch.randint(2 if dtype == torch.bool else 256, (math.prod(shape) * dtype.itemsize,), dtype=torch.uint8)
    return data.view(dtype).reshape(shape)


def every_kind(seed):
    """Returns a state with every kind of value that DCP takes too. Two seeds give one form, and no equal values."""
    torch.manual_seed(seed)
    tied, fused = torch.randn(5, 3), torch.randn(6, 4)
    return {
        "types": {dtype: noise(dtype, 3, 70) for dtype in DTYPES},
        "scalar": torch.randn(()),
        "empty": torch.empty(0, 3),
        "large": torch.randn(600, 1000),
        "parameter": nn.Parameter(torch.randn(3)),
        "transposed": torch.randn(4, 7).t(),
        "strided": torch.randn(20)[3::4],
        "channels last": torch.randn(2, 3, 4, 5).contiguous(memory_format=torch.channels_last),
        "conjugate": torch.randn(4, dtype=torch.complex64).conj(),
        "tied": {"embed": tied, "head": tied, "turned": tied.t(), "turned too": tied.t()},
        "views": [fused, fused[:2], {"k": fused[2:4]}],
        "a/b é": {7: torch.randn(2), "x.y": torch.randn(2), "count": seed},
        "settings": {
            "lr": seed / 3,
            "betas": (0.9, seed),
            "name": f"é{seed}",
            "groups": [{"ids": [seed, 2**70]}, {"on": seed > 1}],
        },
        "best": [math.inf, -math.inf][seed % 2],
        "maybe": [None, "text"][seed % 2],
        "blob": bytes([seed, 255, 0]),
        "seen": {f"file{seed}", "a", "b"},
        "generator": random.Random(seed).getstate(),
        "torch's": [torch.Size([seed]), [torch.float16, torch.bfloat16][seed % 2], torch.device("cpu"), complex(seed, 1)],
    }


def more_kinds(seed):
    """Returns kinds that DCP loses, or cannot read back safely."""
    torch.manual_seed(seed)
    return {
        "grown": {f"key{i}": i for i in range(3 * seed, 0, -1)},
        "by number": {30: seed, 60: 1},
        "tags": {"$tuple": [seed]},
        "order": np.random.default_rng(seed).permutation(10 * seed),
        "arrays": {"scalar": np.float32(seed), "columns": np.asfortranarray(np.arange(6, dtype=np.float16).reshape(2, 3) * seed)},
        "numpy's generator": np.random.RandomState(seed).get_state(),
        "losses": collections.deque([torch.tensor(seed / 2), math.nan], maxlen=5),
        "pair": (torch.randn(2), seed),
    }


def bits(tensor):
    whole = tensor.full_tensor() if isinstance(tensor, DTensor) else tensor
    return torch.empty(whole.shape, dtype=whole.dtype).copy_(whole.detach()).view(-1).view(torch.uint8).numpy().tobytes()


def assert_same(got, want, at="state", ordered=True):
    """Compares types, bits and the order of keys."""
    if isinstance(want, torch.Tensor):
        assert (type(got), got.dtype, got.shape) == (type(want), want.dtype, want.shape), at
        assert bits(got) == bits(want), at
    elif isinstance(want, np.ndarray):
        assert (type(got), got.dtype, got.shape, got.tobytes()) == (np.ndarray, want.dtype, want.shape, want.tobytes()), at
    elif isinstance(want, Mapping):
        assert list(got) == list(want) if ordered else got.keys() == want.keys(), at
        for key in want:
            assert_same(got[key], want[key], f"{at}.{key}", ordered)
    elif isinstance(want, list | tuple | collections.deque):
        assert (type(got), len(got)) == (type(want), len(want)), at
        for i, item in enumerate(want):
            assert_same(got[i], item, f"{at}.{i}", ordered)
    else:
        assert type(got) is type(want) and (got == want or repr(got) == repr(want) == "nan"), f"{at}: {got!r} is not {want!r}"


class Trainer:
    def __init__(self, seed, optimizer=torch.optim.AdamW, shard=lambda model: None):
        torch.manual_seed(seed)
        self.model = nn.Sequential(nn.Linear(6, 6), nn.LayerNorm(6), nn.Linear(6, 6), nn.Linear(6, 1))
        self.model[2].weight = self.model[0].weight
        shard(self.model)
        self.optim = optimizer(self.model.parameters(), lr=0.1)
        self.sched = torch.optim.lr_scheduler.MultiStepLR(self.optim, [2, 4])
        self.state = {"model": self.model, "optim": self.optim, "sched": self.sched}

    def train(self, steps):
        for _ in range(steps):
            self.model(torch.arange(12.0).view(2, 6) * self.sched.last_epoch).square().sum().backward()
            self.optim.step()
            self.optim.zero_grad()
            self.sched.step()
        return self

    def dicts(self):
        return {name: part.state_dict() for name, part in self.state.items()}


def save(store, state, step=1, **options):
    with Checkpointer(store, transfer=Transfer(compression="off", full_uploads=True)) as checkpointer:
        checkpointer.start_over()
        return checkpointer.save(step, state, **options)


def restore(store, state, **settings):
    with Checkpointer(store, **settings) as checkpointer:
        return checkpointer.restore(state)


def damage(store, data):
    """Changes one bit of some bytes, in the one file that has them."""
    (path,) = (path for path in store.rglob("*") if path.is_file() and data in path.read_bytes())
    path.chmod(0o600)
    path.write_bytes(path.read_bytes().replace(data, bytes([data[0] ^ 1]) + data[1:]))


def in_processes(count, function, *args):
    """Calls function(i, *args) in new processes, which have imported PyTorch and have not used Cairn."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["cairnckpt.torch", "torch._dynamo", "torch.distributed.fsdp", "pytest"])
    processes = [context.Process(target=function, args=(i, *args)) for i in range(count)]
    try:
        for process in processes:
            process.start()
        for process in processes:
            process.join(120)
            if process.exitcode != 0:
                break
        return [process.exitcode for process in processes]
    finally:
        for process in processes:
            process.kill()
            process.join()


def on_ranks(world, function, *args):
    """Calls function(rank, *args) on each rank of a gloo group."""
    with tempfile.TemporaryDirectory() as folder:
        assert in_processes(world, _as_rank, world, folder, function, args) == [0] * world


def _as_rank(rank, world, folder, function, args):
    dist.init_process_group("gloo", init_method="file://" + os.path.join(folder, "group"), rank=rank, world_size=world)
    function(rank, *args)
    dist.barrier()
    dist.destroy_process_group()
