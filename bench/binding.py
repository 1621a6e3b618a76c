"""The python group of the benchmark: cairnckpt and PyTorch DCP, on the same tensors in one process.

It answers each order, a line of JSON that binding.go defines, with the seconds that it took.
"""

import json
import os
import shutil
import sys
import time
from typing import Any

import torch
import torch.distributed.checkpoint as dcp
from cairnckpt import Keep, Restored, Snapshot, Transfer
from cairnckpt.torch import Checkpointer, StorageReader, StorageWriter
from torch.distributed.checkpoint.staging import DefaultStager, StagingOptions


class Trainer:
    """Its state after some changes is the initial one, XORed with their number."""

    def __init__(self, order: dict[str, Any]) -> None:
        self.dcp_dir = os.path.join(order["dir"], "dcp")
        spool = os.path.join(order["dir"], "spool")
        self.cairn = Checkpointer(order["store"], spool, keep=Keep(last=1), transfer=Transfer(compression="off"))
        # Reused, so that a snapshot allocates nothing. The options need a GPU or a second process.
        self.stager = DefaultStager(StagingOptions(False, False, False, False))
        self.saving: Any = None
        self.changes = self.saved = 0
        self.state, self.bits = {}, []
        for t in order["tensors"]:
            half = t["dtype"] == "BF16"
            self.state[t["name"]] = torch.randn(t["shape"]).to(torch.bfloat16 if half else torch.float32)
            self.bits.append(self.state[t["name"]].view(torch.int16 if half else torch.int32))
        self.initial = [bits.clone() for bits in self.bits]

    def obey(self, do: str) -> None:
        match do:
            case "change":
                self.changes += 1
                for bits, initial in zip(self.bits, self.initial, strict=True):
                    torch.bitwise_xor(initial, self.changes, out=bits)
            case "save: cairnckpt":
                self.cairn.save(self.changes, self.state)
            case "stall: cairnckpt copy" | "stall: cairnckpt borrow":
                self.cairn.save(self.changes, self.state, mode="copy" if do.endswith("copy") else "borrow")
            case "save: StorageWriter":
                dcp.save(self.state, storage_writer=StorageWriter(self.cairn, self.changes), no_dist=True)
            case "save: dcp.save":
                dcp.save(self.state, storage_writer=self.file_writer(), no_dist=True)
            case "stall: dcp.async_save":
                self.saving = dcp.async_save(
                    self.state, storage_writer=self.file_writer(), async_stager=self.stager, no_dist=True
                )
            case "restore: cairnckpt":
                self.check_source(self.cairn.restore(self.state))
            case "restore: StorageReader":
                self.check_source(self.cairn.restore_with(self.load_through_dcp))
            case "restore: dcp.load":
                dcp.load(self.state, checkpoint_id=self.dcp_dir, no_dist=True)
            case "settle":
                self.settle()
            case "remove":  # The next save can then have its pages.
                shutil.rmtree(self.dcp_dir, ignore_errors=True)
                os.sync()
            case "check":
                if not all(
                    torch.equal(bits, initial ^ self.saved) for bits, initial in zip(self.bits, self.initial, strict=True)
                ):
                    raise ValueError("what was restored is not what was saved")
            case _:
                raise ValueError(f"there is no order {do!r}")

    def file_writer(self) -> dcp.FileSystemWriter:
        return dcp.FileSystemWriter(self.dcp_dir, thread_count=torch.get_num_threads())  # It syncs each file.

    def load_through_dcp(self, snapshot: Snapshot) -> None:
        dcp.load(self.state, storage_reader=StorageReader(snapshot), no_dist=True)

    def check_source(self, restored: Restored | None) -> None:
        if restored is None or restored.store_bytes:
            raise ValueError("a restore did not come from the spool")

    def settle(self) -> None:
        """Waits for all that goes on in the background."""
        self.saved = self.changes
        if self.saving:
            self.saving.result()
        self.cairn.wait_local()
        if self.cairn.stats().saves:
            self.cairn.wait()


def main() -> None:
    replies, sys.stdout = sys.stdout, sys.stderr
    torch.set_num_threads(len(os.sched_getaffinity(0)))
    trainer = Trainer(json.loads(sys.stdin.readline()))
    print(0, file=replies, flush=True)
    for line in sys.stdin:
        start = time.perf_counter()
        trainer.obey(json.loads(line)["do"])
        print(time.perf_counter() - start, file=replies, flush=True)
    trainer.cairn.close()


if __name__ == "__main__":
    main()
