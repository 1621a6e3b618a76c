"""Filling a state's leaves from a checkpoint."""

import bisect
import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from .._arrays import DTYPES
from .._reader import Snapshot
from .._records import Entry
from .._values import PATH, TYPE, Piece, Values, is_object, object_from
from ..errors import MismatchError
from ._layout import Layout, Layouts
from ._paths import Path, assemble, below, key_of, name_of
from ._tensors import DECODERS, TORCH_DTYPES, Host, dtype_name
from ._tree import Leaf, PerRank, Tree, naming

# A Later gives a value once the load has run.
Later = Callable[[], Any]

_MOST_PROBLEMS = 10


class Loading:
    """Collects what one load is to read. No tensor is touched before run is called."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._values = Values()
        self._host = Host()

    def fill(self, entry: Entry, layout: Layout, *, convert: bool) -> None:
        """Asks for a tensor's elements, in the boxes that this rank has."""
        if not layout.boxes:
            return
        saved, wanted = f"{entry.dtype}{list(entry.shape)}", f"{dtype_name(layout.boxes[0].tensor.dtype)}{list(layout.shape)}"
        if is_object(entry):
            raise MismatchError(f"{entry.name!r} is a tensor in the state, and was saved as something else")
        if saved != wanted and not (convert and tuple(layout.shape) == entry.shape):
            advice = "; convert=True allows another type" if tuple(layout.shape) == entry.shape else ""
            raise MismatchError(f"{entry.name!r} was saved as {saved}, and is {wanted} in the state{advice}")
        dtype = _torch_dtype(entry)
        pieces = [
            Piece(self._host.target(tensor, dtype), offset, tensor.shape, layout.replica, layout.replicas)
            for tensor, offset in layout.boxes
        ]
        self._values.add(entry.name, "tensor", pieces, rank=entry.rank, dtype=entry.dtype, shape=entry.shape)

    def read(self, entry: Entry) -> Later:
        """Asks for the whole of a value, in new memory on the host."""
        if is_object(entry):
            room = self._values.add_room_for(entry)
            return lambda: object_from(entry, room.tobytes(), DECODERS)
        if TYPE in entry.attrs:
            room = self._values.add_room_for(entry)
            return lambda: room.view(DTYPES[entry.dtype]).reshape(entry.shape)
        tensor = torch.empty(entry.shape, dtype=_torch_dtype(entry), device="cpu")
        self.fill(entry, Layouts(0).of(tensor, None), convert=False)
        return lambda: tensor

    def run(self) -> None:
        self._snapshot._load(self._values)
        self._host.deliver()


def _torch_dtype(entry: Entry) -> torch.dtype:
    if entry.dtype not in TORCH_DTYPES:
        raise MismatchError(f"{entry.name!r} is of the type {entry.dtype}, which PyTorch lacks")
    return TORCH_DTYPES[entry.dtype]


class Restoring:
    """Loads one checkpoint into a tree's tensors, and sets what is restored of its other leaves."""

    def __init__(self, snapshot: Snapshot, layouts: Layouts, rank: int, world: int, *, convert: bool) -> None:
        self._snapshot, self._layouts, self._convert = snapshot, layouts, convert
        self._rank, self._world = rank, world
        self._loading = Loading(snapshot)

    def run(self, tree: Tree) -> None:
        wanted: dict[Leaf, Later] = {}
        ownerless: dict[PerRank, list[Leaf]] = {}
        problems: dict[str, None] = {}
        for leaf in tree.leaves:
            leaf.restored = leaf.value
            try:
                with naming(leaf.name):
                    mark = leaf.scope.per_rank
                    if mark is None or self._snapshot.checkpoint.world == self._world:
                        wanted[leaf] = self._want(leaf, None if mark is None else self._rank)
                    elif mark.redeal is None:
                        raise MismatchError(
                            f"{leaf.name!r} is per-rank, and {self._snapshot.checkpoint.world} ranks saved it where there are now "
                            f"{self._world}: give its PerRank a redeal function"
                        )
                    else:
                        ownerless.setdefault(mark, []).append(leaf)
            except MismatchError as problem:
                problems[str(problem)] = None
        if problems:
            more = f"\n  and {len(problems) - _MOST_PROBLEMS} more" if len(problems) > _MOST_PROBLEMS else ""
            raise MismatchError(
                "the state does not match the checkpoint:\n  " + "\n  ".join(list(problems)[:_MOST_PROBLEMS]) + more
            )
        for mark, leaves in ownerless.items():
            self._redeal(mark, leaves)
        self._loading.run()
        for leaf, later in wanted.items():
            leaf.restored = later()

    def _want(self, leaf: Leaf, rank: int | None) -> Later:
        if isinstance(leaf.value, torch.Tensor):
            return self._want_into(leaf.value, self._snapshot.entry(leaf.name, rank), leaf)
        if isinstance(leaf.value, Mapping) and not leaf.value and not self._at(leaf.name, rank):
            return lambda: leaf.value  # DCP saves nothing for an empty dict.
        found = self._find(leaf.name, rank)
        if leaf.optimizer is not None:
            return self._want_optimizer(leaf, found)
        if not found[0][0] and PATH not in found[0][1].attrs:
            return self._want_foreign(leaf.value, found[0][1])
        return _assembled([(path, self._loading.read(entry)) for path, entry in found])

    def _want_into(self, tensor: torch.Tensor, entry: Entry, leaf: Leaf) -> Later:
        self._loading.fill(entry, self._layouts.of(tensor, leaf.scope.holders), convert=self._convert)
        return lambda: tensor

    def _at(self, name: str, rank: int | None) -> list[tuple[Path, Entry]]:
        """Returns the entry of a name, or else those beneath it, with the steps to each."""
        entries = self._snapshot.entries
        if (name, rank) in self._snapshot._by_name:
            return [((), self._snapshot.entry(name, rank))]
        first, end = (bisect.bisect_left(entries, name + mark, key=lambda entry: entry.name) for mark in "./")
        beneath = [(below(entry, name), entry) for entry in entries[first:end] if entry.rank == rank]
        return [(path, entry) for path, entry in beneath if path is not None]

    def _find(self, name: str, rank: int | None) -> list[tuple[Path, Entry]]:
        return self._at(name, rank) or [((), self._snapshot.entry(name, rank))]  # That raises, and says why there is none.

    def _want_foreign(self, current: Any, entry: Entry) -> Later:
        """Reads what Go or a safetensors file has, where numbers are tensors and strings are bytes."""
        later = self._loading.read(entry)
        if current is None or entry.kind == "json":
            return later
        if entry.kind == "tensor" and isinstance(current, np.ndarray) and entry.dtype in DTYPES:
            return lambda: later().numpy()
        if entry.kind == "tensor" and isinstance(current, list if entry.shape else int | float):
            return lambda: later().tolist()
        if entry.kind != "tensor" and isinstance(current, str | bytes):
            return later if isinstance(current, bytes) else lambda: later().decode()
        raise MismatchError(f"{entry.name!r} was saved as {entry.kind}, and is a {type(current).__name__} in the state")

    def _want_optimizer(self, leaf: Leaf, found: list[tuple[Path, Entry]]) -> Later:
        """Makes the tensors that an optimiser would make at its first step, on their parameters' devices and shards."""
        assert leaf.optimizer is not None
        parameters = [parameter for group in leaf.optimizer.param_groups for parameter in group["params"]]
        parts = []
        for path, entry in found:
            if is_object(entry) or TYPE in entry.attrs:
                parts.append((path, self._loading.read(entry)))
                continue
            tensor = _follow(leaf.value, path)
            if not (isinstance(tensor, torch.Tensor) and tensor.shape == entry.shape):
                tensor = _optimizer_tensor(entry, path, parameters)
            parts.append((path, self._want_into(tensor, entry, leaf)))
        saved = _assembled(parts)

        def state_dict() -> Any:
            restored = {"state": {}} | saved()
            if "param_groups" in leaf.value and _sizes(restored) != _sizes(leaf.value):
                raise MismatchError(
                    f"{leaf.name!r} was saved with groups of {_sizes(restored)} parameters, and has groups of {_sizes(leaf.value)}"
                )
            return restored

        return state_dict

    def _redeal(self, mark: PerRank, leaves: list[Leaf]) -> None:
        assert mark.redeal is not None
        top = leaves[0].scope.per_rank_path
        name = name_of(top)
        saved = []
        for rank in range(self._snapshot.checkpoint.world):
            loading = Loading(self._snapshot)
            later = _assembled([(path, loading.read(entry)) for path, entry in self._find(name, rank)])
            loading.run()
            saved.append(later())
        dealt = mark.redeal(saved)
        for leaf in leaves if dealt is not None else ():
            leaf.restored = _follow(dealt, leaf.path[len(top) :])
            if leaf.restored is _ABSENT:
                raise MismatchError(
                    f"what redeal has returned lacks {leaf.name!r}: it must have the form of each old rank's value"
                )
            both = (leaf.value, leaf.restored)
            if all(isinstance(value, torch.Tensor) for value in both) and leaf.value.shape == leaf.restored.shape:
                leaf.value.detach().copy_(leaf.restored)
                leaf.restored = leaf.value


_ABSENT = object()


def _follow(value: Any, path: Path) -> Any:
    try:
        return functools.reduce(lambda container, step: container[key_of(step)], path, value)
    except (LookupError, TypeError):
        return _ABSENT


def _assembled(parts: list[tuple[Path, Later]]) -> Later:
    return lambda: assemble((path, later()) for path, later in parts)


def _sizes(optimizer_state: Mapping[str, Any]) -> list[int]:
    return [len(group["params"]) for group in optimizer_state.get("param_groups", ())]


def _optimizer_tensor(entry: Entry, path: Path, parameters: list[torch.Tensor]) -> torch.Tensor:
    """Returns room for a saved tensor of an optimiser's state dict, which has those of parameter n under "state" and n."""
    dtype, keys = _torch_dtype(entry), [key_of(step) for step in path]
    if keys[:1] != ["state"] or len(keys) < 3 or keys[2] == "step":
        return torch.empty(entry.shape, dtype=dtype, device="cpu")
    if not isinstance(keys[1], int):
        raise MismatchError(
            f"{entry.name!r} goes by its parameter's name, as from get_state_dict, and an optimiser's own state goes by numbers: "
            "restore it through get_state_dict and set_state_dict"
        )
    if keys[1] >= len(parameters):
        raise MismatchError(f"{entry.name!r} is the state of a parameter that the optimiser does not have")
    parameter = parameters[keys[1]].detach()
    if parameter.shape == entry.shape:
        return torch.empty_like(parameter, dtype=dtype)
    return parameter.new_empty(entry.shape, dtype=dtype) if entry.shape else torch.empty((), dtype=dtype, device="cpu")
