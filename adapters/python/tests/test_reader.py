import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import assert_same, bits, damage, every_kind, save

import cairnckpt
from cairnckpt import errors
from cairnckpt.torch import PerRank


@pytest.fixture(scope="module")
def snapshot(tmp_path_factory):
    store = tmp_path_factory.mktemp("store")
    save(store, every_kind(1) | {"cube": torch.arange(120).view(4, 5, 6), "own": PerRank(torch.ones(2))})
    with cairnckpt.open(store).snapshot() as snapshot:
        yield snapshot


@pytest.mark.parametrize(
    "index",
    [
        (),
        2,
        -1,
        np.s_[1:3],
        np.s_[:, 2],
        np.s_[..., -2:],
        np.s_[::2, ..., 1::3],
        np.s_[::-1, 4:0:-3],
        np.s_[3:1],
        np.s_[2:99],
        (1, 2, 3),
    ],
)
def test_an_index_means_what_it_does_to_numpy(snapshot, index):
    assert_same(snapshot.read("cube", index), np.asarray(np.arange(120).reshape(4, 5, 6)[index]))


@pytest.mark.parametrize("index", [4, -5, (0, 0, 0, 0), [1, 2], None, True])
def test_a_bad_index_is_refused(snapshot, index):
    with pytest.raises((IndexError, TypeError)):
        snapshot.read("cube", index)


def test_floats_that_numpy_lacks(snapshot):
    for dtype in ("bfloat16", "float8_e4m3fn", "float8_e5m2"):
        want = every_kind(1)["types"][dtype]
        np.testing.assert_array_equal(snapshot.read(f"types.{dtype}"), want.float().numpy(), strict=True)
        assert snapshot.read(f"types.{dtype}", raw=True).tobytes() == bits(want)
    with pytest.raises(errors.MismatchError, match="raw=True"):
        snapshot.read("types.float8_e8m0fnu")


def test_other_values(snapshot):
    want = every_kind(1)
    for name in ("settings", "blob", "best", "seen"):
        assert_same(snapshot.read(name), want[name])
    for name in ("scalar", "empty", "transposed"):
        assert_same(snapshot.read(name), want[name].numpy())
    assert snapshot.read("own", rank=0).tolist() == [1, 1]
    assert (snapshot.entry("cube").dtype, snapshot.entry("cube").shape) == ("I64", (4, 5, 6))


def test_checkpoints_are_listed_and_chosen(store):
    ids = [save(store, {"step": step}, step, metrics={"loss": abs(step - 2)}) for step in (0, 2, 3)]
    run = cairnckpt.open(store)
    assert [(c.id, c.step, c.status) for c in run.checkpoints()] == list(zip(ids, (0, 2, 3), ["ok"] * 3, strict=True))
    assert [run.snapshot(**which).read("step") for which in ({}, {"step": 0}, {"id": ids[1]})] == [3, 0, 2]
    with pytest.raises(errors.NotFoundError):
        run.snapshot(step=1)


def test_a_slice_reads_only_its_part_and_checks_it(store):
    w = torch.randn(4, 1 << 18)
    save(store, {"w": w})
    damage(store, bits(w[3, :8]))
    with cairnckpt.open(store, read_only=True).snapshot() as snapshot:
        assert_same(snapshot.read("w", 0), w[0].numpy())
        with pytest.raises(errors.CorruptError):
            snapshot.read("w", 3)
    with pytest.raises(errors.ClosedError):
        snapshot.read("w", 0)


def test_it_needs_no_pytorch(store):
    save(store, {"w": torch.ones(2, dtype=torch.bfloat16)})
    program = "import sys; sys.modules['torch'] = None; import cairnckpt; print(cairnckpt.open(sys.argv[1]).snapshot().read('w'))"
    assert subprocess.check_output([sys.executable, "-c", program, store], text=True) == "[1. 1.]\n"
    assert cairnckpt.open(store).checkpoints()[0].pins == ()
