"""Assay's transformer kernels and models, for NumPy and PyTorch. See docs/python.md."""

from . import _library, _pytorch_hook
from ._batch import Batch, Dispatch
from ._call import Options
from ._checking import bench, check
from ._device import Device, DeviceInfo, devices
from ._engine import Answer, Engine, EngineCounts, EngineInfo, Event, Usage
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
from ._model import Model, ModelInfo
from ._ops import OPS
from ._tensor import Tensor, TensorLike, quantize, view
from ._tokenizer import Tokenizer
from ._verdicts import Result, Results

__version__: str = _library.library.assay_version().decode()
_pytorch_hook.install()

__all__ = [
    "OPS",
    "Answer",
    "ArgumentError",
    "Batch",
    "CompileError",
    "Device",
    "DeviceError",
    "DeviceInfo",
    "Dispatch",
    "Engine",
    "EngineCounts",
    "EngineInfo",
    "Error",
    "Event",
    "FileError",
    "Model",
    "ModelInfo",
    "NoDeviceError",
    "Options",
    "OutOfMemoryError",
    "Result",
    "Results",
    "Tensor",
    "TensorLike",
    "Tokenizer",
    "UnsupportedError",
    "Usage",
    "bench",
    "check",
    "devices",
    "quantize",
    "view",
]
