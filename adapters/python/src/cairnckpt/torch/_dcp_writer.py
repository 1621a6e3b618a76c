"""The storage writer for torch.distributed.checkpoint."""

import dataclasses
import functools
import io
import threading
import time
import uuid
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, SupportsFloat

import torch
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.planner import WriteItemType
from torch.futures import Future

from .._job import Job
from .._settings import Location, Mode, location_arg
from .._values import Values
from ..errors import UnsafeError
from ._checkpointer import Checkpointer
from ._layout import Box, Layout, Layouts
from ._paths import from_dcp
from ._saving import Saving
from ._tree import naming


class _Seat(NamedTuple):
    """What the coordinator tells each rank, in its plan."""

    rank: int
    world: int
    launch: str


@dataclasses.dataclass
class _Turns:
    """Keeps the saves to one place in the order in which their writers were made. async_save gives each its own thread."""

    lock: threading.Lock = dataclasses.field(default_factory=threading.Lock)
    newest: int = 0


@functools.cache
def _turns(_place: str | int) -> _Turns:
    return _Turns()


class StorageWriter(dcp.StorageWriter):
    """Has dcp.save or dcp.async_save save one step.

    Given a store, the ranks join its run for this one save, which has committed when dcp.save returns. Given a Checkpointer,
    the save is one of its own, and goes to the store in the background. The options are those of Checkpointer.save.
    """

    def __init__(
        self,
        target: Location | Checkpointer,
        step: int,
        *,
        mode: Mode | None = None,
        local_only: bool | None = None,
        pin: str = "",
        metrics: Mapping[str, SupportsFloat] | None = None,
        metadata: Mapping[str, str] | None = None,
    ) -> None:
        if isinstance(target, Checkpointer):
            mode, local_only = mode or target._mode, target._is_local_only(step, local_only, pin)
        if mode == "borrow":
            raise UnsafeError('callers of dcp.save change their tensors once it returns, so the mode must be "sync" or "copy"')
        self._target = target if isinstance(target, Checkpointer) else location_arg(target)
        self._turns = _turns(self._target if isinstance(self._target, str) else self._target._job.handle.number)
        self._made = time.monotonic_ns()
        self._step = step
        self._options: dict[str, Any] = {"mode": mode or "sync", "local_only": bool(local_only), "pin": pin}
        self._options |= {"metrics": metrics, "metadata": metadata}

    def __reduce__(self) -> Any:
        raise UnsafeError("async_save's other process may be ended before a save commits: use AsyncCheckpointerType.THREAD")

    @classmethod
    def validate_checkpoint_id(cls, checkpoint_id: Location) -> bool:
        return False

    def reset(self, checkpoint_id: Location | None = None) -> None:
        if checkpoint_id is not None:
            raise UnsafeError("the StorageWriter has the store and the step, and would ignore checkpoint_id: leave that out")

    def set_up_storage_writer(self, is_coordinator: bool, *args: Any, **kwargs: Any) -> None:
        if not kwargs.get("use_collectives", True):
            raise UnsafeError(
                "without collectives DCP does not say which values the ranks share: "
                "leave use_collectives on, or call Checkpointer.save, which needs none"
            )

    def prepare_local_plan(self, plan: dcp.SavePlan) -> dcp.SavePlan:
        return dataclasses.replace(plan, storage_data={item.index.fqn for item in plan.items if _is_object(item)})

    def prepare_global_plan(self, plans: list[dcp.SavePlan]) -> list[dcp.SavePlan]:
        """Gives rank 0 the objects that it has, wherever DCP has dealt them, since that is where a Go program finds them."""
        if isinstance(self._target, Checkpointer) and len(plans) != self._target.world:
            raise UnsafeError(f"dcp.save has {len(plans)} ranks and the Checkpointer {self._target.world}: they must be the same")
        if len({plan.usable for plan in plans}) > 1:
            raise UnsafeError("the plans of only some ranks have changed, so their cached ones do not fit: turn plan caching off")
        first_has = plans[0].storage_data or ()
        items = [list(plans[0].items)] + [[] for _ in plans[1:]]
        for rank, plan in enumerate(plans[1:], 1):
            for item in plan.items:
                items[0 if _is_object(item) and item.index.fqn in first_has else rank].append(item)
        launch = uuid.uuid4().hex
        return [dataclasses.replace(p, items=items[i], storage_data=_Seat(i, len(plans), launch)) for i, p in enumerate(plans)]

    def write_data(self, plan: dcp.SavePlan, planner: dcp.SavePlanner) -> Future[list[Any]]:
        def describe(rank: int) -> Values:
            if self._made < self._turns.newest:
                raise UnsafeError(
                    f"step {self._step} would become the latest after a newer save: wait for each save before the next"
                )
            self._turns.newest = self._made
            return _describe(plan, planner, rank)

        with self._turns.lock:
            if isinstance(self._target, Checkpointer):
                self._save(self._target._job, describe)
            else:
                self._join_and_save(self._target, plan.storage_data, describe)
        written: Future[list[Any]] = Future()
        written.set_result([])
        return written

    def _save(self, job: Job, describe: Callable[[int], Values]) -> None:
        job.save(self._step, lambda: describe(job.rank), **self._options)

    def _join_and_save(self, store: str, seat: _Seat, describe: Callable[[int], Values]) -> None:
        # The job restores nothing, which lets it save as a part of the run's history. It is not to pin what it has left
        # unloaded, or to warn of that.
        config = {"Store": store, "Rank": seat.rank, "World": seat.world, "LaunchID": seat.launch}
        job = Job(config | {"KeepUnloaded": -1, "LogLevel": "ERROR"})
        try:
            job.restore(lambda _: None)
            self._save(job, describe)
        except BaseException as error:
            job.leave(error)
            raise
        job.close()

    def finish(self, metadata: dcp.Metadata, results: list[list[Any]]) -> None:
        """Has nothing to do, since the shards describe themselves and Cairn makes the commit."""


def _is_object(item: dcp.WriteItem) -> bool:
    return bool(item.type == WriteItemType.BYTE_IO)


def _describe(plan: dcp.SavePlan, planner: dcp.SavePlanner, rank: int) -> Values:
    """DCP has given each replicated value to one rank, so no piece has replicas."""
    saving = Saving(Layouts(rank))
    tensors: dict[str, Layout] = {}
    for item in plan.items:
        name, data = item.index.fqn, planner.resolve_data(item)
        if isinstance(data, io.BytesIO):
            # The planner has just pickled this from the caller's own object. What is stored is data, and no pickle.
            value = torch.load(io.BytesIO(data.getvalue()), weights_only=False)
            with naming(name):
                saving.add_other(from_dcp(name, plan.planner_data), value, (rank,))
        else:
            chunk = item.tensor_data.chunk
            tensors.setdefault(name, Layout(item.tensor_data.size, [])).boxes.append(
                Box(data.reshape(chunk.sizes), chunk.offsets)
            )
    for name, layout in tensors.items():
        with naming(name):
            saving.add_tensor(from_dcp(name, plan.planner_data), layout)
    return saving.values
