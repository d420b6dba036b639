"""The outputs that a caller leaves out, whose shapes follow from the op's description."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ._call import Op, Operand, Value
from ._errors import ArgumentError
from ._foreign import empty_beside
from ._handles import DeviceHandle
from ._spelling import word_index
from ._tensor import TensorLike, as_tensor, empty_on

Shapes = Mapping[str, Sequence[int]]  # of the operands that were given; the sizes may be symbols


def _is_set(op: Op, name: str, parameters: Sequence[Value]) -> bool:
    parameter, value = next(
        each for each in zip(op.parameters, parameters, strict=True) if each[0].name == name
    )
    return bool(word_index(value, parameter.words) if parameter.words else value)


def result_shape(op: Op, result: Operand, shapes: Shapes, parameters: Sequence[Value]) -> list[int]:
    """It has the leading axes that any operand has. The library checks that they all agree."""
    sizes: dict[str, int] = {}
    for operand in op.operands:
        shape = () if operand.holds_scales else shapes.get(operand.name, ())
        if "page_table" in shapes and "capacity" in operand.axes:  # it begins with pages and slots
            shape = shape[-2:]
        for back, (axis, size) in enumerate(zip(operand.axes[::-1], shape[::-1], strict=False)):
            is_halved = (
                back == 0 and operand.halved_by and _is_set(op, operand.halved_by, parameters)
            )
            if axis not in sizes or sizes[axis] == 1:  # which may be broadcast
                sizes[axis] = 2 * size if is_halved else size
    first = next((at for at, axis in enumerate(result.axes) if axis in sizes), len(result.axes))
    found = [sizes.get(axis, 1) for axis in result.axes[first:]]
    if result.halved_by and _is_set(op, result.halved_by, parameters):
        found[-1] //= 2
    if result.holds_scales:
        found[-1] = 1
    return found


def model_of(op: Op, result: Operand, floats: Sequence[str]) -> str | None:
    """Which of those inputs gives a result its type: one with its axes, or else the first."""
    inputs = [each for each in op.operands if each.name in floats and not each.is_output]
    inputs = [each for each in inputs if not each.holds_scales]
    inputs.sort(key=lambda each: each.axes != result.axes)
    return inputs[0].name if inputs and not result.has_one_type else None


def add_results(
    op: Op,
    operands: Sequence[TensorLike | None],
    parameters: Sequence[Value],
    stream: int | None,
    device: DeviceHandle,
) -> list[TensorLike | None]:
    """The operands, with a new array in place of each result that is None."""
    pairs = list(zip(op.operands, operands, strict=True))
    if all(given is not None for operand, given in pairs if operand.is_result):
        return list(operands)
    sources = {operand.name: given for operand, given in pairs if given is not None}
    tensors = {}
    for name, given in sources.items():
        try:
            tensors[name] = as_tensor(given, stream)
        except ArgumentError as cause:
            raise ArgumentError(f"{op.name}: {name}: {cause}") from None
    shapes = {name: tensor.shape for name, tensor in tensors.items()}
    floats = [name for name, tensor in tensors.items() if tensor.type in ("f32", "f16", "bf16")]

    def make(result: Operand) -> Any:
        shape = result_shape(op, result, shapes, parameters)
        model = model_of(op, result, floats)
        for source in [sources[model]] if model else sources.values():
            array = empty_beside(source, shape, None if model else result.usual_type)
            if array is not None:
                return array
        return empty_on(device, shape, tensors[model].type if model else result.usual_type)

    return [
        make(operand) if given is None and operand.is_result else given for operand, given in pairs
    ]


def returned(op: Op, operands: Sequence[Any]) -> Any:
    """The one result, a tuple of several, or None."""
    results = [given for each, given in zip(op.operands, operands, strict=True) if each.is_result]
    return results[0] if len(results) == 1 else tuple(results) or None
