"""One of PyTorch DCP's two processes in the ranks group of the benchmark.

It answers each order, a line of JSON that sharded.go defines, with the seconds that it took.
"""

import json
import os
import shutil
import sys
import time
from typing import Any

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Shard, distribute_tensor

WORLD = 2


def bits(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.view(torch.int16 if tensor.dtype == torch.bfloat16 else torch.int32)


class Rank:
    """It saves rows and restores columns, and has the whole tensors to check those by."""

    def __init__(self, order: dict[str, Any]) -> None:
        self.rank: int = order["rank"]
        self.path: str = order["dir"]
        self.step = 0
        dist.init_process_group("gloo", init_method=f"file://{self.path}.group", rank=self.rank, world_size=WORLD)
        mesh = init_device_mesh("cpu", (WORLD,))
        torch.manual_seed(0)
        self.whole, self.rows, self.columns = {}, {}, {}
        for t in order["tensors"]:
            name = t["name"]
            whole = torch.randn(t["shape"]).to(torch.bfloat16 if t["dtype"] == "BF16" else torch.float32)
            self.whole[name] = whole
            self.rows[name] = distribute_tensor(whole.clone(), mesh, [Shard(0)])
            self.columns[name] = distribute_tensor(torch.zeros_like(whole), mesh, [Shard(whole.dim() - 1)])

    def obey(self, do: str) -> None:
        match do:
            case "step":
                self.train()
            case "save":
                # The writer syncs each file.
                dcp.save(self.rows, storage_writer=dcp.FileSystemWriter(self.path, thread_count=1))
            case "restore":
                dcp.load(self.columns, checkpoint_id=self.path)
            case "check":
                self.check()

    def train(self) -> None:
        """Changes every value, and removes the last save, whose pages the next can then have."""
        self.step += 1
        for name, whole in self.whole.items():
            bits(whole).bitwise_xor_(self.step)
            bits(self.rows[name].to_local()).bitwise_xor_(self.step)
        if self.rank == 0 and self.step > 1:
            shutil.rmtree(self.path)
            os.sync()

    def check(self) -> None:
        for name, whole in self.whole.items():
            if not torch.equal(bits(self.columns[name].to_local()), bits(whole).chunk(WORLD, dim=-1)[self.rank]):
                raise ValueError(f"the columns of {name} are not those of the rows that were saved")


def main() -> None:
    replies, sys.stdout = sys.stdout, sys.stderr
    torch.set_num_threads(1)
    rank = Rank(json.loads(sys.stdin.readline()))
    print(0, file=replies, flush=True)
    for line in sys.stdin:
        start = time.perf_counter()
        rank.obey(json.loads(line)["do"])
        print(time.perf_counter() - start, file=replies, flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
