import re
import subprocess
from pathlib import Path

import torch
import torch.distributed.checkpoint as dcp
from helpers import assert_same, restore, save

import cairnckpt
from cairnckpt import errors
from cairnckpt.torch import StorageReader

ROOT = Path(__file__).parent.parent


def model(factor):
    return {"weight": factor * torch.arange(6.0).view(3, 2).t(), "half": torch.tensor([1.5 if factor == 1 else -1.5]).bfloat16()}


def test_go_resumes_from_python_and_python_from_go(store):
    save(
        store,
        {"model": model(1), "tokens": torch.tensor(2**40), "phase": b"warm", "settings": {"rate": 0.5, "layers": [1, 2]}},
        7,
    )
    printed = subprocess.check_output(["go", "run", "./tests/goside", store], cwd=ROOT, text=True)
    assert printed == "7 [0 2 4 1 3 5] 0x3fc0 1099511627776 warm {0.5 [1 2]}\n"

    want = {"model": model(2), "tokens": 2**40 + 1, "phase": "decay", "settings": {"rate": 0.25, "layers": [1, 2, 3]}}
    state = {"model": model(0), "tokens": 0, "phase": "", "settings": {}}
    assert restore(store, state).step == 8
    assert_same(state, want)

    state = {"model": model(0), "settings": {"rate": 0.0}}
    dcp.load(state, storage_reader=StorageReader(store))
    assert_same(state, {"model": want["model"], "settings": {"rate": 0.25}})
    assert_same(cairnckpt.open(store).snapshot().read("model.weight", 1), want["model"]["weight"][1].numpy())


def test_each_kind_of_error_in_the_bridge_has_its_class():
    kinds = re.findall(r'"(\w+Error)":', (ROOT / "bridge/failure.go").read_text())
    assert kinds and [type(errors._from_failure({"Text": "", "Kinds": [kind]})).__name__ for kind in kinds] == kinds
