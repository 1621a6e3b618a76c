import re
import sys
from pathlib import Path

import numpy as np
import torch
import torch.distributed.checkpoint as dcp
from helpers import Trainer, assert_same

import cairnckpt
from cairnckpt.torch import PerRank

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

    state = {"model": trained.model}
    run(3, "dcp", one_argument, with_checkpointer, state=state, step=5, Checkpointer=names["Checkpointer"], Keep=names["Keep"])
    assert [c.step for c in cairnckpt.open(tmp_path / "dcp").checkpoints()] == [5, 5]

    _, names = run(4, "data", redeal, state={}, PerRank=PerRank, rank=1, world=2)
    assert names["state"]["data"].redeal([{"unread": [1, 2]}, {"unread": [3, 4]}]) == {"unread": [2, 4]}
