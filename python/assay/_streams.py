"""The caller's CUDA stream, and the capture of it into a graph."""

import ctypes
import functools
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# CUDA and DLPack both call the default stream 1. To Assay, 0 would mean a stream of its own.
DEFAULT_STREAM = 1
_CAPTURE_MODE_RELAXED = 2


def current_stream(device_id: str) -> int | None:
    """PyTorch's stream if PyTorch is using CUDA, or else the default. None off CUDA."""
    backend, _, index = device_id.partition(":")
    if backend != "cuda":
        return None
    torch = sys.modules.get("torch")
    if torch is None or not torch.cuda.is_initialized():
        return DEFAULT_STREAM
    return int(torch.cuda.current_stream(int(index)).cuda_stream) or DEFAULT_STREAM


@functools.cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def is_capturing(stream: int | None) -> bool:
    if stream is None or stream == DEFAULT_STREAM:
        return False
    status = ctypes.c_int(0)
    _driver().cuStreamIsCapturing(ctypes.c_void_p(stream), ctypes.byref(status))
    return status.value != 0


@contextmanager
def beside_capture(stream: int | None) -> Iterator[None]:
    """Lets this thread allocate and load kernels, which a capture would take for a mistake."""
    if not is_capturing(stream):
        yield
        return
    mode = ctypes.c_int(_CAPTURE_MODE_RELAXED)
    _driver().cuThreadExchangeStreamCaptureMode(ctypes.byref(mode))
    try:
        yield
    finally:
        _driver().cuThreadExchangeStreamCaptureMode(ctypes.byref(mode))
