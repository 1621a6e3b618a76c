"""Reading a run's checkpoints, beside a live job or without one."""

import difflib
from collections.abc import Mapping
from typing import Any, Self, Unpack

import numpy as np

from ._arrays import DTYPES, NARROW_FLOATS, buffer_of
from ._bridge import Handle, call, log_level, share_environment
from ._records import Checkpoint, Entry, checkpoint_from, entry_from
from ._settings import Location, Transfer, Which, location_arg, spool_arg, transfer_args, which_args
from ._values import Piece, Values, is_object, object_from
from .errors import MismatchError


class Snapshot:
    """An open checkpoint. From its first read until it is closed, no prune takes it away, if the store may be written to."""

    def __init__(self, handle: Handle, record: dict[str, Any], keeps: object = None) -> None:
        self._handle, self._keeps = handle, keeps
        self.checkpoint: Checkpoint = checkpoint_from(record["Checkpoint"])
        self.metadata: Mapping[str, str] = record["Metadata"] or {}
        self.entries: tuple[Entry, ...] = tuple(entry_from(entry) for entry in record["Entries"])
        self._by_name = {(entry.name, entry.rank): entry for entry in self.entries}

    def entry(self, name: str, rank: int | None = None) -> Entry:
        """Describes a value. A per-rank value needs the rank that saved it."""
        if (name, rank) in self._by_name:
            return self._by_name[name, rank]
        ranks = [entry.rank for entry in self.entries if entry.name == name]
        if not ranks:
            nearest = difflib.get_close_matches(name, {entry.name for entry in self.entries}, n=1)
            why = "no value of this name was saved" + (f"; the nearest is {nearest[0]!r}" if nearest else "")
        elif ranks == [None]:
            why = "it was saved as shared by all ranks, and is asked for as one rank's"
        else:
            why = "it was saved per rank, " + (
                "so ask for it with rank=, or in a PerRank" if rank is None else f"but not by rank {rank}"
            )
        raise MismatchError(f"step {self.checkpoint.step} has no {name!r}: {why}")

    def read(self, name: str, index: Any = (), *, rank: int | None = None, raw: bool = False) -> Any:
        """Returns a tensor as a NumPy array, a JSON value as Python's, and any other value as bytes.

        The index has integers and slices, as in read("w", np.s_[:10, 3]), and only that part is fetched. NumPy lacks
        bfloat16 and the 8-bit floats, so they come as float32, which is exact, or with raw as their bits.
        """
        entry, values = self.entry(name, rank), Values()
        if is_object(entry):
            if index != ():
                raise TypeError(f"{name!r} is not a tensor, and can only be read whole")
            room = values.add_room_for(entry)
            self._load(values)
            return object_from(entry, room.tobytes(), {})
        offset, box, within = _box(index, entry.shape)
        dtype, numpy_dtype = _read_as(entry, raw)
        array = np.empty(box, numpy_dtype)
        piece = Piece(buffer_of(array), offset, box)
        values.add(name, "tensor", [piece], rank=rank, dtype=dtype, shape=entry.shape, convert=dtype != entry.dtype)
        self._load(values)
        return array[within]

    def _load(self, values: Values) -> None:
        if values:
            self._handle.call("snapshot.load", values.args(), values.buffers)

    def close(self) -> None:
        self._handle.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _read_as(entry: Entry, raw: bool) -> tuple[str, str]:
    """Returns the type to ask the library for, and the array's."""
    if entry.dtype in DTYPES:
        return entry.dtype, DTYPES[entry.dtype]
    if entry.dtype in NARROW_FLOATS and raw:
        return entry.dtype, "uint16" if entry.dtype == "BF16" else "uint8"
    if entry.dtype in ("BF16", "F8_E4M3", "F8_E5M2"):
        return "F32", "float32"
    advice = "raw=True gives its bits" if entry.dtype in NARROW_FLOATS else "`cairn export` can write it to a file"
    raise MismatchError(f"{entry.name!r} is of the type {entry.dtype}, which NumPy lacks: {advice}")


def _box(index: Any, shape: tuple[int, ...]) -> tuple[list[int], list[int], tuple[Any, ...]]:
    """Returns the offset and the shape of the least box around an index, and the index within that box."""
    parts = list(index) if isinstance(index, tuple) else [index]
    gap = next((i for i, part in enumerate(parts) if part is Ellipsis), len(parts))
    del parts[gap : gap + 1]
    if len(parts) > len(shape):
        raise IndexError(f"the index has {len(parts)} dimensions, and the tensor has the shape {shape}")
    parts[gap:gap] = [slice(None)] * (len(shape) - len(parts))
    offset, box, within = [], [], list[Any]()
    for part, size in zip(parts, shape, strict=True):
        if isinstance(part, slice):
            chosen = range(size)[part]
            within.append(slice(None, None, chosen.step))
        elif isinstance(part, bool) or not isinstance(part, int | np.integer):
            raise TypeError(f"an index has integers and slices, and not {part!r}")
        elif -size <= part < size:
            chosen = range(size)[part:][:1]
            within.append(0)
        else:
            raise IndexError(f"the index {part} is outside the shape {shape}")
        offset.append(min(chosen[0], chosen[-1]) if chosen else 0)
        box.append(abs(chosen[-1] - chosen[0]) + 1 if chosen else 0)
    return offset, box, (*within, ...)


class Run:
    """The checkpoints in a store. It needs no closing."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle

    def checkpoints(self) -> list[Checkpoint]:
        """Lists them, oldest first."""
        return [checkpoint_from(record) for record in self._handle.call("run.list")]

    def snapshot(self, **which: Unpack[Which]) -> Snapshot:
        """Opens the latest checkpoint, or the one that step, id, tag, lowest, highest or no_nan chooses."""
        handle = Handle()
        return Snapshot(handle, self._handle.call("run.open", which_args(which), new=handle.number), keeps=self)

    def _import(self, values: Values, step: int, force: bool) -> Checkpoint:
        return checkpoint_from(self._handle.call("run.import", values.args() | {"Step": step, "Force": force}, values.buffers))


def open(store: Location, *, spool: Location | None = None, read_only: bool = False, transfer: Transfer | None = None) -> Run:
    """Opens the run in a directory, or at a Blob or S3 URL. It disturbs no job. Reads look in the spool first."""
    args = {
        "Store": location_arg(store),
        "Spool": spool_arg(spool),
        "ReadOnly": read_only,
        "Transfer": transfer_args(transfer or Transfer()),
        "LogLevel": log_level(),
    }
    share_environment()
    handle = Handle()
    call("open", args, new=handle.number)
    return Run(handle)
