"""Reading the DLPack description of another library's tensor."""

import ctypes
import sys
from ctypes import c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p
from typing import Any, NamedTuple, Protocol

import numpy as np

from ._errors import ArgumentError

_HOST_DEVICES = (1, 3)  # kDLCPU, kDLCUDAHost
_CUDA_DEVICES = (2, 13)  # kDLCUDA, kDLCUDAManaged
_KINDS = {0: "i", 1: "u", 2: "f", 4: "bf", 5: "complex"}
_BYTE_TYPES = {6: "bool", 10: "f8_e4m3", 12: "f8_e5m2"}
_ML_DTYPES = ("bfloat16", "float8_e4m3fn", "float8_e5m2")  # which NumPy does not export
_READ_ONLY = 1
_NO_WAIT = -1  # as a stream


class SupportsDLPack(Protocol):
    def __dlpack__(self) -> Any: ...
    def __dlpack_device__(self) -> Any: ...


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_index", c_int32),
        ("rank", c_int32),
        ("kind", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", ctypes.POINTER(c_int64)),
        ("strides", ctypes.POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class _VersionedTensor(ctypes.Structure):
    _fields_ = (
        ("major", c_uint32),
        ("minor", c_uint32),
        ("context", c_void_p),
        ("deleter", c_void_p),
        ("flags", c_uint64),
        ("tensor", _Tensor),
    )


# Prototypes of our own, because those of ctypes.pythonapi are shared with every other package.
_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Borrowed(NamedTuple):
    # Never marked as consumed, so it keeps the memory alive, and releases it by itself.
    capsule: object
    address: int
    type: str  # "f32", "bf16", "i64"...
    value_bytes: int
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None  # None: row-major
    is_read_only: bool


def place_of(source: SupportsDLPack) -> str:
    """The id of the device that can address it."""
    if not hasattr(source, "__dlpack_device__"):
        raise TypeError(f"a {type(source).__name__} is not a tensor: it lacks __dlpack__")
    kind, index = source.__dlpack_device__()
    if kind in _HOST_DEVICES:
        return "cpu:0"
    if kind in _CUDA_DEVICES:
        return f"cuda:{index}"
    raise ArgumentError(f"it is on DLPack device type {int(kind)}, neither the CPU nor CUDA")


def is_torch_tensor(source: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(source, torch.Tensor)


def _export(source: Any, stream: int | None) -> object:
    if is_torch_tensor(source):
        torch = sys.modules["torch"]
        # A module's parameters always require gradients, which matters only while they are tracked.
        if source.requires_grad and not torch.is_grad_enabled():
            source = source.detach()
        # PyTorch does not know its own stream by its address, and would wait for it with an event.
        if source.is_cuda and stream == torch.cuda.current_stream(source.device).cuda_stream:
            stream = _NO_WAIT
    try:
        try:
            return source.__dlpack__(stream=stream, max_version=(1, 0), copy=False)
        except TypeError:  # from before DLPack 1.0
            return source.__dlpack__(stream=stream)
    except BufferError as cause:
        raise ArgumentError(str(cause)) from None


def borrow(source: SupportsDLPack, stream: int | None) -> Borrowed:
    """Asks for a tensor's memory, to be ready for work that is then put on `stream`."""
    if isinstance(source, np.ndarray) and source.dtype.type.__name__ in _ML_DTYPES:
        return borrow(source.view(f"u{source.itemsize}"), stream)._replace(type=source.dtype.name)
    capsule = _export(source, stream)
    name = _capsule_name(capsule)
    address = _capsule_pointer(capsule, name)
    if name == b"dltensor":
        tensor, flags = _Tensor.from_address(address), 0
    elif name == b"dltensor_versioned" and _VersionedTensor.from_address(address).major == 1:
        versioned = _VersionedTensor.from_address(address)
        tensor, flags = versioned.tensor, versioned.flags
    else:
        raise ArgumentError("its DLPack capsule is used up, or of a version after 1")
    kind = _KINDS.get(tensor.kind, f"kind{tensor.kind}_")
    type = _BYTE_TYPES.get(tensor.kind, f"{kind}{tensor.bits}")
    return Borrowed(
        capsule,
        (tensor.data or 0) + tensor.byte_offset,
        type + (f"x{tensor.lanes}" if tensor.lanes != 1 else ""),
        tensor.bits * tensor.lanes // 8,
        tuple(tensor.shape[: tensor.rank]),
        tuple(tensor.strides[: tensor.rank]) if tensor.strides else None,
        bool(flags & _READ_ONLY),
    )
