"""Reading PyTorch's files without running what their pickles name."""

import io
import pickle
import re
import zipfile
from pathlib import Path
from typing import IO, Any, Self

import numpy as np
import torch

from .._arrays import DTYPES, Array
from ..errors import CairnError, CorruptError, UnsafeError


class _Namespace(dict[str, Any]):
    """Stands in for argparse.Namespace, in which many trainers save their settings."""

    def __setstate__(self, members: dict[str, Any]) -> None:
        self.update(members)


class _DType:
    """Stands in for numpy.dtype, and allows only numbers. An array of objects would hold pointers of the file's choosing."""

    def __init__(self, code: str, *_: object) -> None:
        self.dtype = np.dtype(code)
        if self.dtype.name not in DTYPES.values():
            raise UnsafeError(f"it holds a NumPy array of {self.dtype}, and only those of numbers can be imported")

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])

    def elements(self, data: bytes) -> Array:
        return np.frombuffer(data, self.dtype).astype(self.dtype.newbyteorder("="))


class _Array:
    """Stands in for numpy.ndarray, and for the function that makes an empty one."""

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, dtype, by_columns, data = state
        self.array = _DType.elements(dtype, data).reshape(shape, order="F" if by_columns else "C")


def _scalar(dtype: _DType, data: bytes) -> Any:
    return _DType.elements(dtype, data)[0]


def _stand_ins() -> list[Any]:
    """Returns what a pickle may use beyond PyTorch's own list."""
    stand_ins: list[Any] = [(_Namespace, "argparse.Namespace"), (_DType, "numpy.dtype"), (_Array, "numpy.ndarray")]
    for module in ("numpy.core.multiarray", "numpy._core.multiarray"):
        stand_ins += [(_Array, module + "._reconstruct"), (_scalar, module + ".scalar")]
    return stand_ins


def _with_arrays(value: Any) -> Any:
    if isinstance(value, _Array):
        return value.array
    if isinstance(value, dict):
        return {key: _with_arrays(item) for key, item in value.items()}
    return type(value)(map(_with_arrays, value)) if type(value) in (list, tuple) else value


def load_safely(source: Path | IO[bytes], what: str, *, device: str = "cpu", mmap: bool = False) -> Any:
    try:
        with torch.serialization.safe_globals(_stand_ins()):
            return _with_arrays(torch.load(source, map_location=device, weights_only=True, mmap=mmap))
    except UnsafeError as error:
        raise UnsafeError(f"{what}: {error}") from None
    except Exception as error:
        if named := re.search(r"GLOBAL (\S+)", str(error)):
            raise UnsafeError(
                f"{what} holds a {named[1]}, and loading that could run any code. If you trust it, load it yourself with "
                "weights_only=False, and save its state dicts to a new file"
            ) from error
        if mmap and "Unsupported operand" in str(error):
            raise UnsafeError(
                f"{what} has a pickle_protocol that PyTorch cannot load safely: save it again with the default"
            ) from error
        if "TorchScript" in str(error):
            raise UnsafeError(f"{what} is a TorchScript program: save its state_dict() to a new file") from error
        raise CorruptError(f"{what} is cut short or damaged, or is not from torch.save") from error


def check_archive(file: Path | IO[bytes], what: str) -> None:
    """Checks the CRCs of what torch.save has written, which torch.load does not. They are 0 if they were turned off."""
    try:
        with zipfile.ZipFile(file) as archive:
            for member in archive.infolist():
                with archive.open(member) as data:
                    while member.CRC and data.read(1 << 20):
                        pass
    except (zipfile.BadZipFile, EOFError, ValueError) as error:
        raise CorruptError(f"{what} is cut short or damaged: {error}") from error


class Record:
    """Stands in for each class of DCP's metadata. It has their attributes, and none of their code."""

    def __new__(cls, *_: Any) -> Self:
        return super().__new__(cls)

    def __setstate__(self, state: Any) -> None:
        self.__dict__.update(state if isinstance(state, dict) else {})

    def __getattr__(self, name: str) -> Any:
        return None


class _MetadataUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        """Imports nothing, so whatever the pickle names, it gets no code to call."""
        if (module, name) == ("torch", "Size"):
            return tuple
        if (module, name) in (("collections", "OrderedDict"), ("builtins", "dict")):
            return dict
        return type(name, (Record,), {})


def load_metadata(path: Path) -> Record:
    try:
        metadata = _MetadataUnpickler(io.BytesIO(path.read_bytes())).load()
    except OSError:
        raise
    except Exception as error:
        raise CorruptError(f"{path} is cut short or damaged: {error}") from error
    if not (
        isinstance(metadata, Record)
        and isinstance(metadata.state_dict_metadata, dict)
        and isinstance(metadata.storage_data, dict)
    ):
        raise CairnError(f"{path} is not the metadata of a DCP checkpoint")
    return metadata
