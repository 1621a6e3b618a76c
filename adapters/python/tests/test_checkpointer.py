import collections
import dataclasses
import enum
import gc
import math
import pickle
import weakref

import pytest
import torch
from helpers import SLOW, Trainer, assert_same, bits, damage, every_kind, more_kinds, restore, save
from torch import nn
from torch.ao.quantization import PerChannelMinMaxObserver

import cairnckpt
from cairnckpt import Best, Keep, Schedule, errors
from cairnckpt.torch import Checkpointer, PerRank, load
from cairnckpt.torch._layout import Layouts
from cairnckpt.torch._saving import describe


@pytest.mark.parametrize("mode", ["sync", "copy", "borrow"])
def test_every_kind_comes_back(store, spool, mode):
    with Checkpointer(store, spool, mode=mode) as checkpointer:
        assert checkpointer.restore({}) is None
        checkpointer.prepare(every_kind(1))
        checkpointer.save(7, every_kind(1) | more_kinds(1), metrics={"loss": torch.tensor(math.inf)}, metadata={"by": "me"})
    state = every_kind(2) | more_kinds(2)
    restored = restore(store, state, spool=spool)
    assert_same(state, every_kind(1) | more_kinds(1))
    assert list(state["grown"]) == ["key3", "key2", "key1"]
    assert (restored.step, restored.metadata, restored.checkpoint.metrics) == (7, {"by": "me"}, {"loss": math.inf})
    assert restored.spool_bytes > 0 == restored.store_bytes


def test_a_placeholder_gets_what_was_saved_there(store):
    saved = {
        "all": more_kinds(1),
        "list": [torch.ones(2), torch.zeros(1)],
        "a": {key: torch.ones(1) for key in ("z", 10, 2, "b")},
        "a.c": torch.ones(3),
    }
    save(store, saved)
    state = {"all": None, "list": [], "a": {}, "a.c": None}
    restore(store, state)
    assert_same(state, saved)
    with pytest.raises(errors.MismatchError, match="nearest is 'a.c'"):
        load(store, {"a.cc": {}})


def test_the_callers_own_objects_are_filled(store):
    save(store, {"w": torch.ones(2), "progress": {"epoch": 3, "seen": [1, 2]}, "counts": {5: 2}, "a": [1], "b": [2]})
    w, seen, counts, shared = torch.zeros(2), [], collections.Counter({9: 9}), []
    progress = {"epoch": 0, "seen": seen}
    state = {"w": w, "progress": progress, "counts": counts, "a": shared, "b": shared}
    restore(store, state)
    assert (w.tolist(), progress["epoch"], seen, counts) == ([1, 1], 3, [1, 2], collections.Counter({5: 2}))
    assert (state["a"], state["b"]) == ([1], [2])


def test_a_contiguous_tensor_is_not_copied():
    whole = torch.randn(100, 1000)
    state = {"whole": whole, "rows": whole[50:], "parameter": nn.Parameter(whole)}
    for borrowed in (False, True):
        addresses = [buffer.address for buffer in describe(state, Layouts(0), borrowed=borrowed).buffers]
        assert addresses == [tensor.data_ptr() for tensor in state.values()]


@pytest.mark.parametrize("optimizer", [torch.optim.AdamW, torch.optim.Adafactor, torch.optim.Adagrad, torch.optim.SGD])
@pytest.mark.parametrize(("saved_after", "restored_after"), [(3, 0), (0, 3), (1, 3)])
def test_training_resumes_exactly_whatever_optimiser_state_exists(store, optimizer, saved_after, restored_after):
    first = Trainer(1, optimizer).train(saved_after)
    save(store, first.state)
    second = Trainer(2, optimizer).train(restored_after)
    restore(store, second.state)
    assert_same(second.train(3).dicts(), first.train(3).dicts())


@pytest.mark.parametrize("convert", [False, True])
def test_optimiser_state_keeps_its_type_unless_it_is_converted(store, convert):
    def optimiser(dtype):
        return torch.optim.NAdam([nn.Parameter(torch.ones(3, dtype=dtype))])

    first, second = optimiser(torch.float32 if convert else torch.bfloat16), optimiser(torch.bfloat16)
    first.param_groups[0]["params"][0].sum().backward()
    first.step()
    save(store, {"optim": first})
    load(store, {"optim": second}, convert=convert)
    (got,), (want,) = second.state.values(), first.state.values()
    assert_same(got["mu_product"], want["mu_product"])
    assert_same(got["exp_avg"], want["exp_avg"].bfloat16())


def test_parameters_in_another_order_are_refused_if_they_have_names(store):
    named = list(nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2)).named_parameters())
    save(store, {"optim": torch.optim.Adam(named)})
    with pytest.raises(errors.MismatchError, match="another order"):
        restore(store, {"optim": torch.optim.Adam(named[::-1])})


def test_state_whose_tensors_change_their_form_as_it_runs(store):
    def build(steps):
        optim = torch.optim.Adam([nn.Parameter(torch.ones(1))], lr=torch.tensor(0.01))
        parts = [torch.optim.lr_scheduler.LinearLR(optim), torch.optim.lr_scheduler.MultiStepLR(optim, [1])]
        sched, observer = torch.optim.lr_scheduler.SequentialLR(optim, parts, [3]), PerChannelMinMaxObserver()
        for step in range(steps):
            optim.step()
            sched.step()
            observer(torch.full((3, 2), step + 1.0))
        return {"optim": optim, "sched": sched, "observer": observer}

    first, second = build(4), build(0)
    save(store, first)
    restore(store, second)
    assert_same(*({name: part.state_dict() for name, part in state.items()} for state in (second, first)))


def test_a_stateful_wrapper_gets_optimiser_state_that_it_lacks(store):
    class App(Trainer):
        state_dict = Trainer.dicts

        def load_state_dict(self, dicts):
            for name, part in self.state.items():
                part.load_state_dict(dicts[name])

    first, second = App(1).train(3), App(2)
    save(store, {"app": first})
    restore(store, {"app": second})
    assert_same(second.train(2).dicts(), first.train(2).dicts())


def test_a_new_run_calls_no_state_dict_method(store):
    class Touchy:
        def state_dict(self):
            raise AssertionError("get_state_dict would step the optimiser here")

        load_state_dict = state_dict

    assert restore(store, {"app": Touchy()}) is None


def test_mismatches_are_told_together_before_anything_changes(store):
    save(
        store,
        {
            "good": torch.ones(2),
            "shape": torch.ones(2),
            "type": torch.ones(2),
            "weight": torch.ones(2),
            "n": 1,
            "own": PerRank(1),
        },
    )
    good = torch.zeros(2)
    state = {
        "good": good,
        "shape": torch.ones(3),
        "type": torch.ones(2).half(),
        "wieght": good.clone(),
        "n": good.clone(),
        "own": 0,
    }
    with pytest.raises(errors.MismatchError) as raised:
        restore(store, state)
    for words in ("F32[2], and is F32[3]", "convert=True", "the nearest is 'weight'", "'n' is a tensor", "saved per rank"):
        assert words in str(raised.value)
    assert not good.any()


def test_a_type_is_converted_on_request(store):
    save(store, {"w": torch.tensor([1.5, 1e-3])})
    w = torch.zeros(2, dtype=torch.bfloat16)
    load(store, {"w": w}, convert=True)
    assert_same(w, torch.tensor([1.5, 1e-3]).bfloat16())


def test_a_restore_that_leaves_values_out_fails_or_says_so(store, caplog):
    trainer = Trainer(1).train(1)
    save(store, trainer.state)
    with pytest.raises(errors.MismatchError, match="optim"):
        restore(store, {"model": trainer.model})
    assert "sched" in restore(store, {"model": trainer.model}, strict=False).unloaded
    assert "optim" in caplog.text


@pytest.mark.parametrize("view", [lambda w: w, lambda w: w.t()])
def test_weights_that_were_apart_do_not_load_into_one(store, view):
    save(store, {"a": torch.zeros(2, 2), "b": torch.ones(2, 2)})
    tied = torch.empty(2, 2)
    with pytest.raises(errors.MismatchError):
        restore(store, {"a": view(tied), "b": view(tied)})


@dataclasses.dataclass
class Settings:
    lr: float = 0.1


@pytest.mark.parametrize(
    ("value", "why"),
    [
        (lambda: {"deep": [Settings()]}, "Settings, which is not data"),
        (lambda: enum.IntEnum("Phase", "warm")(1), "Phase, which is not data"),
        (lambda: torch.eye(2).to_sparse(), "sparse"),
        (lambda: torch.empty(2, device="meta"), "meta device"),
        (lambda: nn.LazyLinear(2), "lazy"),
        (lambda: torch.empty(2, dtype=torch.float4_e2m1fn_x2), "no type"),
        (lambda: {"a.b": torch.ones(1), "a": {"b": torch.ones(1)}}, "two values have this name"),
        (lambda: {1.5: torch.ones(1)}, "not a string or an integer"),
        (lambda: {"\udc80": torch.ones(1)}, "surrogates"),
    ],
)
def test_what_cannot_be_kept_is_refused_by_name(store, spool, value, why):
    with Checkpointer(store, spool, mode="borrow") as checkpointer:
        with pytest.raises(errors.InvalidStateError, match=f"'bad.*{why}"):
            checkpointer.save(1, {"bad": value()})
        checkpointer.save(2, {"good": 1})
    assert [c.step for c in cairnckpt.open(store).checkpoints()] == [2]


def test_a_copied_save_does_not_see_later_changes(store):
    state = {"w": torch.ones(1 << 20), "list": [1]}
    with Checkpointer(store, mode="copy", transfer=SLOW) as checkpointer:
        checkpointer.save(1, state)
        state["w"].zero_()
        state["list"].append(2)
    load(store, state)
    assert state["w"].all() and state["list"] == [1]


def test_a_borrowed_save_survives_a_loop_that_does_not_wait(store):
    def model_and_optimiser():
        torch.manual_seed(0)
        model = nn.Sequential(nn.Linear(300, 20_000), nn.BatchNorm1d(20_000))
        return {"model": model, "optim": torch.optim.SGD(model.parameters(), lr=1), "z": torch.zeros(3)}

    state, restored = model_and_optimiser(), model_and_optimiser()
    with Checkpointer(
        store, mode="borrow", transfer=cairnckpt.Transfer(bandwidth=40_000_000, memory=1, compression="off")
    ) as checkpointer:
        checkpointer.save(1, state)
        state["z"] += 1
        state["model"](torch.randn(2, 300)).pow(3).sum().backward()
        state["optim"].step()
    restore(store, restored)
    assert_same(restored["model"].state_dict(), model_and_optimiser()["model"].state_dict())
    assert not restored["z"].any()


def test_borrowed_memory_is_kept_until_it_is_written(store):
    w = torch.ones(1 << 20)
    memory = weakref.ref(w.untyped_storage())
    with Checkpointer(store, mode="borrow", transfer=SLOW) as checkpointer:
        checkpointer.save(1, {"w": w})
        w.data = torch.zeros(1)
        gc.collect()
        assert memory() is not None
        checkpointer.wait_local()
        assert memory() is None


def test_what_a_state_dict_method_has_made_is_freed_at_once(store):
    made = []

    class Gathering:
        def state_dict(self):
            made.append(weakref.ref(tensor := torch.ones(2)))
            return {"w": tensor}

        def load_state_dict(self, state):
            pass

    gc.disable()
    try:
        save(store, {"app": Gathering()})
        restore(store, {"app": Gathering()})
        assert [tensor() for tensor in made] == [None, None]
    finally:
        gc.enable()


def test_a_corrupt_checkpoint_is_passed_over_and_loaded_by_nobody(store):
    good, bad = Trainer(1).train(1), Trainer(1).train(2)
    save(store, good.state, 1)
    save(store, bad.state | {"extra": 1}, 2)
    damage(store, bits(bad.optim.state[bad.model[0].weight]["exp_avg"]))
    trainer = Trainer(2)
    restored = restore(store, trainer.state)
    assert (restored.step, [c.step for c in restored.skipped]) == (1, [2])
    assert_same(trainer.dicts(), good.dicts())


def test_due_and_retention(store, spool):
    schedule, saved = Schedule(last_step=9, every_steps=2, local_every_steps=1), []
    with Checkpointer(store, spool, schedule=schedule, keep=Keep(last=1, best=[Best("accuracy", highest=True)])) as checkpointer:
        for step in range(1, 100):
            due = checkpointer.due(step)
            checkpointer.save(step, {"step": step}, metrics={"accuracy": -abs(step - 4)}, pin="first" * (step == 2))
            if due.local_only:
                with pytest.raises(errors.AbandonedError):
                    checkpointer.wait()
            else:
                checkpointer.wait()
                saved.append(step)
            if due.stop:
                break
    assert saved == [2, 4, 6, 8, 9] and not due.interrupted
    assert [c.step for c in cairnckpt.open(store).checkpoints()] == [2, 4, 9]
    assert (checkpointer.stats().commits, checkpointer.stats().err) == (5, None)


def test_a_save_that_was_only_in_the_spool_is_resumed(store, spool):
    with Checkpointer(store, spool) as checkpointer:
        checkpointer.save(3, {"n": 3}, local_only=True)
        checkpointer.abort()
    assert cairnckpt.open(store).checkpoints() == []
    state = {"n": 0}
    assert restore(store, state, spool=spool).step == state["n"] == 3


def test_rollback(store, spool):
    with Checkpointer(store, spool) as checkpointer:
        state = {"w": torch.ones(2)}
        for step in (1, 2):
            checkpointer.wait(checkpointer.save(step, state))
            state["w"].fill_(math.nan)
        assert checkpointer.rollback(state, no_nan=True).step == 1
    assert state["w"].tolist() == [1, 1]
    assert [c.status for c in cairnckpt.open(store).checkpoints()] == ["ok", "rejected"]


def test_errors_have_types(store):
    with pytest.raises(errors.FencedError), Checkpointer(store, run_name="mine") as first:
        first.wait(first.save(1, {"n": 1}))
        with pytest.raises(errors.OtherRunError):
            Checkpointer(store, run_name="yours")
        with Checkpointer(store) as second, pytest.raises(errors.NotRestoredError):
            second.save(2, {"n": 1})
        first.wait(first.save(2, {"n": 1}))
    with pytest.raises(errors.ClosedError):
        second.restore({})


def test_an_error_of_two_kinds_is_both_on_any_rank():
    error = pickle.loads(pickle.dumps(errors._from_failure({"Text": "why", "Kinds": ["PeerError", "TimedOutError"]})))
    assert isinstance(error, errors.PeerError) and isinstance(error, errors.TimedOutError) and str(error) == "why"


def test_sys_exit_does_not_hide_a_last_save_that_is_lost(store):
    with pytest.raises(errors.RefusedError), Checkpointer(store, mode="borrow") as checkpointer:
        checkpointer.save(1, {})
        raise SystemExit(0)


def test_the_last_save_commits_when_training_raises(store, spool):
    with pytest.raises(ZeroDivisionError), Checkpointer(store, spool, mode="borrow", transfer=SLOW) as checkpointer:
        checkpointer.save(1, {"w": torch.ones(1 << 19)})
        raise ZeroDivisionError
    assert len(cairnckpt.open(store).checkpoints()) == 1


@pytest.mark.parametrize(
    ("mistake", "why"),
    [
        (lambda store: Checkpointer(store, keep=3), "Keep\\(last=3\\)"),
        (lambda store: Checkpointer(store, mode="async"), "must be one of"),
        (lambda store: Checkpointer(store, "s3://bucket/run"), "store comes first"),
        (lambda store: Checkpointer(store, rank=0), "both rank and world"),
        (lambda store: Checkpointer(store, keep=Keep(last=-1)), "Last is -1"),
        (lambda store: Checkpointer("gopher://run"), "gopher"),
        (lambda store: save(store, 5, {"n": 1}), "step comes first"),
        (lambda store: save(store, nn.Linear(1, 1)), "must be a dict"),
        (lambda store: save(store, {"n": 1}, metadata={"epoch": 3}), "strings"),
        (lambda store: save(store, {"w": torch.ones(2)}) and load(store, {"w": torch.ones(1).expand(2)}), "'w'.*expanded"),
        (lambda store: save(store, {"n": 1}, metrics={"loss": None}), "metric 'loss'"),
        (lambda store: load(store, {}, stpe=3), "not by stpe"),
    ],
)
def test_mistakes_are_named(store, mistake, why):
    with pytest.raises((TypeError, ValueError, errors.CairnError), match=why):
        mistake(store)
