"""Assay's transformer kernels, on NumPy arrays and PyTorch tensors. See docs/python.md."""

from . import _library
from ._batch import Batch, Dispatch
from ._call import Options
from ._device import Device, DeviceInfo, devices
from ._errors import (
    ArgumentError,
    CompileError,
    DeviceError,
    Error,
    FileError,
    NoDeviceError,
    OutOfMemoryError,
    UnsupportedError,
)
from ._ops import OPS
from ._tensor import Tensor, TensorLike, quantize, view

__version__: str = _library.library.assay_version().decode()

__all__ = [
    "OPS",
    "ArgumentError",
    "Batch",
    "CompileError",
    "Device",
    "DeviceError",
    "DeviceInfo",
    "Dispatch",
    "Error",
    "FileError",
    "NoDeviceError",
    "Options",
    "OutOfMemoryError",
    "Tensor",
    "TensorLike",
    "UnsupportedError",
    "devices",
    "quantize",
    "view",
]
