"""A trainer's side of Cairn."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self, SupportsFloat, Unpack

import torch.distributed as dist
from torch.distributed.checkpoint import CheckpointException
from torch.optim.optimizer import register_optimizer_step_pre_hook

from .. import _settings as settings
from .._bridge import log_level
from .._job import Job
from .._reader import Snapshot, open
from .._records import Checkpoint, Due, Restored, Stats
from .._settings import Keep, Location, Mode, Peers, Schedule, Transfer, Which
from ..errors import CorruptError, NotRestoredError, PeerError, RefusedError
from ._layout import Layouts
from ._loading import Restoring
from ._saving import describe
from ._tree import Tree

State = Mapping[Any, Any]


class Checkpointer:
    """One rank's part in a training run. Every rank makes one, and then makes the same calls in the same order.

    Making it joins the run, and stops any job that was running there: an evaluator calls `load` instead. The end of the
    with block, or else of the program, waits for the last save to commit.

    The store is a directory that all ranks can reach, or a Blob or S3 URL. The spool is a directory on the node's own disk.
    The mode is that of each save that names none. With a schedule, its signals are caught. With strict, a restore fails if
    no rank loads some saved value. The rank and the world size are those of torch.distributed, or else the launcher's.
    The other settings are those of checkpoint.Config in Go, with times in seconds, and 0 for the default.
    """

    def __init__(
        self,
        store: Location,
        spool: Location | None = None,
        *,
        mode: Mode = "sync",
        schedule: Schedule | None = None,
        keep: Keep | None = None,
        fast_resume: bool = True,
        peers: Peers | None = None,
        strict: bool = True,
        run_name: str = "",
        refuse_live: bool = False,
        check_replicas: bool = False,
        check_borrowed: bool = False,
        spool_saves: int = 0,
        block_when_full: bool = False,
        shared_spool: bool = False,
        transfer: Transfer | None = None,
        timeout: float = 0,
        drain_timeout: float = 0,
        commit_timeout: float = 0,
        rank: int | None = None,
        world: int | None = None,
    ) -> None:
        settings.mode_arg(mode)
        config = {
            "Store": settings.location_arg(store),
            "Spool": settings.spool_arg(spool),
            "Schedule": settings.schedule_args(schedule or Schedule()),
            "Keep": settings.keep_args(keep or Keep()),
            "FastResume": fast_resume,
            "Peers": settings.peers_args(peers or Peers(0)),
            "StrictRestore": strict,
            "RunName": run_name,
            "RefuseLive": refuse_live,
            "CheckReplicas": check_replicas,
            "CheckBorrowed": check_borrowed,
            "SpoolSaves": spool_saves,
            "BlockWhenFull": block_when_full,
            "SharedSpool": shared_spool,
            "Transfer": settings.transfer_args(transfer or Transfer()),
            "Timeout": settings.nanoseconds(timeout),
            "DrainTimeout": settings.nanoseconds(drain_timeout),
            "CommitTimeout": settings.nanoseconds(commit_timeout),
            "LogLevel": log_level(),
        }
        self._job = Job(config | _identity(rank, world), schedule.signals if schedule else ())
        self._mode = mode
        self._layouts = Layouts(self.rank)
        self._local_only_step: int | None = None
        self._step_hook: Any = None

    @property
    def rank(self) -> int:
        return self._job.rank

    @property
    def world(self) -> int:
        return self._job.world

    def restore(self, state_dict: State, *, convert: bool = False) -> Restored | None:
        """Loads the latest checkpoint, whatever world size and sharding it was saved with. All ranks load the same one.

        Tensors are filled in place, and what has no tensor is replaced. If the run has never had a checkpoint, the result is
        None, and not even a state_dict method is called. With convert, a tensor may have been saved as another type.
        """
        return self._restore(state_dict, convert, None)

    def rollback(self, state_dict: State, **which: Unpack[Which]) -> Restored:
        """Takes the running job back to a checkpoint, and loads it. No restart brings the later ones back."""
        restored = self._restore(state_dict, False, settings.which_args(which))
        assert restored is not None
        return restored

    def _restore(self, state: State, convert: bool, roll_back_to: dict[str, Any] | None) -> Restored | None:
        # The state_dict methods may use collectives, so they are called once however many checkpoints are tried.
        tree = functools.cache(lambda: Tree(state, restoring=True))

        def load(snapshot: Snapshot) -> None:
            Restoring(snapshot, self._layouts, self.rank, self.world, convert=convert).run(tree())

        restored = self._job.restore(load, roll_back_to)
        if restored is not None:
            tree().put_back()
        return restored

    def restore_with(self, load: Callable[[Snapshot], object]) -> Restored | None:
        """Is restore for a trainer that loads by itself, as with dcp.load and cairnckpt.torch.StorageReader(snapshot).

        If any rank finds the checkpoint corrupt, all are called again with an older one.
        """

        def load_and_vote(snapshot: Snapshot) -> None:
            try:
                load(snapshot)
            except CheckpointException as failure:
                # DCP raises each rank's failure on all. A failed vote would end the restore, so a rank whose own part was
                # sound leaves it to those that have found damage.
                errors = {rank: error for rank, (error, _) in failure.failures.items()}
                if self.rank in errors:
                    raise errors[self.rank] from failure
                if not all(isinstance(error, CorruptError) for error in errors.values()):
                    raise PeerError(f"dcp.load failed on the ranks {sorted(errors)}") from failure

        return self._job.restore(load_and_vote)

    def start_over(self) -> None:
        """Lets the job save without having restored. The run's checkpoints stay, subject to retention."""
        self._job.handle.call("job.startOver")

    def due(self, step: int) -> Due:
        """Says whether to save and whether to stop. Call it after every step: all ranks get the same answer."""
        due = self._job.due(step)
        self._local_only_step = step if due.local_only else None
        return due

    def prepare(self, state_dict: State) -> None:
        """Checks that a state can be saved, and makes the first save as fast as later ones. Call it after restoring."""
        self._job.prepare(describe(state_dict, self._layouts), self._mode)

    def save(
        self,
        step: int,
        state_dict: State,
        *,
        mode: Mode | None = None,
        local_only: bool | None = None,
        pin: str = "",
        metrics: Mapping[str, SupportsFloat] | None = None,
        metadata: Mapping[str, str] | None = None,
    ) -> str:
        """Saves this rank's part of the state, and returns the save's id. It commits in the background, or is skipped.

        In the mode "sync", the call returns when the state is synced to the spool, and in "copy" when it has been copied. In
        "borrow" it returns at once, and parameters and optimiser state must not change until wait_local has returned.
        The step of any torch.optim.Optimizer calls that first.

        By default the save is local-only if due has said so for this step. A pin keeps it from being skipped or pruned.
        """
        mode = mode or self._mode
        if mode == "borrow" and self._step_hook is None:
            self._step_hook = register_optimizer_step_pre_hook(self._before_step)
        with _advising():
            return self._job.save(
                step,
                lambda: describe(state_dict, self._layouts, borrowed=mode == "borrow"),
                mode=mode,
                local_only=self._is_local_only(step, local_only, pin),
                pin=pin,
                metrics=metrics,
                metadata=metadata,
            )

    def _is_local_only(self, step: int, asked: bool | None, pin: str) -> bool:
        return step == self._local_only_step and not pin if asked is None else asked

    def _before_step(self, *_: object) -> None:
        if self._job.is_borrowing() and not self._job.handle.forked():
            self.wait_local()

    def wait_local(self) -> None:
        """Waits until the last save is synced to the spool. Borrowed tensors are then free, even if this raises a CairnError."""
        self._job.wait_local()

    def wait(self, save_id: str | None = None) -> None:
        """Waits until a save, by default the last, has committed. If it never will, that is an AbandonedError."""
        with _advising():
            self._job.wait("job.wait", save_id)

    def wait_protected(self, save_id: str | None = None) -> None:
        """Waits until a save, or a later one, would survive the loss of any one node."""
        with _advising():
            self._job.wait("job.waitProtected", save_id)

    def stats(self) -> Stats:
        return self._job.stats()

    def close(self) -> None:
        """Waits for the last save that is not local-only, and raises unless it commits. Ctrl-C aborts instead."""
        with self._ending():
            self._job.close()

    def abort(self) -> None:
        """Ends the job at once. Saves that were synced stay in the spool, and the next job commits them."""
        with self._ending():
            self._job.abort()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, Exception) and self._job.was_signalled():
            error.add_note(
                "If the signal has killed a DataLoader's worker, give that worker_init_fn=cairnckpt.torch.outlive_sigterm."
            )
        with self._ending():
            self._job.leave(error)

    @contextlib.contextmanager
    def _ending(self) -> Iterator[None]:
        if self._step_hook is not None:
            self._step_hook.remove()
        with _advising():
            yield


@contextlib.contextmanager
def _advising() -> Iterator[None]:
    """Says in Python's terms what to do about the errors whose messages are in Go's."""
    try:
        yield
    except RefusedError as error:
        error.add_note(
            "In Python, wrap what differs between ranks in cairnckpt.torch.PerRank, and what only some have in HeldBy."
        )
        if "attributes" in str(error):
            error.add_note("A dict that holds tensors must have its keys in one order on all ranks: do not fill it from a set.")
        raise
    except NotRestoredError as error:
        error.add_note("In Python, those are the Checkpointer's restore and start_over.")
        raise


def _identity(rank: int | None, world: int | None) -> dict[str, Any]:
    """Returns the settings that place this process in the job, or none if the library is to ask the launcher."""
    if (rank is None) != (world is None):
        raise TypeError("give both rank and world, or neither")
    if rank is None and dist.is_initialized():
        rank, world = dist.get_rank(), dist.get_world_size()
    if rank is None:
        return {}
    launch = os.environ.get("CAIRN_LAUNCH_ID") or os.environ.get("TORCHELASTIC_RUN_ID", "none")
    return {"Rank": rank, "World": world, "LaunchID": "" if launch == "none" else launch}


def load(source: Location | Snapshot, state_dict: State, *, convert: bool = False, **which: Unpack[Which]) -> Checkpoint:
    """Fills a state from the latest checkpoint of a store, or from a chosen one, and disturbs no job.

    The state may be any part of what was saved. Each process chooses by itself, so on several ranks choose by step or id.
    """
    rank, world = (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)
    with contextlib.ExitStack() as stack:
        if isinstance(source, Snapshot) and which:
            raise TypeError("a snapshot is one checkpoint already, so there is none to choose")
        snapshot = source if isinstance(source, Snapshot) else stack.enter_context(open(source).snapshot(**which))
        tree = Tree(state_dict, restoring=True)
        Restoring(snapshot, Layouts(rank), rank, world, convert=convert).run(tree)
    tree.put_back()
    return snapshot.checkpoint
