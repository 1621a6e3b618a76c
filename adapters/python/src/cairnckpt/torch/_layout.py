"""Where this rank's part of a tensor lies in the whole, and which ranks have the same part. It uses no collective."""

import itertools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import torch
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.placement_types import _StridedShard

from .._bridge import Buffer
from .._values import ALL_RANKS, Piece


class Box(NamedTuple):
    tensor: torch.Tensor
    offset: Sequence[int]


class Layout(NamedTuple):
    """This rank's boxes of a tensor. It is one of so many replicas, which all have these boxes."""

    shape: Sequence[int]
    boxes: list[Box]
    replica: int = 0
    replicas: int = 0

    def pieces(self, buffer_for: Callable[[torch.Tensor], Buffer]) -> list[Piece]:
        return [Piece(buffer_for(tensor), offset, tensor.shape, self.replica, self.replicas) for tensor, offset in self.boxes]


class _Span(NamedTuple):
    """Indices of one dimension that are consecutive both in the local tensor and in the whole."""

    local: int
    whole: int
    length: int


class Layouts:
    """Works out layouts for one rank, and remembers what is slow to work out."""

    def __init__(self, rank: int) -> None:
        self._rank = rank
        self._spans: dict[Hashable, list[_Span]] = {}
        self._copies: dict[Hashable, tuple[int, int]] = {}

    def of(self, tensor: torch.Tensor, holders: tuple[int, ...] | None) -> Layout:
        if isinstance(tensor, DTensor):
            return self._of_dtensor(tensor, holders)
        if torch.nn.parameter.is_lazy(tensor):
            raise ValueError("its module is lazy, and has not been run yet")
        if hasattr(tensor, "global_offsets"):
            return _of_checkpointable(tensor)
        return Layout(tensor.shape, [Box(tensor, [0] * tensor.dim())], *self.replica_among(holders))

    def replica_among(self, holders: tuple[int, ...] | None) -> tuple[int, int]:
        if holders is None:
            return 0, ALL_RANKS
        if self._rank not in holders:
            raise ValueError(f"it is held by the ranks {holders}, so rank {self._rank} must leave it out of its state")
        return holders.index(self._rank), len(holders)

    def _of_dtensor(self, tensor: DTensor, holders: tuple[int, ...] | None) -> Layout:
        mesh, placements = tensor.device_mesh, tensor.placements
        if any(type(p) not in (Shard, _StridedShard, Replicate) for p in placements):
            raise ValueError(f"it is placed as {placements}: redistribute it, so that it is only sharded or replicated")
        coordinate = mesh.get_coordinate()
        if coordinate is None:
            return Layout(tensor.shape, [])
        if (mesh, holders) not in self._copies:
            self._copies[mesh, holders] = _copy_of(mesh, holders)
        replica, replicas = self._copies[mesh, holders]
        for placement, size, place in zip(placements, mesh.shape, coordinate, strict=True):
            if isinstance(placement, Replicate):
                replica, replicas = replica * size + place, replicas * size
        with torch.no_grad():
            local = tensor.to_local()
        spans = [self._spans_of(mesh, _along(dim, tensor.dim(), placements), size) for dim, size in enumerate(tensor.shape)]
        return Layout(tensor.shape, _cut(local, spans), replica, replicas)

    def _spans_of(self, mesh: DeviceMesh, placements: tuple[Any, ...], size: int) -> list[_Span]:
        """Has PyTorch shard the indices of a dimension as it shards the dimension, and looks at which this rank gets."""
        if all(isinstance(p, Replicate) for p in placements):
            return [_Span(0, 0, size)]
        if (mesh, placements, size) not in self._spans:
            own = distribute_tensor(torch.arange(size), mesh, placements, src_data_rank=None).to_local().cpu()
            starts = [0, *((own.diff() != 1).nonzero().flatten() + 1).tolist(), len(own)]
            self._spans[mesh, placements, size] = [_Span(a, int(own[a]), b - a) for a, b in itertools.pairwise(starts) if a < b]
        return self._spans[mesh, placements, size]


def _along(dim: int, dims: int, placements: Sequence[Any]) -> tuple[Any, ...]:
    """Returns the placements of a vector that is sharded as one dimension of a tensor is."""

    def of_vector(p: Any) -> Any:
        if isinstance(p, Replicate) or p.dim % dims != dim:
            return Replicate()
        return _StridedShard(0, split_factor=p.split_factor) if isinstance(p, _StridedShard) else Shard(0)

    return tuple(map(of_vector, placements))


def _cut(local: torch.Tensor, spans: list[list[_Span]]) -> list[Box]:
    expected = tuple(sum(span.length for span in dimension) for dimension in spans)
    if math.prod(expected) == local.numel() == 0:
        return [Box(local.reshape([0] * len(spans)), [0] * len(spans))]
    if expected != local.shape:
        raise ValueError(f"its placements give this rank the shape {expected}, and its local tensor has {tuple(local.shape)}")
    if all(len(dimension) == 1 for dimension in spans):
        return [Box(local, [dimension[0].whole for dimension in spans])]
    return [
        Box(local[tuple(slice(span.local, span.local + span.length) for span in box)], [span.whole for span in box])
        for box in itertools.product(*spans)
    ]


def _copy_of(mesh: DeviceMesh, holders: tuple[int, ...] | None) -> tuple[int, int]:
    """Returns which of how many like meshes this one is, among the holders or in the mesh that it was sliced from.

    A tensor on the "tp" slice of a ("dp", "tp") mesh has a copy on each other such slice, as DCP takes it too.
    """
    ranks = sorted(mesh.mesh.flatten().tolist())
    left = set(mesh._get_root_mesh().mesh.flatten().tolist() if holders is None else holders)
    firsts = []
    for first in sorted(left):
        if first in left:
            firsts.append(first)
            like = {first + rank - ranks[0] for rank in ranks}
            if not like <= left:
                break
            left -= like
    if left or ranks[0] not in firsts:
        raise ValueError(f"the ranks that hold it do not divide into meshes like its own, {ranks}: name them with HeldBy")
    return firsts.index(ranks[0]), len(firsts)


def _of_checkpointable(tensor: Any) -> Layout:
    """Goes by the attributes of DCP's CheckpointableTensor."""
    boxes = []
    for offset, starts, sizes in zip(tensor.global_offsets, tensor.local_offsets, tensor.local_sizes, strict=True):
        boxes.append(Box(tensor[tuple(slice(at, at + size) for at, size in zip(starts, sizes, strict=True))], offset))
    return Layout(tensor.global_shape, boxes)
