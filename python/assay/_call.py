"""From an op's description and Python's arguments to the op's struct."""

from __future__ import annotations

import ctypes
import struct
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import Any, Literal, NamedTuple, TypedDict

from ._errors import ArgumentError
from ._foreign import Narrowed
from ._handles import Buffer, DeviceHandle
from ._library import OpStruct, checked, library
from ._spelling import word_index
from ._tensor import Tensor, TensorLike, as_tensor, storage_bytes

_MATH = ("exact", "fast")


class Operand(NamedTuple):
    name: str
    offset: int  # in the op's struct
    axes: list[str]
    setting: str  # what a case on the command line calls it
    usual_type: str
    is_output: bool = False
    is_unusual: bool = False  # left out of a case unless the case names it
    is_packable: bool = False
    is_optional: bool = False
    is_updated: bool = False  # an output of which the op replaces only a part
    has_one_type: bool = False  # of an output
    holds_scales: bool = False  # so along an axis it may have one value, or one for each 128
    halved_by: str = ""  # the parameter that, if set, halves its last axis

    @property
    def is_result(self) -> bool:
        """Whether a call returns it, and makes it if it is not given."""
        is_wanted = not self.is_optional or (self.holds_scales and not self.is_unusual)
        return self.is_output and is_wanted and not self.is_updated


class Parameter(NamedTuple):
    name: str
    offset: int
    code: str  # of the struct module
    default: float
    example: float  # its value in a case that does not give one; 0: the default
    words: list[str]  # of an enum


class Op(NamedTuple):
    name: str
    kind: int
    struct_bytes: int
    axes: dict[str, int]  # with their sizes in a case that gives none; 0: derived
    operands: list[Operand]
    parameters: list[Parameter]


class Options(TypedDict, total=False):
    """What every op takes."""

    math: Literal["exact", "fast"]
    invariant: bool  # a row gets the same bits among any number of rows, not only up to 8
    variant: str | None  # a name from `assay list OP`
    label: str | None  # names this op in error messages


Value = float | str


class Caller(ABC):
    @abstractmethod
    def _call(
        self,
        op: Op,
        operands: Sequence[TensorLike | None],
        parameters: Sequence[Value],
        options: Options,
    ) -> Any: ...


def locate(tensor: Tensor, device: DeviceHandle) -> Buffer:
    """The buffer that a tensor begins: its own, or one over the memory that it borrows."""
    if isinstance(tensor.memory, Buffer):
        return tensor.memory
    if tensor.device != device.id:
        raise ArgumentError(f"it is on {tensor.device}, not {device.id}; Device.upload copies it")
    size = storage_bytes(tensor.type, tensor.span)
    return Buffer(
        device, checked(library.assay_buffer_adopt, device.pointer, tensor.memory.address, size)
    )


def _pack_parameter(fields: bytearray, parameter: Parameter, value: Value) -> None:
    if parameter.words:
        index = word_index(value, parameter.words)
        if index is None:
            raise ArgumentError(f"{value!r} is not one of {', '.join(parameter.words)}")
        value = index
    try:
        struct.pack_into(f"={parameter.code}", fields, parameter.offset, value)
    except (struct.error, OverflowError) as cause:
        raise ArgumentError(f"{value!r} does not fit: {cause}") from None
    if parameter.default and not struct.unpack_from(parameter.code, fields, parameter.offset)[0]:
        raise ArgumentError(f"0 would mean the default of {parameter.default:g}")


class Call:
    """One use of an op. It keeps alive the memory of its operands."""

    def __init__(
        self,
        op: Op,
        operands: Sequence[TensorLike | None],
        parameters: Sequence[Value],
        options: Options,
        stream: int | None,
    ) -> None:
        self.op, self.options = op, options
        self.tensors: list[tuple[Operand, Tensor]] = []
        self.narrowed: list[Narrowed] = []
        self.fields = bytearray(op.struct_bytes)  # so far, only the parameters
        if unknown := options.keys() - Options.__optional_keys__:
            raise TypeError(f"{op.name}() has no argument '{min(unknown)}'")
        math = word_index(options.get("math", "exact"), _MATH)
        if math is None:
            raise self._refusal("math", "it must be 'exact' or 'fast'")
        self.math = math
        try:
            for operand, given in zip(op.operands, operands, strict=True):
                name = operand.name
                if given is not None:
                    self._add_operand(operand, self._take(operand, given, stream))
            for parameter, value in zip(op.parameters, parameters, strict=True):
                name = parameter.name
                _pack_parameter(self.fields, parameter, value)
        except ArgumentError as cause:
            raise self._refusal(name, cause) from None

    def _refusal(self, name: str, cause: object) -> ArgumentError:
        return ArgumentError(f"{self.op.name}: {name}: {cause}")

    def _take(self, operand: Operand, given: TensorLike, stream: int | None) -> Tensor:
        tensor = as_tensor(given, stream)
        if operand.usual_type == "i32" and not operand.is_output and Narrowed.takes(given, tensor):
            self.narrowed.append(Narrowed(given, stream))
            return self.narrowed[-1].tensor
        return tensor

    def _add_operand(self, operand: Operand, tensor: Tensor) -> None:
        memory = tensor.memory
        if operand.is_output and not isinstance(memory, Buffer) and memory.is_read_only:
            raise ArgumentError("it is read-only")
        self.tensors.append((operand, tensor))

    def key(self) -> Hashable:
        """Equal for calls that launch the same kernels on the same memory."""
        operands = tuple(
            (
                operand.offset,
                each.memory.pointer if isinstance(each.memory, Buffer) else each.memory.address,
                (each.device, each.type, each.shape, each.strides),
            )
            for operand, each in self.tensors
        )
        return self.op.kind, operands, bytes(self.fields), tuple(self.options.items())

    def add_to(self, batch: int, device: DeviceHandle) -> None:
        fields = (ctypes.c_char * len(self.fields)).from_buffer_copy(self.fields)
        header = OpStruct.from_buffer(fields)
        header.size, header.kind = len(self.fields), self.op.kind
        header.math = self.math
        header.invariant = self.options.get("invariant", False)
        variant, label = self.options.get("variant"), self.options.get("label")
        header.variant = None if variant is None else variant.encode()
        header.label = None if label is None else label.encode()
        buffers = []  # the batch takes references of its own
        for operand, tensor in self.tensors:
            try:
                described = tensor.to_struct()
                buffers.append(locate(tensor, device))
            except ArgumentError as cause:
                raise self._refusal(operand.name, cause) from None
            described.buffer = buffers[-1].pointer
            struct.pack_into(
                f"{ctypes.sizeof(described)}s", fields, operand.offset, bytes(described)
            )
        if library.assay_batch_add(batch, fields) != 0:
            checked(library.assay_batch_prepare, batch)  # which reports the batch's first error
        if device.id.startswith("metal"):
            device.pass_on_warning()
