"""libassay.so, and the structs and functions of assay.h."""

import ctypes
import os
import sys
from ctypes import c_bool, c_char, c_char_p, c_int, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any

from ._errors import BY_STATUS, Error

MAX_RANK = 4
_FILE_NAME = "libassay.dylib" if sys.platform == "darwin" else "libassay.so"


class ErrorStruct(ctypes.Structure):
    _fields_ = (("status", c_int), ("message", c_char * 1020))


class DeviceInfoStruct(ctypes.Structure):
    _fields_ = (
        ("backend", c_char * 16),
        ("id", c_char * 32),
        ("name", c_char * 128),
        ("details", c_char * 128),
        ("unavailable", c_char * 512),
        ("warning", c_char * 640),
        ("is_gpu", c_bool),
        ("compute_units", c_int),
        ("memory_bytes", c_uint64),
        ("cache_bytes", c_uint64),
        ("is_emulated", c_bool),
        ("is_cpu", c_bool),
        ("memory_is_unknown", c_bool),
        ("multiplies_f8", c_bool),
        ("multiplies_bf16", c_bool),
    )


class DeviceOptionsStruct(ctypes.Structure):
    _fields_ = (
        ("size", c_uint32),
        ("threads", c_int),
        ("id", c_char_p),
        ("cache_directory", c_char_p),
        ("no_dependent_launch", c_bool),
        ("default_limits", c_bool),
        ("tuning_directory", c_char_p),
    )


class TensorStruct(ctypes.Structure):
    _fields_ = (
        ("buffer", c_void_p),
        ("host", c_void_p),
        ("offset", c_size_t),
        ("type", c_int),
        ("packing", c_uint32),
        ("shape", c_int64 * MAX_RANK),
        ("strides", c_int64 * MAX_RANK),
    )


class OpStruct(ctypes.Structure):
    _fields_ = (
        ("size", c_uint32),
        ("kind", c_int),
        ("math", c_int),
        ("invariant", c_bool),
        ("variant", c_char_p),
        ("label", c_char_p),
    )


class DispatchInfoStruct(ctypes.Structure):
    _fields_ = (
        ("size", c_uint32),
        ("op", c_char_p),
        ("variant", c_char_p),
        ("kernel", c_char_p),
        ("groups", c_int64),
        ("threads", c_int),
        ("max_threads", c_int),
        ("subgroup_width", c_int),
        ("registers", c_int),
        ("static_shared_bytes", c_int),
        ("dynamic_shared_bytes", c_int),
    )


DeviceVisitor = ctypes.CFUNCTYPE(None, ctypes.POINTER(DeviceInfoStruct), c_void_p)

_ERROR = ctypes.POINTER(ErrorStruct)

# Each function's result, then its parameters.
_SIGNATURES: dict[str, list[Any]] = {
    "version": [c_char_p],
    "type_name": [c_char_p, c_int],
    "type_bytes": [c_size_t, c_int, c_size_t],
    "type_block": [c_int, c_int],
    "quantize": [c_int, c_int, c_void_p, c_size_t, c_void_p, _ERROR],
    "dequantize": [c_int, c_int, c_void_p, c_size_t, c_void_p, _ERROR],
    "device_list": [None, DeviceVisitor, c_void_p],
    "device_open": [c_void_p, ctypes.POINTER(DeviceOptionsStruct), _ERROR],
    "device_close": [None, c_void_p],
    "device_describe": [ctypes.POINTER(DeviceInfoStruct), c_void_p],
    "device_adopt_stream": [c_int, c_void_p, c_void_p, _ERROR],
    "buffer_new": [c_void_p, c_void_p, c_size_t, _ERROR],
    "buffer_adopt": [c_void_p, c_void_p, c_void_p, c_size_t, _ERROR],
    "buffer_free": [None, c_void_p],
    "buffer_write": [c_int, c_void_p, c_size_t, c_void_p, c_size_t, _ERROR],
    "buffer_read": [c_int, c_void_p, c_size_t, c_void_p, c_size_t, _ERROR],
    "pack": [c_int, c_void_p, ctypes.POINTER(TensorStruct), ctypes.POINTER(TensorStruct), _ERROR],
    "batch_new": [c_void_p, c_void_p],
    "batch_free": [None, c_void_p],
    "batch_add": [c_int, c_void_p, c_void_p],
    "batch_prepare": [c_int, c_void_p, _ERROR],
    "batch_submit": [c_int, c_void_p, _ERROR],
    "batch_wait": [c_int, c_void_p, _ERROR],
    "batch_read_clamped": [c_int, c_void_p, ctypes.POINTER(c_bool), _ERROR],
    "batch_describe_dispatch": [c_int, c_void_p, c_int, ctypes.POINTER(DispatchInfoStruct), _ERROR],
}


def find_library() -> Path:
    if chosen := os.environ.get("ASSAY_LIBRARY"):
        return Path(chosen)
    package = Path(__file__).resolve().parent
    installed = package / _FILE_NAME
    return installed if installed.exists() else package.parent.parent / "build" / _FILE_NAME


def load_library(path: Path, signatures: dict[str, list[Any]]) -> ctypes.CDLL:
    loaded = ctypes.CDLL(str(path))
    for name, (result, *parameters) in signatures.items():
        function = getattr(loaded, f"assay_{name}")
        function.restype, function.argtypes = result, parameters
    return loaded


def _load() -> ctypes.CDLL:
    try:
        return load_library(find_library(), _SIGNATURES)
    except (OSError, AttributeError) as cause:
        raise ImportError(
            f"{cause}; run `pip install .` or `make`, or set ASSAY_LIBRARY to {_FILE_NAME}"
        ) from None


library = _load()


def decode(text: bytes) -> str:
    """The library cuts long texts by bytes, perhaps inside a character."""
    return text.decode(errors="replace")


def checked(function: Any, *arguments: Any) -> int:
    """Calls a function that ends with an assay_error, and raises that if the call fails."""
    error = ErrorStruct()
    result: int | None = function(*arguments, error)
    if result is None or (function.restype is c_int and result != 0):
        raise BY_STATUS.get(error.status, Error)(decode(error.message))
    return result


def _list_types() -> dict[str, int]:
    numbers: dict[str, int] = {}
    while name := library.assay_type_name(len(numbers)):
        numbers[name.decode()] = len(numbers)
    return numbers


TYPES = _list_types()
