import argparse
import os
import pickle

import numpy as np
import pytest
import torch
import torch.distributed.checkpoint as dcp
from helpers import Trainer, assert_same, bits, damage, every_kind, restore

import cairnckpt
from cairnckpt.__main__ import main
from cairnckpt.torch import load


def run_import(*args):
    return main(["import", *map(str, args)])


@pytest.mark.parametrize("form", ["file", "old file", "directory"])
def test_an_import_restores_and_trains_on(store, tmp_path, form):
    def kinds(seed):
        state = every_kind(seed) | {
            "order": np.arange(6 * seed).reshape(3, -1).T,
            "loss": np.float32(seed),
            "numpy's generator": np.random.RandomState(seed).get_state(),
        }
        if form == "old file":  # PyTorch cannot write these in that format.
            del state["types"]
        return state

    first, second, path = Trainer(1).train(3), Trainer(2), tmp_path / "saved"
    if form == "directory":
        dcp.save(kinds(1) | first.state, checkpoint_id=path)
    else:
        torch.save(kinds(1) | first.dicts(), path, _use_new_zipfile_serialization=form == "file")
    assert run_import(path, store, "--step", 3) == 0
    state = kinds(2) | second.state
    assert restore(store, state).step == 3
    assert_same(state | second.train(2).dicts(), kinds(1) | first.train(2).dicts(), ordered=form != "directory")


def test_a_namespace_becomes_a_dict(store, tmp_path):
    torch.save({"args": argparse.Namespace(lr=0.1)}, tmp_path / "a.pt")
    assert run_import(tmp_path / "a.pt", store) == 0
    load(store, state := {"args": None})
    assert state == {"args": {"lr": 0.1}}


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize("where", ["file", "object", "metadata"])
def test_no_pickles_code_is_run(store, tmp_path, capsys, where):
    path, trap = tmp_path / "saved", Trap(tmp_path / "sprung")
    if where == "file":
        torch.save({"x": trap}, path)
    else:
        dcp.save({"x": trap}, checkpoint_id=path)
    if where == "metadata":
        (path / ".metadata").write_bytes(pickle.dumps(trap))
    assert run_import(path, store) == 1
    assert ("not the metadata" if where == "metadata" else "could run any code") in capsys.readouterr().err
    assert not trap.path.exists() and not store.exists()


class Pointers:
    def __reduce__(self):
        return np.ndarray, ((1,), "O", b"A" * 8)


@pytest.mark.parametrize("value", [Pointers(), np.array([None])])
def test_no_array_of_objects_is_made(store, tmp_path, capsys, value):
    torch.save({"x": value}, tmp_path / "a.pt")
    assert run_import(tmp_path / "a.pt", store) == 1
    assert "a.pt" in capsys.readouterr().err


def cut_short(path):
    os.truncate(path, path.stat().st_size - 30)


W = torch.arange(1000.0)


@pytest.mark.parametrize(
    ("name", "spoil", "why"),
    [
        ("pt/a.pt", cut_short, "cut short"),
        ("pt/a.pt", lambda path: damage(path.parent, bits(W[500:])), "CRC"),
        ("pt/a.pt", lambda path: path.write_text("version https://git-lfs"), "not from torch.save"),
        ("pt/a.pt", lambda path: torch.save(W, path), "save it in a dict"),
        ("pt/a.pt", lambda path: torch.save({}, path), "no values"),
        ("pt/a.pt", lambda path: path.unlink(), "No such file"),
        ("pt/a.pt", lambda path: torch.save({"w": W}, path, pickle_protocol=4), "pickle_protocol"),
        ("pt", lambda path: None, "such as"),
        ("dcp", lambda path: cut_short(path / "__0_0.distcp"), "cut short"),
        ("dcp", lambda path: cut_short(path / ".metadata"), "cut short"),
        ("dcp", lambda path: damage(path, bits(W[500:])), "CRC"),
        ("dcp", lambda path: (path / "__0_0.distcp").unlink(), "No such file"),
        ("dcp", lambda path: (path / ".metadata").unlink(), "hidden file"),
        ("dcp", lambda path: (path / ".metadata").rename(path / "__0.metadata"), "without collectives"),
        ("dcp/__0_0.distcp", lambda path: None, "give its directory"),
    ],
)
def test_bad_input_is_named_and_imports_nothing(store, tmp_path, capsys, name, spoil, why):
    (tmp_path / "pt").mkdir()
    torch.save({"w": W}, tmp_path / "pt/a.pt")
    dcp.save({"w": W}, checkpoint_id=tmp_path / "dcp")
    spoil(tmp_path / name)
    assert run_import(tmp_path / name, store) == 1
    assert why in capsys.readouterr().err
    assert cairnckpt.open(store).checkpoints() == []
