"""Describing a file of torch.save, or a directory of DCP, for an import. Tensors are mapped, and not read into memory."""

import io
import math
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from .._arrays import Array
from .._values import Values
from ..errors import CairnError, CorruptError
from ._layout import Box, Layout, Layouts
from ._paths import from_dcp
from ._pickles import Record, check_archive, load_metadata, load_safely
from ._saving import Saving, describe
from ._tree import naming


def describe_path(path: Path) -> Values:
    if path.name == ".metadata" or path.suffix == ".distcp":
        raise CairnError(f"{path} is one file of a DCP checkpoint: give its directory")
    if path.suffix == ".safetensors" or (path.is_dir() and any(path.glob("*.safetensors"))):
        raise CairnError(f"{path} is in the safetensors format, which the command `cairn import` takes")
    return _Directory(path).describe() if path.is_dir() else _describe_file(path)


def _describe_file(path: Path) -> Values:
    path.open("rb").close()  # It raises the true cause if the file cannot be read.
    is_archive = zipfile.is_zipfile(path)  # Files from before PyTorch 1.6 are not, and cannot be mapped.
    if is_archive:
        check_archive(path, str(path))
    state = load_safely(path, str(path), mmap=is_archive)
    if not isinstance(state, Mapping):
        raise CairnError(f"{path} holds a {type(state).__name__}, and values need names: save it in a dict")
    return describe(state, Layouts(0))


class _Directory:
    """A DCP checkpoint. Its .distcp files are archives of torch.save end to end, one for each chunk or object."""

    def __init__(self, path: Path) -> None:
        if not (path / ".metadata").exists():
            raise CairnError(f"{path} {_why_no_metadata(path)}")
        self._path = path
        self._metadata = load_metadata(path / ".metadata")
        self._places = {(index.fqn, index.offset): place for index, place in self._metadata.storage_data.items()}
        self._files: dict[str, Array] = {}

    def describe(self) -> Values:
        saving = Saving(Layouts(0))
        for name, saved in self._metadata.state_dict_metadata.items():
            path = from_dcp(name, self._metadata.planner_data)
            with naming(name):
                if saved.chunks is None:
                    archive, what = self._archive(name, None)
                    saving.add_other(path, load_safely(_Window(archive), what), None)
                else:
                    saving.add_tensor(path, Layout(saved.size, [self._box(name, chunk) for chunk in saved.chunks]))
        return saving.values

    def _box(self, name: str, chunk: Record) -> Box:
        archive, what = self._archive(name, chunk.offsets)
        outline = load_safely(_Window(archive), what, device="meta")
        if outline.numel() != math.prod(chunk.sizes):
            raise CorruptError(f"{what} has the shape {tuple(outline.shape)}, and its metadata says {chunk.sizes}")
        if not outline.numel():
            return Box(torch.empty(chunk.sizes, dtype=outline.dtype), chunk.offsets)
        storage = outline.untyped_storage()
        elements = torch.frombuffer(archive[storage._checkpoint_offset :][: storage.nbytes()], dtype=outline.dtype)
        tensor = elements.as_strided(outline.shape, outline.stride(), outline.storage_offset())
        tensor = tensor.conj() if outline.is_conj() else tensor
        return Box(tensor._neg_view() if outline.is_neg() else tensor, chunk.offsets)

    def _archive(self, name: str, offsets: tuple[int, ...] | None) -> tuple[Array, str]:
        """Returns the checked bytes of a chunk or an object, and what to call it in an error."""
        place = self._places.get((name, offsets))
        if place is None or Path(place.relative_path).name != place.relative_path:
            raise CorruptError(f"the metadata in {self._path} names no file there for {name!r}")
        if place.transform_descriptors:
            raise CairnError(
                f"{self._path} was written through {place.transform_descriptors}: load it with DCP, and save it plainly"
            )
        file = self._path / place.relative_path
        if place.relative_path not in self._files:
            mapped = torch.from_file(str(file), shared=False, size=file.stat().st_size, dtype=torch.uint8)
            self._files[place.relative_path] = mapped.numpy()
        archive, what = self._files[place.relative_path][place.offset : place.offset + place.length], f"{name!r} in {file}"
        check_archive(_Window(archive), what)
        return archive, what


def _why_no_metadata(path: Path) -> str:
    if any(path.glob("__*.metadata")):
        return (
            "was saved without collectives, so nothing says which values its ranks share: load it with DCP, and save it with them"
        )
    if any(path.glob("*.distcp")):
        return "has no .metadata: its save did not finish, or it was copied without its hidden file"
    inside = [*path.glob("*/.metadata"), *(file for kind in ("pt", "pth", "bin", "ckpt") for file in path.glob(f"*.{kind}"))]
    example = f", such as {str(min(inside)).removesuffix('/.metadata')}" if inside else ""
    return f"is not a DCP checkpoint: give one file of torch.save, or one directory of DCP{example}"


class _Window(io.BytesIO):
    """Reads a part of a mapped file as a file, without a copy of the whole."""

    def __init__(self, data: Array) -> None:
        self._data, self._at = data, 0

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        self._at = max(0, offset + (0, self._at, len(self._data))[whence])
        return self._at

    def tell(self) -> int:
        return self._at

    def read(self, size: int | None = -1, /) -> bytes:
        data = self._data[self._at :][: None if size is None or size < 0 else size].tobytes()
        self._at += len(data)
        return data

    def readinto(self, room: Any, /) -> int:
        data = self.read(len(room))
        room[: len(data)] = data
        return len(data)
