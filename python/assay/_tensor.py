"""Tensors: views of another library's memory, or of Assay's own."""

from __future__ import annotations

import ctypes
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._dlpack import Borrowed, SupportsDLPack, borrow, is_torch_tensor, place_of
from ._errors import ArgumentError
from ._handles import Buffer, DeviceHandle
from ._library import MAX_RANK, TYPES, TensorStruct, checked, library
from ._spelling import TypeLike, type_name
from ._streams import current_stream

HOST = "cpu:0"
_EXACT_TYPES = {"i32": "i4", "i64": "i8", "i8": "i1", "u8": "u1", "bool": "?", "f64": "f8"}
_MOST_VALUES = 1 << 48


def storage_bytes(type: str, count: int) -> int:
    size: int = library.assay_type_bytes(TYPES[type], count)
    if size == 0:
        block = library.assay_type_block(TYPES[type])
        raise ArgumentError(f"{count} values are not whole {type} blocks of {block}")
    return size


def checked_shape(sizes: Sequence[int]) -> tuple[int, ...]:
    shape = tuple(map(operator.index, sizes)) or (1,)
    if len(shape) > MAX_RANK or min(shape) < 1 or math.prod(shape) > _MOST_VALUES:
        raise ArgumentError(f"the shape is {shape}, but must have 1 to 2^48 values, on 1 to 4 axes")
    return shape


def row_major(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


@dataclass(frozen=True, eq=False)
class Tensor:
    """Made by `view`, `quantize`, and a device's `empty`, `upload` and `pack`."""

    device: str
    type: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in values
    memory: Borrowed | Buffer = field(repr=False)
    packing: int = 0

    @property
    def span(self) -> int:
        """How many values lie from the first to the last, gaps included."""
        return 1 + sum((n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True))

    def transpose(self) -> Tensor:
        """The same memory with the last two axes swapped. Quantization blocks stay in place."""
        if self.packing or len(self.shape) < 2:
            raise ArgumentError("only a tensor of two axes or more, not packed, can be transposed")
        shape, strides = ((*each[:-2], each[-1], each[-2]) for each in (self.shape, self.strides))
        return replace(self, shape=shape, strides=strides)

    def tobytes(self) -> bytes:
        """A copy of the memory that it spans, as it is stored."""
        if self.packing:
            raise ArgumentError("a packed tensor cannot be read; the op `embedding` decodes it")
        size = storage_bytes(self.type, self.span)
        if isinstance(self.memory, Buffer):
            return self.memory.read(size)
        return bytes((ctypes.c_char * size).from_address(self.host_address()))

    def numpy(self) -> NDArray[Any]:
        """A copy of the values, as float32 unless that would change them. It waits for them."""
        data = self.tobytes()
        values: NDArray[Any]
        if self.type in _EXACT_TYPES:
            values = np.frombuffer(data, _EXACT_TYPES[self.type])
        else:
            values = np.empty(self.span, np.float32)
            checked(library.assay_dequantize, TYPES[self.type], data, self.span, values.ctypes.data)
        strides = [stride * values.itemsize for stride in self.strides]
        return np.lib.stride_tricks.as_strided(values, self.shape, strides).copy()

    def write(self, values: ArrayLike) -> None:
        """Replaces the values of a row-major tensor in Assay's memory, converting them."""
        if not isinstance(self.memory, Buffer) or self.packing or not self.is_row_major():
            raise ArgumentError("only a row-major tensor from `empty` or `upload` can be written")
        source = quantize(np.broadcast_to(_as_array(values), self.shape), self.type)
        self.memory.write(source.host_address(), storage_bytes(self.type, self.span))

    def is_row_major(self) -> bool:
        axes = zip(self.shape, self.strides, row_major(self.shape), strict=True)
        return all(size == 1 or stride == usual for size, stride, usual in axes)

    def host_address(self) -> int:
        if isinstance(self.memory, Buffer) or self.device != HOST:
            raise ArgumentError(f"it must be in the host's memory, but is on {self.device}")
        return self.memory.address

    def to_struct(self) -> TensorStruct:
        """All but where the memory is."""
        struct = TensorStruct(type=TYPES[self.type], packing=self.packing)
        struct.shape[: len(self.shape)] = self.shape
        if not self.is_row_major():
            if not any(self.strides):  # which the library would read as row-major
                raise ArgumentError("all of its strides are 0; make it contiguous")
            struct.strides[: len(self.shape)] = self.strides
        return struct


TensorLike = Tensor | SupportsDLPack


def allocate(device: DeviceHandle, type: str, span: int) -> Buffer:
    size = storage_bytes(type, span)
    return Buffer(device, checked(library.assay_buffer_new, device.pointer, size))


def empty_on(device: DeviceHandle, shape: Sequence[int], type: str) -> Tensor:
    sizes = checked_shape(shape)
    return Tensor(
        device.id, type, sizes, row_major(sizes), allocate(device, type, math.prod(sizes))
    )


def _from_borrowed(place: str, memory: Borrowed, type: str) -> Tensor:
    shape = checked_shape(memory.shape)
    given = zip(shape, memory.strides or row_major(shape), strict=True)
    strides = tuple(stride if size > 1 else 1 for size, stride in given)
    if min(strides) < 0:
        raise ArgumentError(f"its strides are {strides}, and none may be negative")
    return Tensor(place, type, shape, strides, memory)


def as_tensor(source: TensorLike, stream: int | None) -> Tensor:
    if isinstance(source, Tensor):
        return source
    place = place_of(source)
    memory = borrow(source, None if place == HOST else stream or current_stream(place))
    return _from_borrowed(place, memory, type_name(memory.type))


def view(source: SupportsDLPack, type: TypeLike, shape: Sequence[int]) -> Tensor:
    """Sees the bytes of a contiguous array as another type, such as "q4_0" or "bf16". No copy."""
    type = type_name(type)
    place = place_of(source)
    memory = borrow(source, current_stream(place))
    if not _from_borrowed(place, memory, type).is_row_major():
        raise ArgumentError("only a contiguous array can be viewed as another type")
    sizes = checked_shape(shape)
    needed = storage_bytes(type, math.prod(sizes))
    present = math.prod(memory.shape) * memory.value_bytes
    if needed != present:
        raise ArgumentError(f"{sizes} of {type} takes {needed} bytes, but the array has {present}")
    return Tensor(place, type, sizes, row_major(sizes), memory)


def _as_array(values: Any) -> NDArray[Any]:
    if is_torch_tensor(values) and values.is_floating_point() and values.itemsize < 4:
        values = values.float()  # NumPy has no bf16
    return np.asarray(values)


def quantize(values: ArrayLike, type: TypeLike) -> Tensor:
    """Converts values to any storage type, on the host. Blocks run along the last axis."""
    type = type_name(type)
    given = _as_array(values)
    if type in _EXACT_TYPES:
        exact = given.astype(_EXACT_TYPES[type], order="C")
        if not np.array_equal(exact, given, equal_nan=type == "f64"):
            raise ArgumentError(f"a value does not fit {type}")
        return as_tensor(exact, None)
    floats = np.ascontiguousarray(given, np.float32)
    shape = checked_shape(floats.shape)
    storage_bytes(type, shape[-1])  # a block may not run on into the next row
    data = np.zeros(storage_bytes(type, floats.size), np.uint8)
    checked(library.assay_quantize, TYPES[type], floats.ctypes.data, floats.size, data.ctypes.data)
    return view(data, type, shape)
