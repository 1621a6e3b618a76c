"""One rank's part in a job, for states that have been described. It knows no framework."""

import atexit
import contextlib
import functools
import operator
from collections.abc import Callable, Collection, Mapping
from typing import Any, SupportsFloat

from ._bridge import Handle, call, share_environment
from ._reader import Snapshot
from ._records import Due, Restored, Stats, restored_from, stats_from
from ._settings import Mode, mode_arg
from ._signals import Catcher
from ._values import Values
from .errors import CairnError, CorruptError, _to_failure


class Job:
    def __init__(self, config: dict[str, Any], signals: Collection[int] = ()) -> None:
        """Joins the run. The config has the fields of Go's checkpoint.Config."""
        share_environment()
        self.handle, stop = Handle(), Handle()
        self._last_id: str | None = None
        self._catcher = None
        self._ended = False
        try:
            if signals:
                call("stop", {}, new=stop.number)
                self._catcher = Catcher(signals, functools.partial(stop.call, "stop.request"))
            place = call("join", config | {"Stop": stop.number if signals else 0}, new=self.handle.number)
        except BaseException:
            self.abort()
            raise
        self.rank: int = place["Rank"]
        self.world: int = place["World"]
        atexit.register(self.leave)

    def due(self, step: int) -> Due:
        due = self.handle.call("job.due", {"Step": operator.index(step)})
        return Due(due["Save"], due["LocalOnly"], due["Stop"], interrupted=due["Stop"] and due["Reason"] != "last step")

    def prepare(self, values: Values, mode: Mode) -> None:
        self.handle.call("job.prepare", values.args() | {"Mode": mode_arg(mode)}, values.buffers)

    def save(
        self,
        step: int,
        describe: Callable[[], Values],
        *,
        mode: Mode = "sync",
        local_only: bool = False,
        pin: str = "",
        metrics: Mapping[str, SupportsFloat] | None = None,
        metadata: Mapping[str, str] | None = None,
    ) -> str:
        if not hasattr(step, "__index__"):
            raise TypeError(f"the step comes first and is an integer, and not a {type(step).__name__}")
        args: dict[str, Any] = {"Step": operator.index(step), "LocalOnly": bool(local_only)}
        try:
            labels = _labels(pin, metrics or {}, metadata or {})
            args |= {"Mode": mode_arg(mode)}
            values = describe()
        except Exception as error:
            # The same call may be good on the other ranks, so it is counted here too, as one that has failed.
            with contextlib.suppress(CairnError):
                self.handle.call("job.save", args | {"Failure": _to_failure(error)})
            raise
        written, self._last_id = self.handle.lent.copy(), None
        try:
            save_id: str = self.handle.call("job.save", args | labels | values.args(), values.buffers)
        finally:
            if mode == "borrow":  # Even a call that has failed may have begun a write.
                self.handle.lent.add(values)
        self.handle.lent -= written  # A save begins only when those before it have been written.
        self._last_id = save_id
        return save_id

    def is_borrowing(self) -> bool:
        return bool(self.handle.lent)

    def wait_local(self) -> None:
        written = self.handle.lent.copy()
        try:
            self.handle.call("job.waitLocal")
        except CairnError:  # The write has failed, and so has ended. After any other exception it may go on.
            self.handle.lent -= written
            raise
        self.handle.lent -= written

    def wait(self, method: str, save_id: str | None) -> None:
        save_id = self._last_id if save_id is None else save_id
        if save_id is None:
            raise ValueError("there is no save to wait for: this job has made none, or its last call to save has failed")
        self.handle.call(method, {"ID": save_id})

    def restore(self, load: Callable[[Snapshot], None], roll_back_to: dict[str, Any] | None = None) -> Restored | None:
        """Calls load with the latest checkpoint, and with older ones for as long as any rank finds damage."""
        with Handle() as restore:
            self.handle.call("job.restore", {"RollBackTo": roll_back_to}, new=restore.number)
            failed: Exception | None = None
            while True:
                with Handle() as offer:
                    outcome = _next_offer(restore, offer, failed)
                    if outcome["Offer"] is None:
                        return restored_from(outcome["Restored"]) if outcome["Restored"] else None
                    try:
                        load(Snapshot(offer, outcome["Offer"]))
                    except Exception as error:  # noqa: BLE001  The other ranks must hear of it before it is raised.
                        failed = error
                    else:
                        failed = None

    def was_signalled(self) -> bool:
        return self._catcher is not None and self._catcher.caught

    def stats(self) -> Stats:
        return stats_from(self.handle.call("job.stats"))

    def close(self) -> None:
        """Signals are caught to the end, so that one which comes now does not cut the last upload short."""
        try:
            self.handle.call("job.close")
            self.wait_local()
        finally:
            self._let_go()

    def abort(self) -> None:
        try:
            self.handle.release()
        finally:
            self._let_go()

    def _let_go(self) -> None:
        self._ended = True
        atexit.unregister(self.leave)
        if self._catcher is not None:
            self._catcher.close()

    def leave(self, error: BaseException | None = None) -> None:
        """Ends the job at the end of a with block, or of the program. It hides no exception that would be printed."""
        if self._ended or self.handle.forked():
            return
        if error is None or isinstance(error, SystemExit):
            self.close()
        elif isinstance(error, KeyboardInterrupt):
            self.abort()
        else:
            try:
                self.close()
            except CairnError as failure:
                error.add_note(f"Closing the Checkpointer failed too: {failure}")


def _next_offer(restore: Handle, offer: Handle, failed: Exception | None) -> Any:
    """Votes on the last offer. If the load's own exception is what ends the restore, that is raised as it was."""
    try:
        return restore.call("restore.next", {"Failure": failed and _to_failure(failed)}, new=offer.number)
    except CairnError:
        if failed is None or isinstance(failed, CorruptError):
            raise
    raise failed


def _labels(pin: str, metrics: Mapping[str, SupportsFloat], metadata: Mapping[str, str]) -> dict[str, Any]:
    for text in (pin, *metrics, *metadata, *metadata.values()):
        if not isinstance(text, str):
            raise TypeError(f"a pin, the names of metrics and all metadata are strings, and {text!r} is not")
    return {"Pin": pin, "Metrics": {name: _metric(name, value) for name, value in metrics.items()}, "Metadata": dict(metadata)}


def _metric(name: str, value: Any) -> str:
    try:
        return repr(float(value.item() if hasattr(value, "item") else value))  # PyTorch warns of float(loss).
    except (TypeError, ValueError, RuntimeError) as error:
        raise TypeError(f"the metric {name!r} is not one number: {error}") from None
