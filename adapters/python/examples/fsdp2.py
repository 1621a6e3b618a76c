"""Trains a small language model with FSDP2, and resumes wherever it was stopped or killed, on any number of ranks.

    torchrun --standalone --nproc-per-node 2 fsdp2.py ./run ./spool

It runs on CPUs, over gloo. Each rank plays a node, with a spool of its own and a copy of its peer's saves.
"""

import argparse
import hashlib
import sys
import time
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

from cairnckpt import Keep, Peers, Schedule
from cairnckpt.torch import Checkpointer, PerRank

VOCABULARY, WIDTH, BATCH = 101, 32, 12


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(VOCABULARY, WIDTH)
        self.blocks = nn.ModuleList(nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.GELU(), nn.Dropout(0.1)) for _ in range(2))
        self.head = nn.Linear(WIDTH, VOCABULARY, bias=False)
        self.head.weight = self.embed.weight

    def forward(self, tokens: torch.Tensor) -> Any:
        hidden = self.embed(tokens)
        for block in self.blocks:
            hidden = hidden + block(hidden)
        return self.head(hidden)


def loss_at(model: Model, step: int) -> Any:
    """The batch depends only on the step, so it is the same on any number of ranks."""
    tokens = torch.randint(VOCABULARY, (BATCH, 16), generator=torch.Generator().manual_seed(step))
    own = tokens[dist.get_rank() :: dist.get_world_size()]
    return nn.functional.cross_entropy(model(own).flatten(0, 1), ((own * 7 + 3) % VOCABULARY).flatten())


def digest(model: Model, optimizer: torch.optim.Optimizer) -> str:
    """Returns a hash of the whole parameters and of their moments."""
    tensors = list(model.parameters())
    tensors += [state[moment] for state in optimizer.state.values() for moment in ("exp_avg", "exp_avg_sq")]
    hashes = sorted(hashlib.sha256(tensor.full_tensor().detach().numpy().tobytes()).digest() for tensor in tensors)
    return hashlib.sha256(b"".join(hashes)).hexdigest()[:16]


def say(text: str) -> None:
    if dist.get_rank() == 0:
        print(text, flush=True)


def train(args: argparse.Namespace) -> int:
    rank = dist.get_rank()
    torch.manual_seed(0)
    model, mesh = Model(), init_device_mesh("cpu", (dist.get_world_size(),))
    for module in (*model.blocks, model):
        fully_shard(module, mesh=mesh)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.02)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, step_size=15, gamma=0.5)
    torch.manual_seed(1 + rank)  # Each rank drops out its own units.

    # On another number of ranks, each keeps the seed that it has just been given.
    state = {
        "model": model,
        "optim": optimizer,
        "sched": scheduler,
        "rng": PerRank(torch.default_generator, redeal=lambda _: None),
    }
    with Checkpointer(
        args.store,
        args.spool / f"node{rank}",
        mode="borrow",
        schedule=Schedule(last_step=args.steps, every_steps=args.every, local_every_steps=args.local_every),
        keep=Keep(last=3),
        peers=Peers(node=f"node{rank}", addr="127.0.0.1"),  # On a cluster, Peers() finds the node and its address.
    ) as checkpointer:
        restored = checkpointer.restore(state)
        step = restored.step if restored else 0
        if restored:
            say(f"resumed from step {step} of {restored.checkpoint.world} ranks, with the state {digest(model, optimizer)}")
            say(
                f"read {restored.spool_bytes} bytes from the spool, {restored.peer_bytes} from peers, {restored.store_bytes} from the store"
            )
        while step < args.steps:
            step += 1
            loss = loss_at(model, step)
            loss.backward()
            optimizer.step()  # It first waits for a borrowed save to be written.
            optimizer.zero_grad()
            scheduler.step()
            time.sleep(args.step_time)
            due = checkpointer.due(step)
            if due.save:
                checkpointer.save(step, state, metrics={"loss": loss.item()})
                say(f"step {step}: loss {loss.item():.4f}, protected up to step {checkpointer.stats().protected_step}")
            if due.interrupted:
                say(f"stopped after step {step}")
                return 75
        say(f"finished at step {step}, with the state {digest(model, optimizer)}")
    return 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("store", help="a directory, or a Blob or S3 URL")
    parser.add_argument("spool", type=Path, help="a local directory")
    parser.add_argument("--steps", type=int, default=60, help="the last step")
    parser.add_argument("--every", type=int, default=20, help="steps between saves to the store")
    parser.add_argument("--local-every", type=int, default=5, help="steps between saves that only the peers get")
    parser.add_argument("--step-time", type=float, default=0, help="seconds to add to each step")
    args = parser.parse_args()
    dist.init_process_group("gloo")
    status = train(args)
    dist.destroy_process_group()
    return status


if __name__ == "__main__":
    sys.exit(main())
