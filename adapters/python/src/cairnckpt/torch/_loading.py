"""Filling a state's leaves from a checkpoint."""

import bisect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from .._arrays import DTYPES
from .._reader import Snapshot
from .._records import Entry
from .._values import ORDER, PATH, Values, is_object, kind_of, object_from
from ..errors import MismatchError
from ._layout import Layout, Layouts
from ._paths import ABSENT, Path, assemble, below, follow, key_of, name_of, order_of
from ._tensors import DECODERS, TORCH_DTYPES, Host, dtype_name
from ._tree import Leaf, PerRank, Tree, naming, parameters_of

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
        pieces = layout.pieces(lambda tensor: self._host.target(tensor, dtype))
        self._values.add(entry.name, "tensor", pieces, rank=entry.rank, dtype=entry.dtype, shape=entry.shape)

    def read(self, entry: Entry) -> Later:
        """Asks for the whole of a value, in new memory on the host."""
        if is_object(entry):
            room = self._values.add_room_for(entry)
            return lambda: object_from(entry, room.tobytes(), DECODERS)
        if kind_of(entry) == "ndarray":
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
        problems: list[str] = []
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
                if len(problems) == _MOST_PROBLEMS:  # Explaining a missing name takes a search through all that were saved.
                    problems.append("and more")
                    break
                problems.append(str(problem))
        if problems:
            raise MismatchError("\n  ".join(["the state does not match the checkpoint:", *problems]))
        for mark, leaves in ownerless.items():
            self._redeal(mark, leaves)
        self._loading.run()
        for leaf, later in wanted.items():
            leaf.restored = later()

    def _want(self, leaf: Leaf, rank: int | None) -> Later:
        if isinstance(leaf.value, torch.Tensor):
            tensor, entry = leaf.value, self._snapshot.entry(leaf.name, rank)
            # A module may give an empty tensor its size as it loads, as a quantisation observer does.
            if leaf.scope.module is not None and not tensor.numel() and tensor.shape != entry.shape:
                tensor = tensor.new_empty(entry.shape)
            return self._want_into(tensor, entry, leaf)
        if isinstance(leaf.value, Mapping) and not (leaf.value or leaf.scope.is_callers or self._at(leaf.name, rank)):
            return lambda: leaf.value  # DCP saves nothing for an empty state dict.
        found = self._find(leaf.name, rank)
        if leaf.optimizer is not None:
            return self._want_optimizer(leaf, found)
        if not found[0][0] and PATH not in found[0][1].attrs:
            return self._want_foreign(leaf.value, found[0][1])
        return _assembled(found, lambda _, entry: self._loading.read(entry), leaf.value)

    def _want_into(self, tensor: torch.Tensor, entry: Entry, leaf: Leaf) -> Later:
        self._loading.fill(entry, self._layouts.of(tensor, leaf.scope.holders), convert=self._convert)
        return lambda: tensor

    def _at(self, name: str, rank: int | None) -> list[tuple[Path, Entry]]:
        """Returns the entry of a name, or else those beneath it in their saved order, with the steps to each."""
        entries = self._snapshot.entries
        if (name, rank) in self._snapshot._by_name:
            return [((), self._snapshot.entry(name, rank))]
        first, end = (bisect.bisect_left(entries, name + mark, key=lambda entry: entry.name) for mark in "./")
        beneath = [(below(entry, name), entry) for entry in sorted(entries[first:end], key=order_of) if entry.rank == rank]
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
        parameters = parameters_of(leaf.optimizer)

        def want(path: Path, entry: Entry) -> Later:
            if kind_of(entry) != "tensor":
                return self._loading.read(entry)
            tensor = follow(leaf.value, path)
            if not (isinstance(tensor, torch.Tensor) and (tensor.shape, tensor.dtype) == (entry.shape, _torch_dtype(entry))):
                tensor = _optimizer_tensor(entry, path, parameters, convert=self._convert)
            return self._want_into(tensor, entry, leaf)

        saved = _assembled(found, want, leaf.value)

        def state_dict() -> Any:
            restored = {"state": {}} | saved()
            _check_groups(leaf.name, restored.get("param_groups", ()), leaf.value.get("param_groups", ()))
            return restored

        return state_dict

    def _read_now(self, name: str, rank: int, like: Any) -> Any:
        loading = Loading(self._snapshot)
        later = _assembled(self._find(name, rank), lambda _, entry: loading.read(entry), like)
        loading.run()
        return later()

    def _redeal(self, mark: PerRank, leaves: list[Leaf]) -> None:
        assert mark.redeal is not None
        top = leaves[0].scope.per_rank_path
        name = name_of(top)
        dealt = mark.redeal([self._read_now(name, rank, mark.value) for rank in range(self._snapshot.checkpoint.world)])
        if dealt is None:
            return
        places = {leaf.path[len(top) :]: leaf for leaf in leaves}
        for place, leaf in places.items():
            leaf.restored = follow(dealt, place)
        parts = [part.path[1:] for part in Tree({name: dealt}, restoring=True).leaves]
        extra = [part for part in parts if not any(part[:depth] in places for depth in range(len(part) + 1))]
        if odd := extra + [place for place, leaf in places.items() if leaf.restored is ABSENT]:
            raise MismatchError(
                f"{name_of(top + odd[0])!r} is in only one of the PerRank's value and what its redeal has returned: "
                "give them one form, or give the value None or an empty list there"
            )


def _assembled(found: list[tuple[Path, Entry]], want: Callable[[Path, Entry], Later], live: Any) -> Later:
    """Asks for each entry, and puts them together. DCP and Go save no order of keys, so the live value's then stands in."""
    parts = [(path, want(path, entry)) for path, entry in found]
    like = None if ORDER in found[0][1].attrs else live
    return lambda: assemble([(path, later()) for path, later in parts], like)


def _check_groups(name: str, saved: Sequence[dict[str, Any]], live: Sequence[dict[str, Any]]) -> None:
    """Checks an optimiser's parameter groups. Its state goes by their order, which shows only if they have names."""
    saved_sizes, live_sizes = ([len(group["params"]) for group in groups] for groups in (saved, live))
    if saved_sizes != live_sizes:
        raise MismatchError(f"{name!r} was saved with groups of {saved_sizes} parameters, and has groups of {live_sizes}")
    saved_names, live_names = ([n for group in groups for n in group.get("param_names", ())] for groups in (saved, live))
    if saved_names != live_names and sorted(saved_names) == sorted(live_names):
        raise MismatchError(f"{name!r} was saved with its parameters in another order, and each would get another's state")


def _optimizer_tensor(entry: Entry, path: Path, parameters: list[torch.Tensor], *, convert: bool) -> torch.Tensor:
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
    if not entry.shape and parameter.shape:
        return torch.empty((), dtype=dtype, device="cpu")
    if convert and dtype.is_floating_point:
        dtype = parameter.dtype
    return (
        torch.empty_like(parameter, dtype=dtype)
        if parameter.shape == entry.shape
        else parameter.new_empty(entry.shape, dtype=dtype)
    )
