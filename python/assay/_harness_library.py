"""libassay_harness.so, and the structs and functions of harness.h."""

import ctypes
import functools
from ctypes import POINTER, c_bool, c_char_p, c_double, c_int, c_int64, c_uint32, c_void_p
from typing import Any

from ._errors import UnsupportedError
from ._harness.answers import AnswererFunction
from ._library import DeviceOptionsStruct, ErrorStruct, find_library, load_library

CHECK, BENCH = 0, 2
FORMATS = {".json": 0, ".csv": 1, ".html": 2}

Notice = ctypes.CFUNCTYPE(None, c_char_p, c_void_p)


class OptionsStruct(ctypes.Structure):
    _fields_ = (
        ("size", c_uint32),
        ("mode", c_int),
        ("subject", c_char_p),
        ("settings", POINTER(c_char_p)),
        ("inputs", POINTER(c_char_p)),
        ("peers", POINTER(c_char_p)),
        ("device", POINTER(DeviceOptionsStruct)),
        ("callback", c_void_p),
        ("notice", Notice),
        ("user", c_void_p),
        ("seed", c_int64),
        ("seconds", c_double),
        ("timeout_seconds", c_double),
        ("all", c_bool),
        ("hot", c_bool),
        ("python", c_char_p),
        ("command", c_char_p),
        ("problem", c_char_p),
        ("exclusive", c_bool),
    )


_ERROR, _OPTIONS, _RESULTS = POINTER(ErrorStruct), POINTER(OptionsStruct), POINTER(c_void_p)

_SIGNATURES: dict[str, list[Any]] = {
    "harness_run": [c_int, _OPTIONS, _RESULTS, _ERROR],
    "harness_python_run": [c_int, _OPTIONS, AnswererFunction, _RESULTS, _ERROR],
    "harness_python_solutions": [c_int, c_char_p, Notice, c_void_p, _ERROR],
    "harness_write": [c_int, c_void_p, c_int, c_char_p, _ERROR],
    "harness_read": [c_void_p, c_char_p, _ERROR],
    "harness_free": [None, c_void_p],
}


@functools.cache
def harness_library() -> ctypes.CDLL:
    kernels = find_library()
    try:
        return load_library(kernels.with_name(f"libassay_harness{kernels.suffix}"), _SIGNATURES)
    except OSError as cause:
        raise UnsupportedError(
            f"{cause}; the harness needs Jansson, PCRE2 and utf8proc when the package is built"
        ) from None
