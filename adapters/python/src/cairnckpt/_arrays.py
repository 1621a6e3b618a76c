"""NumPy's names for the types of elements, and its arrays as buffers."""

from typing import Any

from numpy.typing import NDArray

from ._bridge import Buffer

Array = NDArray[Any]

DTYPES = {
    "BOOL": "bool",
    "U8": "uint8",
    "U16": "uint16",
    "U32": "uint32",
    "U64": "uint64",
    "I8": "int8",
    "I16": "int16",
    "I32": "int32",
    "I64": "int64",
    "F16": "float16",
    "F32": "float32",
    "F64": "float64",
    "C64": "complex64",
    "C128": "complex128",
}

# NumPy lacks these, and PyTorch has them.
NARROW_FLOATS = {
    "BF16": "bfloat16",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
    "F8_E8M0": "float8_e8m0fnu",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
}


def dtype_of(array: Array) -> str:
    """Returns Cairn's name for the type of an array's elements."""
    for name, dtype in DTYPES.items():
        if array.dtype == dtype:
            return name
    raise TypeError(f"it is a NumPy array of {array.dtype}, and only numbers in this machine's byte order can be saved")


def buffer_of(array: Array) -> Buffer:
    """The array must be contiguous."""
    return Buffer(array.ctypes.data, array.nbytes, array)
