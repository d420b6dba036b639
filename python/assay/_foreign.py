"""What takes NumPy's or PyTorch's own functions: making their arrays, and converting integers."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ._dlpack import is_torch_tensor
from ._streams import current_stream
from ._tensor import HOST, Tensor, TensorLike, as_tensor

_I32 = np.iinfo(np.int32)
_PLAIN_TYPES = {"f32": "float32", "i32": "int32", "f8_e4m3": "float8_e4m3fn"}


def empty_beside(model: object, shape: Sequence[int], type: str | None) -> Any:
    """An array of the library and device of `model`, and of its type if `type` is None.

    None if that library is neither NumPy nor PyTorch, or lacks the type.
    """
    if isinstance(model, np.ndarray):
        if type == "f8_e4m3" and "ml_dtypes" not in sys.modules:
            return None
        return np.empty(shape, _PLAIN_TYPES[type] if type else model.dtype)
    if is_torch_tensor(model):
        tensor: Any = model
        dtype = getattr(sys.modules["torch"], _PLAIN_TYPES[type]) if type else tensor.dtype
        return tensor.new_empty(shape, dtype=dtype)
    return None


@contextmanager
def _on_stream(tensor: Any, stream: int | None) -> Iterator[None]:
    if not tensor.is_cuda or stream in (None, current_stream(f"cuda:{tensor.device.index}")):
        yield
        return
    cuda = sys.modules["torch"].cuda
    with cuda.stream(cuda.ExternalStream(stream, tensor.device)):
        yield


class Narrowed:
    """An i32 copy of ids, positions or a mask. A value that does not fit stays out of range."""

    @staticmethod
    def takes(source: TensorLike, tensor: Tensor) -> bool:
        is_readable = is_torch_tensor(source) or (source is not tensor and tensor.device == HOST)
        return is_readable and tensor.type in ("i64", "bool", "u8", "i8")

    def __init__(self, source: Any, stream: int | None) -> None:
        self._source = source if is_torch_tensor(source) else np.from_dlpack(source)
        if isinstance(self._source, np.ndarray):
            self._copy = empty_beside(self._source, self._source.shape, "i32")
            self.refresh(stream)
            self.tensor = as_tensor(self._copy, None)
            return
        with _on_stream(source, stream):
            self._copy = empty_beside(source, source.shape, "i32")
            self.refresh(stream)
            self.tensor = as_tensor(self._copy, stream)

    def refresh(self, stream: int | None) -> None:
        source = self._source
        is_wide = source.itemsize > self._copy.itemsize
        if isinstance(source, np.ndarray):
            self._copy[...] = source.clip(_I32.min, _I32.max) if is_wide else source
            return
        with _on_stream(source, stream):
            self._copy.copy_(source.clamp(_I32.min, _I32.max) if is_wide else source)
