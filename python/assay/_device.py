"""Devices, their memory, and ops that run at once."""

from __future__ import annotations

import ctypes
import os
import threading
import weakref
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

from . import _pytorch_hook
from ._batch import Batch
from ._call import Call, Op, Options, Value, locate
from ._errors import ArgumentError, UnsupportedError
from ._foreign import Narrowed
from ._handles import Buffer, DeviceHandle
from ._library import (
    DeviceInfoStruct,
    DeviceOptionsStruct,
    DeviceVisitor,
    TensorStruct,
    checked,
    decode,
    library,
)
from ._ops import Ops
from ._results import add_results, returned
from ._spelling import TypeLike, type_name
from ._streams import is_capturing
from ._tensor import (
    HOST,
    Tensor,
    TensorLike,
    allocate,
    as_tensor,
    empty_on,
    row_major,
    storage_bytes,
)

_MOST_REMEMBERED_CALLS = 1024


class DeviceInfo(NamedTuple):
    backend: str
    id: str
    name: str
    details: str
    unavailable: str  # empty if the device can be opened; otherwise why not
    warning: str
    is_gpu: bool
    compute_units: int
    memory_bytes: int
    cache_bytes: int
    is_emulated: bool


def _read_info(struct: DeviceInfoStruct) -> DeviceInfo:
    values = (getattr(struct, name) for name in DeviceInfo._fields)
    return DeviceInfo._make(decode(each) if isinstance(each, bytes) else each for each in values)


def devices() -> list[DeviceInfo]:
    """Every device, best first, and an entry for each back end that found none."""
    found: list[DeviceInfo] = []
    visit = DeviceVisitor(lambda info, _: found.append(_read_info(info.contents)))
    library.assay_device_list(visit, None)
    return found


class Device(Ops):
    """Opens "cuda:1", "webgpu", "cpu", or by default the best there is."""

    def __init__(
        self,
        id: str | None = None,
        *,
        threads: int = 0,
        dependent_launch: bool = True,
        cache_directory: str | os.PathLike[str] | None = None,
        tuning_directory: str | os.PathLike[str] | None = None,
    ) -> None:
        options = DeviceOptionsStruct(
            size=ctypes.sizeof(DeviceOptionsStruct),
            threads=threads,
            id=None if id is None else str(id).encode(),
            cache_directory=None if cache_directory is None else os.fsencode(cache_directory),
            no_dependent_launch=not dependent_launch,
            tuning_directory=None if tuning_directory is None else os.fsencode(tuning_directory),
        )
        self._handle = DeviceHandle(checked(library.assay_device_open, options))
        self.info = _read_info(library.assay_device_describe(self._handle.pointer).contents)
        self._remembered: dict[Hashable, tuple[Batch, list[Any]]] = {}
        self._remembered_lock = threading.Lock()
        self._handle.pass_on_warning()

    def __repr__(self) -> str:
        return f"<assay.Device {self.info.id}: {self.info.name}>"

    def batch(self) -> Batch:
        return Batch(self._handle)

    @contextmanager
    def use_stream(self, stream: int) -> Iterator[None]:
        """Sends this thread's work to a CUstream, in place of PyTorch's current stream."""
        if self.info.backend != "cuda":
            raise UnsupportedError(f"{self.info.id} has no streams")
        before = getattr(self._handle.chosen, "stream", None)
        self._handle.chosen.stream = stream
        try:
            yield
        finally:
            self._handle.chosen.stream = before

    def empty(self, shape: Sequence[int], type: TypeLike = "f32") -> Tensor:
        """A row-major tensor in this device's memory, with undefined values."""
        return empty_on(self._handle, shape, type_name(type))

    def upload(self, source: TensorLike) -> Tensor:
        """Copies a tensor from the host to this device's memory, with its type and strides.

        Other integers and bool become i32, which is what the ops take.
        """
        tensor = as_tensor(source, None)
        if Narrowed.takes(source, tensor):
            tensor = Narrowed(source, None).tensor
        memory = allocate(self._handle, tensor.type, tensor.span)
        memory.write(tensor.host_address(), storage_bytes(tensor.type, tensor.span))
        return replace(tensor, device=self.info.id, memory=memory)

    def pack(self, weights: TensorLike) -> Tensor:
        """Copies weights [n, k], from the host or this device, to the layout it reads fastest."""
        stream = self._handle.stream()
        tensor = as_tensor(weights, stream)
        plain, packed = tensor.to_struct(), TensorStruct()
        if tensor.device == HOST and not isinstance(tensor.memory, Buffer):
            plain.host = tensor.host_address()
        else:
            source = locate(tensor, self._handle)
            plain.buffer = source.pointer
        with self._handle.on_stream(stream):
            checked(library.assay_pack, self._handle.pointer, plain, packed)
        memory = Buffer(self._handle, packed.buffer)
        strides = row_major(tensor.shape) if packed.packing else tensor.strides
        return Tensor(self.info.id, tensor.type, tensor.shape, strides, memory, packed.packing)

    def _call(
        self,
        op: Op,
        operands: Sequence[TensorLike | None],
        parameters: Sequence[Value],
        options: Options,
    ) -> Any:
        pytorch = _pytorch_hook.loaded
        if pytorch is not None and pytorch.is_compiling():
            return pytorch.trace(self._run, op, operands, parameters, options)
        return self._run(op, operands, parameters, options)

    def _run(
        self,
        op: Op,
        operands: Sequence[TensorLike | None],
        parameters: Sequence[Value],
        options: Options,
    ) -> Any:
        stream = self._handle.stream()
        operands = add_results(op, operands, parameters, stream, self._handle)
        call = Call(op, operands, parameters, options, stream)
        if stream is not None:
            with self._remembered_lock:
                self._recall(call, stream).submit()
            return returned(op, operands)
        batch = self.batch()
        batch._add(call)
        batch.submit()
        if batch.read_clamped():
            raise ArgumentError(f"{op.name} met a value that was out of range, and clamped it")
        return returned(op, operands)

    def _recall(self, call: Call, stream: int) -> Batch:
        """A batch of just this call. Freeing one waits for it, and making one is slow.

        It holds the addresses of borrowed tensors but not the tensors, and is launched only for a
        caller who has just shown tensors at those addresses. It does hold Assay's own buffers, so
        it goes when any of them does.
        """
        if is_capturing(stream):  # a graph may be replayed on any stream, so it shares no scratch
            batch = self.batch()
            batch._add(call)
            return batch
        remembered, key = self._remembered, (call.key(), stream)
        entry = remembered.pop(key, None)
        if entry is None:
            buffers = (each.memory for _, each in call.tensors if isinstance(each.memory, Buffer))
            watches = [weakref.ref(each, lambda _: remembered.pop(key, None)) for each in buffers]
            entry = self.batch(), watches
            entry[0]._add(call)
        if len(remembered) >= _MOST_REMEMBERED_CALLS:
            remembered.pop(next(iter(remembered)), None)  # the one unused for longest
        remembered[key] = entry
        return entry[0]
