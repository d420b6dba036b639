"""Batches: ops that are recorded once and submitted many times."""

from __future__ import annotations

import ctypes
import itertools
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

from ._call import Call, Op, Options, Value
from ._errors import ArgumentError
from ._foreign import Narrowed
from ._handles import DeviceHandle
from ._library import DispatchInfoStruct, checked, library
from ._ops import Ops
from ._results import add_results, returned
from ._streams import beside_capture, is_capturing
from ._tensor import TensorLike


class Dispatch(NamedTuple):
    """One kernel launch of a batch."""

    op: str
    variant: str
    kernel: str
    groups: int
    threads: int


def _free(pointer: int, calls: list[Call]) -> None:
    library.assay_batch_free(pointer)  # which waits, so only now may the tensors go
    calls.clear()


class Batch(Ops):
    """Made by `Device.batch`. It keeps its tensors alive, and is for one thread at a time.

    Once the library has refused one of its ops, it refuses everything.
    """

    def __init__(self, device: DeviceHandle) -> None:
        self._device = device
        self._pointer: int = library.assay_batch_new(device.pointer)
        self._calls: list[Call] = []
        self._narrowed: list[Narrowed] = []
        weakref.finalize(self, _free, self._pointer, self._calls).atexit = False

    def _call(
        self,
        op: Op,
        operands: Sequence[TensorLike | None],
        parameters: Sequence[Value],
        options: Options,
    ) -> Any:
        stream = self._device.stream()
        operands = add_results(op, operands, parameters, stream, self._device)
        call = Call(op, operands, parameters, options, stream)
        self._add(call)
        self._calls.append(call)
        self._narrowed += call.narrowed
        return returned(op, operands)

    def _add(self, call: Call) -> None:
        if self in self._device.captured:
            raise ArgumentError("a batch cannot change once it is part of a CUDA graph")
        # What the library writes while recording goes on its own stream, which is never captured.
        with beside_capture(self._device.stream()), self._device.on_stream(None):
            call.add_to(self._pointer, self._device)

    def prepare(self) -> None:
        """Compiles the kernels now. Otherwise the first submit does."""
        with beside_capture(self._device.stream()):
            checked(library.assay_batch_prepare, self._pointer)

    def submit(self) -> None:
        """Starts the ops on the current stream. On the CPU it returns when they are done."""
        stream = self._device.stream()
        for each in self._narrowed:
            each.refresh(stream)
        if is_capturing(stream):
            self.prepare()
            self._device.captured.add(self)
        with self._device.on_stream(stream):
            checked(library.assay_batch_submit, self._pointer)

    def wait(self) -> None:
        """Waits for the latest submit, and raises a kernel's fault."""
        checked(library.assay_batch_wait, self._pointer)

    def read_clamped(self) -> bool:
        """Waits, and tells whether an id or position was out of range since the last such call."""
        clamped = ctypes.c_bool()
        with self._device.on_stream(self._device.stream()):
            checked(library.assay_batch_read_clamped, self._pointer, clamped)
        return clamped.value

    def dispatches(self) -> list[Dispatch]:
        """The kernels that a submit launches, with the variants that were chosen."""
        self.prepare()
        found = []
        info = DispatchInfoStruct(ctypes.sizeof(DispatchInfoStruct))
        for index in itertools.count():
            try:
                checked(library.assay_batch_describe_dispatch, self._pointer, index, info)
            except ArgumentError:  # past the last
                break
            names = info.op.decode(), info.variant.decode(), info.kernel.decode()
            found.append(Dispatch(*names, info.groups, info.threads))
        return found
