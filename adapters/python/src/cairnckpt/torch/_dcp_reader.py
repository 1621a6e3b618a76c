"""The storage reader for torch.distributed.checkpoint."""

import dataclasses
import io
from typing import Any, Unpack

import torch
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint._nested_dict import flatten_state_dict
from torch.distributed.checkpoint.metadata import TensorProperties
from torch.distributed.checkpoint.planner import LoadItemType
from torch.futures import Future

from .._reader import Snapshot, open
from .._records import Checkpoint, Entry
from .._settings import Location, Which, which_args
from .._values import kind_of
from ..errors import UnsafeError
from ._checkpointer import Checkpointer
from ._layout import Box, Layout
from ._loading import Loading
from ._paths import path_of, to_dcp
from ._tensors import TORCH_DTYPES
from ._tree import naming


class StorageReader(dcp.StorageReader):
    """Has dcp.load read the latest checkpoint of a store, a chosen one, or the snapshot of Checkpointer.restore_with.

    It disturbs no job. Once it has found its checkpoint it keeps to that one, and all ranks read the one that rank 0 has found.
    """

    def __init__(self, source: Location | Snapshot, **which: Unpack[Which]) -> None:
        if isinstance(source, Checkpointer):
            raise TypeError(
                "call checkpointer.restore_with(lambda snapshot: dcp.load(state, storage_reader=StorageReader(snapshot)))"
            )
        if which_args(which) and isinstance(source, Snapshot):
            raise TypeError("a snapshot is one checkpoint already, so there is none to choose")
        self._which = which
        self._run = None if isinstance(source, Snapshot) else open(source)
        self._contents = _Contents(source) if isinstance(source, Snapshot) else None
        self._checkpoint = source.checkpoint if isinstance(source, Snapshot) else None

    @property
    def checkpoint(self) -> Checkpoint | None:
        """The checkpoint that is read, or None if the run has never had one. Any other failure to find it is raised."""
        if self._checkpoint is None and self._run is not None and (which_args(self._which) or self._run.checkpoints()):
            self._open()
        return self._checkpoint

    def _open(self) -> "_Contents":
        if self._contents is None:
            assert self._run is not None
            self._contents = _Contents(self._run.snapshot(**self._which))
            self._checkpoint = self._contents.snapshot.checkpoint
            self._which = {"id": self._checkpoint.id}
        return self._contents

    def _close(self) -> None:
        """Lets go of a snapshot of its own, and so of the pin."""
        if self._run is not None and self._contents is not None:
            self._contents.snapshot.close()
            self._contents = None

    @classmethod
    def validate_checkpoint_id(cls, checkpoint_id: Location) -> bool:
        return False

    def reset(self, checkpoint_id: Location | None = None) -> None:
        if checkpoint_id is not None:
            raise UnsafeError("the StorageReader chooses the checkpoint, and would ignore checkpoint_id: leave that out")

    def read_metadata(self) -> dcp.Metadata:
        """Does not raise, since DCP would turn the exception into text. The next hook raises it instead."""
        try:
            return self._open().metadata()
        except Exception as error:  # noqa: BLE001
            return dcp.Metadata({}, planner_data={}, storage_data=error)

    def set_up_storage_reader(self, metadata: dcp.Metadata, is_coordinator: bool) -> None:
        if isinstance(metadata.storage_data, Exception):
            raise metadata.storage_data

    def prepare_local_plan(self, plan: dcp.LoadPlan) -> dcp.LoadPlan:
        return plan

    def prepare_global_plan(self, plans: list[dcp.LoadPlan]) -> list[dcp.LoadPlan]:
        chosen = self._open().snapshot.checkpoint.id
        return [dataclasses.replace(plan, storage_data=chosen) for plan in plans]

    def read_data(self, plan: dcp.LoadPlan, planner: dcp.LoadPlanner) -> Future[None]:
        try:
            if plan.storage_data != self._open().snapshot.checkpoint.id:  # A save has committed between the ranks' looks.
                self._close()
                self._which = {"id": plan.storage_data}
            if plan.storage_data != self._open().snapshot.checkpoint.id:
                raise UnsafeError("the ranks have been given snapshots of different checkpoints")
            self._open().read(plan.items, planner)
        finally:
            self._close()
        read: Future[None] = Future()
        read.set_result(None)
        return read


class _Contents:
    """A checkpoint's shared values, by the names that DCP would have given them."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self._values: dict[str, Any] = {}
        self._metadata: dcp.Metadata | None = None

    def metadata(self) -> dcp.Metadata:
        """Shows each tensor as one chunk, so that DCP leaves the resharding to Cairn."""
        if self._metadata is None:
            shared = [entry for entry in self.snapshot.entries if entry.rank is None]
            paths = {entry.name: to_dcp(path_of(entry) or (entry.name,)) for entry in shared}
            described = {entry.name: _describe(entry) for entry in shared}
            # Cairn keeps a dict without tensors as one value, and DCP asks for each of its items by name.
            for name, value in self._read_json(shared).items():
                items, beneath = flatten_state_dict({name: value})
                path = paths.pop(name)
                del described[name]
                self._values |= items
                paths |= {item: path + beneath[item][1:] for item in items}
                described |= {item: dcp.BytesStorageMetadata() for item in items}
            self._metadata = dcp.Metadata(described, planner_data=paths)
        return self._metadata

    def _read_json(self, entries: list[Entry]) -> dict[str, Any]:
        loading = Loading(self.snapshot)
        wanted = {entry.name: loading.read(entry) for entry in entries if kind_of(entry) == "json"}
        loading.run()
        return {name: later() for name, later in wanted.items()}

    def read(self, items: list[dcp.ReadItem], planner: dcp.LoadPlanner) -> None:
        self.metadata()
        loading = Loading(self.snapshot)
        objects = [item for item in items if item.type == LoadItemType.BYTE_IO]
        unread = {item.storage_index.fqn for item in objects} - self._values.keys()
        wanted = {name: loading.read(self.snapshot.entry(name)) for name in unread}
        tensors = [(item, planner.resolve_tensor(item).detach()) for item in items if item.type != LoadItemType.BYTE_IO]
        boxes: dict[str, list[Box]] = {}
        for item, tensor in tensors:
            boxes.setdefault(item.storage_index.fqn, []).append(Box(tensor, item.storage_offsets))
        for name, wanted_boxes in boxes.items():
            entry = self.snapshot.entry(name)
            with naming(name):
                loading.fill(entry, Layout(entry.shape, wanted_boxes), convert=True)
        loading.run()
        for item, tensor in tensors:
            planner.commit_tensor(item, tensor)
        values = self._values | {name: later() for name, later in wanted.items()}
        for item in objects:
            # The planner takes only a pickle. This one is made here, from data.
            pickled = io.BytesIO()
            torch.save(values[item.storage_index.fqn], pickled)
            planner.load_bytes(item, io.BytesIO(pickled.getvalue()))


def _describe(entry: Entry) -> dcp.TensorStorageMetadata | dcp.BytesStorageMetadata:
    if kind_of(entry) != "tensor" or entry.dtype not in TORCH_DTYPES:
        return dcp.BytesStorageMetadata()
    size = torch.Size(entry.shape)
    whole = dcp.ChunkStorageMetadata(torch.Size([0] * len(size)), size)
    return dcp.TensorStorageMetadata(TensorProperties(TORCH_DTYPES[entry.dtype]), size, [whole])
