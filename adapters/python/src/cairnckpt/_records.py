"""What the library reports."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any, Literal

from .errors import CairnError, _from_failure


@dataclass(frozen=True)
class Checkpoint:
    """A committed save. Its id, such as "3-17", is never used again, though its step may be."""

    id: str
    step: int
    world: int
    committed: datetime | None
    """It is None for a save that was restored before it had committed."""
    status: str
    """It is ok, damaged, rejected, archived or rehydrating."""
    bytes: int
    stored_bytes: int
    metrics: Mapping[str, float]
    pins: tuple[str, ...]
    tags: tuple[str, ...]
    nan: tuple[str, ...]
    """The first 16 tensors that hold a NaN."""


def checkpoint_from(record: dict[str, Any]) -> Checkpoint:
    committed = datetime.fromisoformat(record["Committed"])
    return Checkpoint(
        id=record["ID"],
        step=record["Step"],
        world=record["World"],
        committed=committed if committed.year > 1 else None,
        status=record["Status"],
        bytes=record["Bytes"],
        stored_bytes=record["StoredBytes"],
        metrics={name: float(text) for name, text in record["Metrics"].items()},
        pins=tuple(mark["Name"] for mark in record["Pins"] or ()),
        tags=tuple(mark["Name"] for mark in record["Tags"] or ()),
        nan=tuple(record["NaN"] or ()),
    )


@dataclass(frozen=True)
class Entry:
    """A value in a checkpoint. A per-rank value has an entry for each rank."""

    name: str
    rank: int | None
    """The rank that saved it, or None if the ranks share it."""
    kind: Literal["tensor", "json", "binary", "stream"]
    dtype: str
    """A tensor's type, as safetensors spells it, such as F32 or BF16."""
    shape: tuple[int, ...]
    size: int
    attrs: Mapping[str, str]


def entry_from(record: dict[str, Any]) -> Entry:
    shape, attrs = tuple(record["Shape"] or ()), record["Attrs"] or {}
    return Entry(record["Name"], record["Rank"], record["Kind"], record["DType"], shape, record["Size"], attrs)


@dataclass(frozen=True)
class Restored:
    """What a restore has loaded."""

    step: int
    checkpoint: Checkpoint
    metadata: Mapping[str, str]
    skipped: tuple[Checkpoint, ...]
    """Newer checkpoints that were damaged or archived. If there are any, the job has gone further back than it should."""
    unloaded: tuple[str, ...]
    """The saved names that no rank loaded. There are none unless strict is off."""
    restarts: int
    """How many earlier jobs have run since the save, and have left no newer one."""
    spool_bytes: int
    peer_bytes: int
    store_bytes: int


def restored_from(record: dict[str, Any]) -> Restored:
    return Restored(
        step=record["Step"],
        checkpoint=checkpoint_from(record),
        metadata=record["Metadata"] or {},
        skipped=tuple(checkpoint_from(skipped) for skipped in record["Skipped"]),
        unloaded=tuple(record["Unloaded"] or ()),
        restarts=record["Restarts"],
        spool_bytes=record["SpoolBytes"],
        peer_bytes=record["PeerBytes"],
        store_bytes=record["StoreBytes"],
    )


@dataclass(frozen=True)
class Due:
    """What to do after a step. It is true if a save is due."""

    save: bool
    local_only: bool
    stop: bool
    """Save if a save is due, and then leave the loop."""
    interrupted: bool
    """The stop comes before the last step. Exit with a status that is not 0, so that the job is started again."""

    def __bool__(self) -> bool:
        return self.save


@dataclass(frozen=True)
class Stats:
    """How this rank's saves have fared. The fields are those of checkpoint.Stats in Go, with times in seconds."""

    saves: int
    commits: int
    skipped: int
    unsalvaged: int
    last_loss: str
    differing_replicas: str
    warnings: str
    local_step: int
    committed_step: int
    protected_step: int
    protected: bool
    unprotected: str
    last_stall: float
    total_stall: float
    lag: float
    backlog: int
    backlog_bytes: int
    saved_bytes: int
    uploaded_bytes: int
    downloaded_bytes: int
    copied_bytes: int
    retries: int
    err: CairnError | None


def stats_from(record: dict[str, Any]) -> Stats:
    values = {field.name: record[field.name.title().replace("_", "")] for field in fields(Stats)}
    for name in ("last_stall", "total_stall", "lag"):
        values[name] /= 1e9
    return Stats(**values | {"err": record["Err"] and _from_failure(record["Err"])})
