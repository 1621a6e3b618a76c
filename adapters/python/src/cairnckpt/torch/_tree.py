"""Taking a nested state apart into leaves, and putting restored leaves back."""

import contextlib
import copy
import functools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from ..errors import InvalidStateError
from ._paths import Path, Step, key_of, name_of


@dataclass(eq=False)
class PerRank:
    """Marks a part of the state that differs between ranks, such as a generator or a data loader.

    Each rank saves its own and gets its own back, in `value`. After the world size has changed there is no own, and a restore
    fails unless there is a function `redeal`. That is given what each old rank saved, and returns what this rank is to
    restore, or None to leave its value as it is.
    """

    value: Any
    redeal: Callable[[list[Any]], Any] | None = None


@dataclass(eq=False)
class HeldBy:
    """Marks a part of the state that only some ranks have, such as a stage of a pipeline. Each of those ranks gives it."""

    ranks: Iterable[int]
    value: Any

    def __post_init__(self) -> None:
        self.ranks = tuple(sorted(set(self.ranks)))


@dataclass(frozen=True)
class Scope:
    """What a leaf has from the objects around it."""

    per_rank: PerRank | None = None
    per_rank_path: Path = ()
    holders: tuple[int, ...] | None = None
    module: torch.nn.Module | None = None
    is_callers: bool = True  # It is false inside what a state_dict method has returned, which a restore must not change.


@dataclass(eq=False, slots=True)
class Leaf:
    """A tensor, which a restore fills, or something without tensors, which it replaces."""

    path: Path
    order: Path
    name: str
    value: Any
    scope: Scope
    optimizer: torch.optim.Optimizer | None = None  # whose whole state dict the value is
    restored: Any = None


@contextlib.contextmanager
def naming(name: str) -> Iterator[None]:
    """Says which value could not be saved or loaded."""
    try:
        yield
    except (TypeError, ValueError) as error:
        raise InvalidStateError(f"{name!r} cannot be saved or restored: {error}") from error


Rebuild = Callable[[], Any]

_NUMBERS_AND_TEXT = frozenset({int, float, str, bool, type(None)})


class Tree:
    """A state's leaves. Making it calls each state_dict method once.

    For a restore, an optimiser is one leaf, since only the checkpoint knows which of its tensors exist. So is a
    scheduler, whose learning rates may be one tensor at the start, and several later.
    """

    def __init__(self, state: Mapping[Any, Any], *, restoring: bool) -> None:
        if not isinstance(state, MutableMapping if restoring else Mapping):
            raise InvalidStateError(f'the state is a {type(state).__name__}, and must be a dict, such as {{"model": model}}')
        self.leaves: list[Leaf] = []
        self._restoring = restoring
        self._positions: list[int] = []  # of the value that is being visited, in each container above it
        self._refilled: set[int] = set()
        rebuild = self._visit_items(state, (), Scope())
        # It refers to the tree. Kept longer than it is needed, it would hold the state's tensors until a garbage collection.
        self._rebuilds = [rebuild] if restoring else []

    def put_back(self) -> None:
        """Puts each leaf's restored value in its place, and calls the load_state_dict methods. Call it once."""
        self._rebuilds.pop()()

    def _visit(self, value: Any, path: Path, scope: Scope) -> Rebuild:
        if isinstance(value, torch.Tensor):
            return self._add(value, path, scope)
        if isinstance(value, PerRank):
            return self._visit_marked(value, path, replace(scope, per_rank=value, per_rank_path=path))
        if isinstance(value, HeldBy):
            return self._visit_marked(value, path, replace(scope, holders=tuple(value.ranks)))
        if isinstance(value, torch.Generator):
            return _through(value, value.set_state, self._add(value.get_state(), path, scope))
        if _is_stateful(value):
            return self._visit_stateful(value, path, scope)
        if isinstance(value, Mapping | list | tuple) and self._has_parts(value):
            return self._visit_items(value, path, scope)
        return self._add(value, path, scope)

    def _has_parts(self, value: Any) -> bool:
        """Reports whether a container holds something that cannot be kept with it as one value."""
        for item in value.values() if isinstance(value, Mapping) else value:
            if type(item) in _NUMBERS_AND_TEXT:
                continue
            if isinstance(item, torch.Tensor | torch.Generator | PerRank | HeldBy) or _is_stateful(item):
                return True
            # An array is saved as a tensor, which is faster than JSON, but a restore does not go by its shape.
            if isinstance(item, np.ndarray) and not self._restoring and not isinstance(value, tuple):
                return True
            if isinstance(item, Mapping | list | tuple) and self._has_parts(item):
                return True
        return False

    def _add(self, value: Any, path: Path, scope: Scope, optimizer: torch.optim.Optimizer | None = None) -> Rebuild:
        leaf = Leaf(path, tuple(self._positions), name_of(path), value, scope, optimizer, restored=value)
        self.leaves.append(leaf)
        return lambda: self._conform(value, leaf.restored, scope)

    def _visit_marked(self, mark: PerRank | HeldBy, path: Path, scope: Scope) -> Rebuild:
        return _through(mark, lambda value: setattr(mark, "value", value), self._visit(mark.value, path, scope))

    def _visit_stateful(self, stateful: Any, path: Path, scope: Scope) -> Rebuild:
        scope = replace(scope, is_callers=False, module=stateful if isinstance(stateful, torch.nn.Module) else scope.module)
        if self._restoring and isinstance(stateful, torch.optim.Optimizer):
            load = functools.partial(_load_optimizer, stateful)
            return _through(stateful, load, self._add(stateful.state_dict(), path, scope, stateful))
        is_one_leaf = self._restoring and isinstance(stateful, torch.optim.lr_scheduler.LRScheduler)
        inner = (self._add if is_one_leaf else self._visit)(stateful.state_dict(), path, scope)
        return _through(stateful, stateful.load_state_dict, inner)

    def _visit_items(self, container: Any, path: Path, scope: Scope) -> Rebuild:
        items, position = {}, 0
        for step, item in _steps(container, path):
            self._positions.append(position)
            items[key_of(step)] = self._visit(item, (*path, step), scope)
            self._positions.pop()
            # The ranks must agree on positions. So what some lack takes none, and nor do the top keys, which a restore is given.
            if path and not isinstance(item, HeldBy):
                position += 1

        def rebuild() -> Any:
            rebuilt = {key: item() for key, item in items.items()}
            if all(container[key] is item for key, item in rebuilt.items()):
                return container
            return self._refill(container, rebuilt if isinstance(container, Mapping) else list(rebuilt.values()), scope)

        return rebuild

    def _conform(self, old: Any, new: Any, scope: Scope) -> Any:
        """Returns what was saved, in the containers that the state has now.

        So a Counter stays a Counter, and a key that JSON or DCP has made a string is a number again.
        """
        if new is old:
            return old
        if isinstance(old, Mapping) and isinstance(new, dict):
            keys = {str(key): key for key in old if key not in new}
            items = {key if key in old else keys.get(str(key), key): item for key, item in new.items()}
            return self._refill(old, {key: self._conform(old.get(key), item, scope) for key, item in items.items()}, scope)
        if isinstance(old, torch.Tensor) and isinstance(new, torch.Tensor):
            if not scope.is_callers or (old.shape, old.dtype) != (new.shape, new.dtype):
                return new
            old.detach().copy_(new)
            return old
        if type(old) is type(new) and type(old) in (list, tuple):
            both = [self._conform(before, item, scope) for before, item in zip(old, new, strict=False)]
            return self._refill(old, [*both, *new[len(both) :]], scope)
        if type(old) is type(new) and type(old) in (set, deque, bytearray, np.ndarray):
            return self._refill(old, new, scope)
        return new

    def _refill(self, old: Any, new: Any, scope: Scope) -> Any:
        """Gives a container new contents. The caller's own is changed in place, as the program may hold it by another name.

        One that is in the state twice is changed once, since the two may have been apart when they were saved.
        """
        in_place = scope.is_callers and id(old) not in self._refilled
        if in_place:
            self._refilled.add(id(old))
        if isinstance(old, tuple):
            return getattr(old, "_make", tuple)(new)
        if isinstance(old, MutableMapping):
            container = old if in_place else copy.copy(old)
            container.clear()
            for key, item in new.items():
                container[key] = item
            return container
        if not in_place or isinstance(old, Mapping):
            return new
        if isinstance(old, np.ndarray):
            if (old.shape, old.dtype, old.flags.writeable) != (new.shape, new.dtype, True):
                return new
            old[...] = new
            return old
        old.clear()
        (old.update if isinstance(old, set) else old.extend)(new)
        return old


def _is_stateful(value: Any) -> bool:
    return callable(getattr(value, "state_dict", None)) and callable(getattr(value, "load_state_dict", None))


def parameters_of(optimizer: torch.optim.Optimizer) -> list[torch.Tensor]:
    """Returns them in the order that numbers their state."""
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def _load_optimizer(optimizer: torch.optim.Optimizer, saved: dict[str, Any]) -> None:
    """Undoes the cast of each tensor to its parameter's type, which would round the fp32 state of bf16 parameters."""
    optimizer.load_state_dict(saved)
    for number, parameter in enumerate(parameters_of(optimizer)):
        for key, tensor in saved["state"].get(number, {}).items():
            cast = optimizer.state[parameter].get(key)
            if (
                isinstance(tensor, torch.Tensor)
                and isinstance(cast, torch.Tensor)
                and cast.dtype != tensor.dtype
                and key != "step"
            ):
                optimizer.state[parameter][key] = tensor.to(cast.device)


def _through(owner: Any, load: Callable[[Any], object], inner: Rebuild) -> Rebuild:
    def rebuild() -> Any:
        load(inner())
        return owner

    return rebuild


def _steps(container: Any, path: Path) -> Iterator[tuple[Step, Any]]:
    if not isinstance(container, Mapping):
        for index, item in enumerate(container):
            yield (index if isinstance(container, list) else ("tuple", index)), item
        return
    for key, item in container.items():
        if type(key) not in (str, int):
            raise InvalidStateError(f"{name_of(path) or 'the state'!r} has the key {key!r}, which is not a string or an integer")
        yield (key if isinstance(key, str) else ("key", key)), item
