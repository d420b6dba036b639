"""Owners of the library's devices and buffers. The library lets them be freed in any order."""

import ctypes
import threading
import warnings
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ._library import checked, library
from ._streams import DEFAULT_STREAM, current_stream


def free_with(owner: object, free: Any, pointer: int) -> None:
    # Not at exit, when a driver may have shut down already, or another thread be in a call.
    weakref.finalize(owner, free, pointer).atexit = False


class DeviceHandle:
    def __init__(self, pointer: int) -> None:
        self.pointer = pointer
        free_with(self, library.assay_device_close, pointer)
        self.id: str = library.assay_device_describe(pointer).contents.id.decode()
        self.chosen = threading.local()  # `stream`, inside Device.use_stream
        self.captured: set[object] = set()  # batches that a caller's graph may still launch
        self._lock = threading.RLock()
        self._warned = b""

    def pass_on_warning(self) -> None:
        """The library adds to its warning when it finds that a kernel is not to be used."""
        warning: bytes = library.assay_device_describe(self.pointer).contents.warning
        news, self._warned = warning[len(self._warned) :], warning
        if news:
            warnings.warn(news.lstrip(b". ").decode(errors="replace"), stacklevel=3)

    def stream(self) -> int | None:
        """Where this thread's work goes now. None off CUDA."""
        chosen: int | None = getattr(self.chosen, "stream", None)
        return current_stream(self.id) if chosen is None else chosen or DEFAULT_STREAM

    @contextmanager
    def on_stream(self, stream: int | None) -> Iterator[None]:
        """The library has one stream for a device, so threads take turns to set it."""
        if not self.id.startswith("cuda"):
            yield
            return
        with self._lock:
            checked(library.assay_device_adopt_stream, self.pointer, stream)
            yield


class Buffer:
    def __init__(self, device: DeviceHandle, pointer: int) -> None:
        self.device, self.pointer = device, pointer
        free_with(self, library.assay_buffer_free, pointer)

    def write(self, address: int, size: int) -> None:
        with self.device.on_stream(self.device.stream()):
            checked(library.assay_buffer_write, self.pointer, 0, address, size)

    def read(self, size: int) -> bytes:
        data = ctypes.create_string_buffer(size)
        with self.device.on_stream(self.device.stream()):
            checked(library.assay_buffer_read, self.pointer, 0, data, size)
        return data.raw
