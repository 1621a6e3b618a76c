"""Describing a state for a save."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch.distributed.tensor import DTensor

from .._arrays import buffer_of, dtype_of
from .._codec import encode
from .._values import ALL_RANKS, OWN_RANK, TYPE, Piece, Values
from ._layout import Layout, Layouts
from ._paths import Path, attrs_of, name_of
from ._tensors import Host, dtype_name, encode_torch
from ._tree import Leaf, Tree, naming

# A borrowed save copies tensors of up to so many bytes, such as counters and the statistics of batch normalisation.
_SMALL = 64 << 10


class Saving:
    """Collects the values of one save."""

    def __init__(self, layouts: Layouts) -> None:
        self.values = Values()
        self._layouts = layouts
        self._host = Host()

    def add_tensor(
        self, path: Path, layout: Layout, *, order: Path | None = None, per_rank: bool = False, copy: bool = False
    ) -> None:
        if not layout.boxes:
            return
        pieces = layout.pieces(lambda tensor: self._host.source(tensor, copy=copy))
        dtype, rank = dtype_name(layout.boxes[0].tensor.dtype), OWN_RANK if per_rank else None
        self.values.add(name_of(path), "tensor", pieces, rank=rank, dtype=dtype, shape=layout.shape, attrs=attrs_of(path, order))

    def add_other(
        self, path: Path, value: Any, holders: tuple[int, ...] | None, *, order: Path | None = None, per_rank: bool = False
    ) -> None:
        """Adds what is not a torch.Tensor. Nothing that is done to the value afterwards changes the save."""
        name, attrs, rank = name_of(path), attrs_of(path, order), OWN_RANK if per_rank else None
        replica = (0, ALL_RANKS) if per_rank else self._layouts.replica_among(holders)
        if type(value) is np.ndarray:
            kind, array = "ndarray", value.copy(order="C")
        elif type(value) is bytes:
            kind, array = "binary", np.frombuffer(value, np.uint8)
        else:
            kind, array = "json", np.frombuffer(encode(value, encode_torch), np.uint8)
        pieces = [Piece(buffer_of(array), None, None, *replica)]
        # Rank 0 writes the objects that ranks share. One that it lacks is kept as a tensor of bytes, which any rank can write.
        if kind != "ndarray" and (per_rank or holders is None or 0 in holders):
            self.values.add(name, kind, pieces, rank=rank, attrs=attrs, compare=True)
            return
        attrs[TYPE] = kind
        self.values.add(name, "tensor", pieces, rank=rank, dtype=dtype_of(array), shape=array.shape, attrs=attrs, compare=True)


def describe(state: Mapping[Any, Any], layouts: Layouts, *, borrowed: bool = False) -> Values:
    saving, leaves = Saving(layouts), Tree(state, restoring=False).leaves
    changing = _changed_by_forward(leaves) if borrowed else set()
    for leaf in leaves:
        holders, per_rank = leaf.scope.holders, leaf.scope.per_rank is not None
        with naming(leaf.name):
            if isinstance(leaf.value, torch.Tensor):
                saving.add_tensor(
                    leaf.path, layouts.of(leaf.value, holders), order=leaf.order, per_rank=per_rank, copy=leaf in changing
                )
            else:
                saving.add_other(leaf.path, leaf.value, holders, order=leaf.order, per_rank=per_rank)
    return saving.values


def _changed_by_forward(leaves: list[Leaf]) -> set[Leaf]:
    """Returns the tensors that may change before the optimiser's step, and so cannot be borrowed."""
    tensors = [leaf for leaf in leaves if isinstance(leaf.value, torch.Tensor) and leaf.value.layout == torch.strided]
    modules = {leaf.scope.module for leaf in tensors if leaf.scope.module is not None}
    addresses = {_address(buffer) for module in modules for buffer in module.buffers() if buffer.layout == torch.strided} - {0}
    return {leaf for leaf in tensors if leaf.value.nbytes <= _SMALL or (addresses and _address(leaf.value) in addresses)}


def _address(tensor: torch.Tensor) -> int:
    return int((tensor.to_local() if isinstance(tensor, DTensor) else tensor).data_ptr())
