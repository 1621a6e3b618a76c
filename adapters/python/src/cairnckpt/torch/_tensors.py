"""Tensors as memory that the library can address, and PyTorch's types as data."""

from collections.abc import Hashable
from typing import Any

import torch

from .._arrays import DTYPES, NARROW_FLOATS
from .._bridge import Buffer
from .._codec import Decoders

TORCH_DTYPES = {name: getattr(torch, dtype) for name, dtype in (DTYPES | NARROW_FLOATS).items()}
_NAMES = {dtype: name for name, dtype in TORCH_DTYPES.items()}


def dtype_name(dtype: torch.dtype) -> str:
    if dtype not in _NAMES:
        raise TypeError(f"Cairn has no type for {dtype}: keep a view of its bits, such as tensor.view(torch.uint8)")
    return _NAMES[dtype]


def check_plain(tensor: torch.Tensor) -> None:
    """Refuses a tensor whose elements are not simply what its memory holds."""
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise TypeError(f"it is a {type(tensor).__name__}, which wraps other tensors: put those in the state")
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized:
        raise TypeError("it is a sparse, nested or quantised tensor: put its dense parts in the state")
    if tensor.is_meta:
        raise ValueError("it is on the meta device, and has no memory: call to_empty on the model first")
    if tensor.numel() and not tensor.untyped_storage().nbytes():
        raise ValueError("its memory has been freed, as FSDP does to a gathered parameter: take it from the state dict")


class Host:
    """Gives each tensor of one call contiguous memory on the host: its own if it can, and otherwise a copy."""

    def __init__(self) -> None:
        # Tied tensors share their copy too, so the library still sees that they are tied.
        self._copies: dict[Hashable, tuple[torch.Tensor, torch.Tensor]] = {}

    def source(self, tensor: torch.Tensor, *, copy: bool = False) -> Buffer:
        """Returns memory that has the tensor's elements."""
        check_plain(tensor)
        if _is_addressable(tensor) and not copy:
            return _buffer(tensor)
        return _buffer(self._room(tensor, tensor.dtype).copy_(tensor.detach()))

    def target(self, tensor: torch.Tensor, dtype: torch.dtype) -> Buffer:
        """Returns memory for elements of the given type, which the tensor has once deliver has been called."""
        check_plain(tensor)
        if any(stride == 0 and size > 1 for stride, size in zip(tensor.stride(), tensor.shape, strict=True)) and tensor.numel():
            raise ValueError("it is expanded, so its elements share memory: call contiguous() on it")
        return _buffer(tensor if _is_addressable(tensor) and dtype == tensor.dtype else self._room(tensor, dtype))

    def deliver(self) -> None:
        for tensor, room in self._copies.values():
            tensor.detach().copy_(room)

    def _room(self, tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        view = (tensor.shape, tensor.stride(), tensor.dtype, tensor.is_conj(), tensor.is_neg())
        key = (tensor.device, tensor.data_ptr() or id(tensor), view, dtype)
        if key not in self._copies:
            # PyTorch keeps pinned memory that has been freed, so only a job's first save pays for the pinning.
            self._copies[key] = tensor, torch.empty(tensor.shape, dtype=dtype, device="cpu", pin_memory=tensor.is_cuda)
        return self._copies[key][1]


def _is_addressable(tensor: torch.Tensor) -> bool:
    return bool(tensor.is_cpu and tensor.is_contiguous() and not tensor.is_conj() and not tensor.is_neg())


def _buffer(tensor: torch.Tensor) -> Buffer:
    # The owner is another view, which keeps the memory even if the program gives the tensor new data.
    return Buffer(tensor.data_ptr(), tensor.nbytes, tensor.detach())


def encode_torch(value: Any) -> tuple[str, Any] | None:
    """Is the codec's extension. A tensor gets here only inside what is kept as one value, such as a deque."""
    if isinstance(value, torch.Size):
        return "$size", list(value)
    if isinstance(value, torch.dtype):
        return "$dtype", dtype_name(value)
    if isinstance(value, torch.device):
        return "$device", str(value)
    if isinstance(value, torch.Tensor):
        check_plain(value)
        flat = torch.empty(value.shape, dtype=value.dtype, device="cpu").copy_(value.detach()).view(-1)
        return "$tensor", [dtype_name(value.dtype), list(value.shape), flat.view(torch.uint8).numpy().tobytes()]
    return None


def _decode_tensor(content: list[Any]) -> torch.Tensor:
    dtype, shape, data = content
    if not data:
        return torch.empty(0, dtype=TORCH_DTYPES[dtype], device="cpu").view(shape)
    return torch.frombuffer(bytearray(data), dtype=TORCH_DTYPES[dtype]).view(shape)


DECODERS: Decoders = {"$size": torch.Size, "$dtype": TORCH_DTYPES.__getitem__, "$device": torch.device, "$tensor": _decode_tensor}
