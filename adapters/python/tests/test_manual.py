import re
import sys
from pathlib import Path

import numpy as np
import torch
import torch.distributed.checkpoint as dcp
from helpers import Trainer, assert_same, in_processes, restore

import cairnckpt
from cairnckpt.torch import Checkpointer, PerRank

PAGE = Path(__file__).parents[3] / "docs/pytorch.md"


def test_the_snippets_run(tmp_path, spool):
    loop, redeal, one_argument, with_checkpointer, reading = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)

    def run(seed, store, *snippets, **more):
        trainer = Trainer(seed)
        names = {"sys": sys, "np": np, "torch": torch, "dcp": dcp, "store": tmp_path / store, "spool": spool} | more
        names |= {"model": trainer.model, "optimizer": trainer.optim, "scheduler": trainer.sched}
        names["train_one_step"] = lambda: 1 / trainer.train(1).sched.last_epoch
        for snippet in snippets:
            exec(snippet, names)  # noqa: S102
        return trainer, names

    trained, _ = run(1, "run", loop)
    assert trained.sched.last_epoch == 30
    resumed, names = run(2, "run", loop, reading)
    assert_same(resumed.dicts(), trained.dicts())
    assert_same(names["rows"], trained.model[0].weight[2:4].detach().numpy())

    with_dcp = {"step": 5, "Keep": names["Keep"]}
    run(3, "dcp", one_argument, state={"model": trained.model}, **with_dcp)
    fresh = Trainer(4).model
    run(3, "dcp", "from cairnckpt.torch import *", with_checkpointer, state={"model": fresh}, **with_dcp)
    assert_same(fresh.state_dict(), trained.model.state_dict())
    assert [c.step for c in cairnckpt.open(tmp_path / "dcp").checkpoints()] == [5, 5]

    assert in_processes(2, save_unread, tmp_path / "data") == [0, 0]
    state = run(4, "data", redeal, state={}, PerRank=PerRank, rank=0, world=1)[1]["state"]
    restore(tmp_path / "data", state)
    assert state["data"].value == {"unread": [0, 1]}


def save_unread(rank, store):
    with Checkpointer(store, rank=rank, world=2) as checkpointer:
        checkpointer.save(1, {"data": PerRank({"unread": [rank]})})
