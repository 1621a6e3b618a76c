"""The places of values in a nested state. A value's name is its path joined with dots, as in DCP."""

import functools
import itertools
import json
from collections.abc import Iterable, Mapping
from typing import Any

from .._records import Entry
from .._values import ORDER, PATH

# A step is a dict's string key, an index into a list, ("key", n) for a dict's integer key, or ("tuple", n).
Step = str | int | tuple[str, int]
Path = tuple[Step, ...]


def key_of(step: Step) -> str | int:
    return step[1] if isinstance(step, tuple) else step


def name_of(path: Path) -> str:
    return ".".join([str(key_of(step)) for step in path])


def attrs_of(path: Path, order: Path | None) -> dict[str, str]:
    return {PATH: _as_json(path)} if order is None else {PATH: _as_json(path), ORDER: _as_json(order)}


def order_of(entry: Entry) -> list[int]:
    return list(json.loads(entry.attrs.get(ORDER, "[]")))


@functools.lru_cache(maxsize=1 << 16)  # Each save has the same paths, and training waits while they are encoded.
def _as_json(path: Path) -> str:
    return json.dumps(path, separators=(",", ":"))


def path_of(entry: Entry) -> Path | None:
    """Returns None for a value that Python did not save."""
    if PATH not in entry.attrs:
        return None
    return tuple(tuple(step) if isinstance(step, list) else step for step in json.loads(entry.attrs[PATH]))


def below(entry: Entry, parent: str) -> Path | None:
    """Returns the steps to an entry from the place of that name, or None if the entry only has a name that starts alike."""
    path = path_of(entry)
    if path is None:
        return (entry.name.removeprefix(parent + "."),)
    return next((path[depth:] for depth in range(1, len(path)) if name_of(path[:depth]) == parent), None)


def from_dcp(name: str, planner_data: Any) -> Path:
    """Returns the path that DCP's planner has for a name.

    DCP has made strings of integer keys. Those under "state" are made integers again, since an optimiser silently ignores
    state under "0".
    """
    steps = planner_data.get(name, ()) if isinstance(planner_data, dict) else ()
    if ".".join(map(str, steps)) != name:
        return (name,)
    pairs = itertools.pairwise((None, *steps))
    return tuple(("key", int(step)) if parent == "state" and _is_integer(step) else step for parent, step in pairs)


def _is_integer(step: object) -> bool:
    return isinstance(step, str) and step.isdecimal() and str(int(step)) == step


def to_dcp(path: Path) -> tuple[str | int, ...]:
    return tuple(str(step[1]) if isinstance(step, tuple) and step[0] == "key" else key_of(step) for step in path)


ABSENT = object()


def follow(value: Any, path: Path) -> Any:
    """Returns what is at a path, or ABSENT. It adds nothing to a defaultdict."""
    for key in map(key_of, path):
        if key not in (value if isinstance(value, Mapping) else range(len(value)) if isinstance(value, list | tuple) else ()):
            return ABSENT
        value = value[key]
    return value


def assemble(leaves: Iterable[tuple[Path, Any]], like: Any) -> Any:
    """Returns the dicts, lists and tuples that have each value at its path.

    The keys that the value `like` has come first, in its order. The rest are in the order of the leaves.
    """
    children: dict[Step, list[tuple[Path, Any]]] = {}
    for path, value in leaves:
        if not path:
            return value
        children.setdefault(path[0], []).append((path[1:], value))
    items = {key_of(step): assemble(beneath, follow(like, (step,))) for step, beneath in children.items()}
    first = next(iter(children), "")
    if isinstance(first, str) or (isinstance(first, tuple) and first[0] == "key"):
        known = [key for key in like if key in items] if isinstance(like, Mapping) else []
        return {key: items[key] for key in [*known, *items]}
    # A gap is an empty dict, which DCP leaves out.
    ordered = [items.get(index, {}) for index in range(int(max(items)) + 1)]
    return ordered if isinstance(first, int) else tuple(ordered)
