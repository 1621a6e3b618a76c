"""The settings of a job, and the forms in which the library takes them. Times are in seconds, and 0 is the default."""

import os
import signal
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypedDict

Location = str | os.PathLike[str]

Mode = Literal["sync", "copy", "borrow"]


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """When Checkpointer.due asks for a save or a stop."""

    last_step: int = 0
    """Save to the store at this step, and stop."""
    every_steps: int = 0
    """Save at each step that is a multiple of this."""
    local_every_steps: int = 0
    """These saves stay in the spool, and with the peers."""
    every_seconds: float = 0
    mtbf: float = 0
    """The mean time between failures. Saves then come at the interval that wastes least."""
    signals: Sequence[int] = (signal.SIGTERM,)
    """When any rank gets one of these, all save and stop."""
    grace: float = 0
    """How long the job has after a signal. The default is 30 seconds."""
    spot_url: str = ""
    """The metadata service to ask for notices of eviction."""


@dataclass(frozen=True)
class Best:
    """Keeps the n checkpoints with the lowest value of a metric, or with the highest."""

    metric: str
    n: int = 1
    highest: bool = False


@dataclass(frozen=True, kw_only=True)
class Keep:
    """Which checkpoints to keep. One stays if any rule wants it, and with no rule they all do."""

    last: int = 0
    every_steps: int = 0
    best: Sequence[Best] = ()
    modified_within: float = 0
    accessed_within: float = 0
    hourly: int = 0
    daily: int = 0
    weekly: int = 0
    max_bytes: int = 0


@dataclass(frozen=True)
class Peers:
    """Has the nodes keep copies of each other's saves."""

    copies: int = 1
    node: str = ""
    """What this rank may be lost with. The default is CAIRN_NODE, or else the host's name."""
    addr: str = ""
    """The interface, address or network to listen on. The default is CAIRN_PEER_ADDR, or else the first interface."""
    bandwidth: int = 0


@dataclass(frozen=True, kw_only=True)
class Transfer:
    """Tunes uploads and downloads. No setting changes what is restored."""

    memory: int = 0
    bandwidth: int = 0
    compression: Literal["auto", "on", "off"] = "auto"
    cpus: int = 0
    full_uploads: bool = False


class Which(TypedDict, total=False):
    """Chooses a checkpoint by one of these. With none, it is the latest."""

    step: int | None
    id: str | None
    tag: str | None
    lowest: str | None
    highest: str | None
    no_nan: bool


def nanoseconds(seconds: float) -> int:
    return round(seconds * 1e9)


def location_arg(location: Location) -> str:
    text = os.fspath(location)
    text.encode()  # JSON would silently change a name that is not UTF-8, and this raises.
    return text


def spool_arg(spool: Location | None) -> str:
    """Makes the path absolute, since the program may change its directory while the job runs."""
    if spool and "://" in os.fspath(spool):
        raise ValueError("the spool is a directory on this node's disk, and not a URL: the store comes first")
    return location_arg(os.path.abspath(os.path.expanduser(spool))) if spool else ""


def mode_arg(mode: Mode) -> int:
    modes = ("sync", "copy", "borrow")
    if mode not in modes:
        raise ValueError(f"the mode is {mode!r}, and must be one of {modes}")
    return modes.index(mode)


def which_args(which: Which) -> dict[str, Any]:
    if unknown := which.keys() - Which.__annotations__.keys():
        raise TypeError(f"a checkpoint is chosen by one of {', '.join(Which.__annotations__)}, and not by {min(unknown)}")
    given = {name: value for name, value in which.items() if value is not None and value is not False}
    if len(given) > 1:
        raise TypeError(f"choose a checkpoint in one way, and not by both {' and '.join(given)}")
    return {name.replace("_", ""): value for name, value in given.items()}


def _expect(name: str, given: object, kind: type, example: str) -> None:
    if not isinstance(given, kind):
        raise TypeError(f"{name} is {given!r}, and must be a cairnckpt.{kind.__name__}, such as {kind.__name__}({example})")


def schedule_args(schedule: Schedule) -> dict[str, Any]:
    _expect("schedule", schedule, Schedule, "every_steps=100")
    return {
        "LastStep": schedule.last_step,
        "EverySteps": schedule.every_steps,
        "LocalEverySteps": schedule.local_every_steps,
        "Every": nanoseconds(schedule.every_seconds),
        "MTBF": nanoseconds(schedule.mtbf),
        "Grace": nanoseconds(schedule.grace),
        "SpotURL": schedule.spot_url,
    }


def keep_args(keep: Keep) -> dict[str, Any]:
    _expect("keep", keep, Keep, "last=3")
    return {
        "last": keep.last,
        "every_steps": keep.every_steps,
        "best": [{"metric": best.metric, "n": best.n, "max": best.highest} for best in keep.best],
        "modified_within_ns": nanoseconds(keep.modified_within),
        "accessed_within_ns": nanoseconds(keep.accessed_within),
        "hourly": keep.hourly,
        "daily": keep.daily,
        "weekly": keep.weekly,
        "max_bytes": keep.max_bytes,
    }


def peers_args(peers: Peers) -> dict[str, Any]:
    _expect("peers", peers, Peers, "copies=1")
    return {"Copies": peers.copies, "Node": peers.node, "Addr": peers.addr, "Bandwidth": peers.bandwidth}


def transfer_args(transfer: Transfer) -> dict[str, Any]:
    _expect("transfer", transfer, Transfer, 'compression="off"')
    return {
        "Memory": transfer.memory,
        "Bandwidth": transfer.bandwidth,
        "Compression": transfer.compression,
        "CPUs": transfer.cpus,
        "FullUploads": transfer.full_uploads,
    }
