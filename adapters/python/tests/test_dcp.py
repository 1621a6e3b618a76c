import pickle

import pytest
import torch
import torch.distributed.checkpoint as dcp
from helpers import Trainer, assert_same, every_kind, restore, save
from torch.distributed.checkpoint.state_dict_loader import _load_state_dict_from_keys

import cairnckpt
from cairnckpt import errors
from cairnckpt.torch import Checkpointer, StorageReader, StorageWriter, load


def cause(raised):
    return raised.value.failures[0][0]


@pytest.mark.parametrize("reading", ["dcp.load", "restore"])
@pytest.mark.parametrize("writing", ["dcp.save", "dcp.async_save", "save"])
def test_what_loads_equals_what_loads_from_dcps_own_writer(store, tmp_path, writing, reading):
    def state(seed, steps):
        trainer = Trainer(seed).train(steps)
        # DCP itself loads the integer keys of the usual scheduler's milestones as strings.
        trainer.state["sched"] = torch.optim.lr_scheduler.StepLR(trainer.optim, step_size=seed)
        return trainer, every_kind(seed) | trainer.state

    saved = state(1, 3)[1]
    dcp_save = (lambda *args, **kwargs: dcp.async_save(*args, **kwargs).result()) if writing == "dcp.async_save" else dcp.save
    dcp_save(saved, checkpoint_id=tmp_path / "dcp")
    if writing == "save":
        save(store, saved)
    else:
        dcp_save(saved, storage_writer=StorageWriter(store, 1))

    (theirs, want), (ours, got) = state(2, 1), state(2, 1)
    dcp.load(want, checkpoint_id=tmp_path / "dcp")
    if reading == "restore":
        restore(store, got)
    else:
        dcp.load(got, storage_reader=StorageReader(store))
    assert_same(got | ours.dicts(), want | theirs.dicts())
    assert_same(ours.dicts()["model"], saved["model"].state_dict())


def test_a_load_without_a_state_gets_the_same_nesting(store, tmp_path):
    state = {"trainer": Trainer(1).train(1).dicts(), "list": [torch.ones(1), {"a": 1}]}
    dcp.save(state, checkpoint_id=tmp_path / "dcp")
    want = _load_state_dict_from_keys(checkpoint_id=tmp_path / "dcp")
    dcp.save(state, storage_writer=StorageWriter(store, 1))
    assert_same(_load_state_dict_from_keys(storage_reader=StorageReader(store)), want, ordered=False)
    save(store, state)
    assert_same(_load_state_dict_from_keys(storage_reader=StorageReader(store)), want, ordered=False)


def test_an_optimiser_without_state_gets_what_dcp_saved(store):
    first, second, third = Trainer(1).train(3), Trainer(2), Trainer(3)
    dcp.save(first.state, storage_writer=StorageWriter(store, 3))
    restore(store, second.state)
    assert_same(second.dicts(), first.dicts(), ordered=False)
    as_dict = {"optim": third.optim.state_dict()}
    load(store, as_dict)
    assert_same(as_dict["optim"], first.optim.state_dict(), ordered=False)


def test_keys_that_dcp_made_strings_are_as_the_state_has_them(store):
    dcp.save({"labels": {"0": "cat"}, "milestones": {30: 1}}, storage_writer=StorageWriter(store, 1))
    load(store, state := {"labels": {}, "milestones": {30: 0}})
    assert state == {"labels": {"0": "cat"}, "milestones": {30: 1}}


def test_nothing_that_is_stored_is_a_pickle(store):
    dcp.save({"settings": {"betas": (0.9, 0.99)}}, storage_writer=StorageWriter(store, 1))
    assert [(e.name, e.kind) for e in cairnckpt.open(store).snapshot().entries] == [("settings.betas", "json")]
    with pytest.raises(dcp.CheckpointException) as raised:
        dcp.save({"code": print}, storage_writer=StorageWriter(store, 2))
    assert isinstance(cause(raised), errors.InvalidStateError)


def test_saves_to_a_store_are_one_history_and_pin_nothing(store, caplog):
    for step in (1, 2, 3):
        dcp.save({"step": step}, storage_writer=StorageWriter(store, step, metrics={"loss": abs(step - 2)}))
    assert StorageReader(store, lowest="loss").checkpoint.step == 2
    assert [c.pins for c in cairnckpt.open(store).checkpoints()] == [()] * 3
    assert not [record for record in caplog.records if record.name == "cairnckpt"]


def test_a_reader_keeps_to_its_checkpoint(store):
    reader, state = StorageReader(store), {"step": 0}
    assert reader.checkpoint is None
    with pytest.raises(dcp.CheckpointException) as raised:
        dcp.load(state, storage_reader=reader)
    assert isinstance(cause(raised), errors.NotFoundError)
    for step in (1, 2):
        save(store, {"step": step}, step)
        dcp.load(state, storage_reader=reader)
        assert state["step"] == reader.checkpoint.step == 1


def test_a_save_that_was_overtaken_does_not_become_the_latest(store, spool):
    with Checkpointer(store, spool) as checkpointer:
        older, newer = StorageWriter(checkpointer, 1), StorageWriter(checkpointer, 2)
        dcp.save({"step": 2}, storage_writer=newer)
        checkpointer.wait()
        with pytest.raises(dcp.CheckpointException, match="wait for each save"):
            dcp.save({"step": 1}, storage_writer=older)
        checkpointer.wait(checkpointer.save(3, {"step": 3}))
    assert [c.step for c in cairnckpt.open(store).checkpoints()] == [2, 3]


def test_unsafe_modes_are_refused(store):
    with pytest.raises(errors.UnsafeError, match="collectives"):
        dcp.save({"n": 1}, storage_writer=StorageWriter(store, 1), use_collectives=False)
    with pytest.raises(errors.UnsafeError, match="checkpoint_id"):
        dcp.save({"n": 1}, storage_writer=StorageWriter(store, 1), checkpoint_id="step-2")
    with pytest.raises(errors.UnsafeError, match="checkpoint_id"):
        dcp.load({"n": 1}, storage_reader=StorageReader(store), checkpoint_id="step-2")
    with pytest.raises(errors.UnsafeError, match="THREAD"):
        pickle.dumps(StorageWriter(store, 1))
    with Checkpointer(store, mode="borrow") as checkpointer, pytest.raises(errors.UnsafeError, match="sync"):
        StorageWriter(checkpointer, 1)
    assert cairnckpt.open(store).checkpoints() == []
