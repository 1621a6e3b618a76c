"""The state that one call saves or loads, in the form that the library takes."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ._arrays import Array, buffer_of
from ._bridge import Buffer
from ._codec import Decoders, decode
from ._records import Entry

# Every value that Python saves has this attribute, which is its place in the nested state.
PATH = "python.path"
# One that a Checkpointer saves also has its position in each container on that path, which keeps the order of a dict's keys.
ORDER = "python.order"
# A tensor that was not a torch.Tensor has this one: "ndarray", or "json" or "binary" for the bytes of an object.
TYPE = "python.type"

OWN_RANK = -1
ALL_RANKS = -1


class Piece(NamedTuple):
    """A box of a tensor in contiguous memory. It is one of so many copies, which share the writing."""

    buffer: Buffer
    offset: Sequence[int] | None = None
    shape: Sequence[int] | None = None
    replica: int = 0
    replicas: int = 0


class Values:
    """Keeps alive all the memory that it describes."""

    def __init__(self) -> None:
        self.buffers: list[Buffer] = []
        self._values: dict[str, dict[str, Any]] = {}

    def __bool__(self) -> bool:
        return bool(self._values)

    def args(self) -> dict[str, Any]:
        return {"Values": list(self._values.values())}

    def add(
        self,
        name: str,
        kind: str,
        pieces: Sequence[Piece],
        *,
        rank: int | None,
        dtype: str = "",
        shape: Sequence[int] = (),
        attrs: Mapping[str, str] | None = None,
        compare: bool = False,
        convert: bool = False,
    ) -> None:
        name.encode()  # JSON would silently change a name that is not Unicode, and this raises.
        if name in self._values:
            raise ValueError("two values have this name")
        # Training waits while this is encoded and decoded, so what is at its default is left out.
        value: dict[str, Any] = {"Name": name, "Kind": kind, "DType": dtype, "Shape": shape, "Attrs": attrs, "Pieces": []}
        for buffer, offset, box, replica, replicas in pieces:
            piece: dict[str, Any] = {"Buffer": len(self.buffers), "Replicas": replicas}
            if replica or any(offset or ()) or (box is not None and box != shape):
                piece |= {"Offset": offset, "Shape": box, "Replica": replica}
            value["Pieces"].append(piece)
            self.buffers.append(buffer)
        if rank is not None or compare or convert:
            value |= {"Rank": rank, "Compare": compare, "Convert": convert}
        self._values[name] = value

    def add_room_for(self, entry: Entry) -> Array:
        """Asks for all the bytes of an entry, and returns where they will be."""
        room = np.empty(entry.size, np.uint8)
        self.add(entry.name, entry.kind, [Piece(buffer_of(room))], rank=entry.rank, dtype=entry.dtype, shape=entry.shape)
        return room


def kind_of(entry: Entry) -> str:
    """Returns what a value was when it was saved: its entry's kind, unless it is only stored as a tensor."""
    return entry.attrs.get(TYPE, entry.kind)


def is_object(entry: Entry) -> bool:
    return kind_of(entry) not in ("tensor", "ndarray")


def object_from(entry: Entry, data: bytes, decoders: Decoders) -> Any:
    """Returns the value of a JSON object, and the bytes of any other. Only what Python saved has tags."""
    if kind_of(entry) != "json":
        return data
    return decode(data, decoders) if PATH in entry.attrs else json.loads(data)
