"""torch.ops.assay: each op as an operator of PyTorch, made from its description.

The default overload returns new tensors, and `out` writes those that it is given. The library
cannot run on fake tensors, so what it would refuse shows only when the op runs.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ._call import Op, Operand, Options, Parameter, Value
from ._device import Device
from ._errors import ArgumentError
from ._foreign import empty_beside
from ._library import TYPES, library
from ._ops import OPS
from ._results import model_of, result_shape, returned
from ._spelling import type_name
from ._tensor import storage_bytes, view

torch: Any = sys.modules["torch"]  # which the package does not depend on
is_compiling = torch.compiler.is_compiling

# ---- Schemas ----


class _Argument(NamedTuple):
    name: str
    type: str
    default: object = ...  # if it is required

    def __str__(self) -> str:
        default = f'"{self.default}"' if isinstance(self.default, str) else self.default
        return f"{self.type} {self.name}" + ("" if default is ... else f"={default}")


_OPTIONS = (
    _Argument("math", "str", "exact"),
    _Argument("invariant", "bool", False),
    _Argument("variant", "str?", None),
    _Argument("label", "str?", None),
)


def _tensor_argument(operand: Operand) -> _Argument:
    type = f"Tensor({operand.name}!)" if operand.is_output else "Tensor"
    return _Argument(operand.name, *((f"{type}?", None) if operand.is_optional else (type, ...)))


def _value_argument(parameter: Parameter) -> _Argument:
    if parameter.words:
        return _Argument(parameter.name, "str", parameter.words[0])
    type, cast = {"f": ("float", float), "q": ("SymInt", int), "?": ("bool", bool)}[parameter.code]
    return _Argument(parameter.name, type, cast(parameter.default))


def _list_arguments(op: Op, has_out: bool) -> list[_Argument]:
    operands = [each for each in op.operands if has_out or each.is_updated or not each.is_output]
    operands.sort(key=lambda each: (each.is_optional, each.is_output))
    types = [_Argument(f"{each.name}_type", "str?", None) for each in operands if each.is_packable]
    values = map(_value_argument, op.parameters)
    return [*map(_tensor_argument, operands), *values, *types, *_OPTIONS]


# ---- Calls ----


@functools.cache
def _device(place: Any) -> Device:
    return (
        Device("cpu", threads=torch.get_num_threads())
        if place.type == "cpu"
        else Device(str(place))
    )


class _Invocation:
    def __init__(self, op: Op, given: dict[str, Any]) -> None:
        self.op, self.given = op, given
        self.parameters = [given[each.name] for each in op.parameters]
        self.tensors = {
            each.name: given[each.name] for each in op.operands if given.get(each.name) is not None
        }
        self.leading: dict[str, Sequence[int]] = {}  # the axes that each of the op's stands for

    def flatten(self) -> None:
        """An input may have more axes than its operand, as ids [batch, rows] have."""
        inputs = [each for each in self.op.operands if each.name in self.tensors]
        for operand in inputs:
            tensor = self.tensors[operand.name]
            extra = tensor.dim() - len(operand.axes)
            if extra > 0 and not operand.is_output:
                self.leading.setdefault(operand.axes[0], tensor.shape[: extra + 1])
        for operand in inputs:
            tensor, wanted = self.tensors[operand.name], self.leading.get(operand.axes[0])
            own = tensor.shape[: max(tensor.dim() - len(operand.axes) + 1, 0)]
            if wanted is None or not own or operand.is_output:
                continue
            if own != wanted and own.numel() != 1:
                raise ArgumentError(
                    f"{self.op.name}: {operand.name} begins with the axes {list(own)}, "
                    f"but another input with {list(wanted)}"
                )
            self.tensors[operand.name] = tensor.flatten(0, len(own) - 1)

    def _stored_type(self, name: str) -> str | None:
        typed = self.given.get(f"{name}_type")
        return None if typed is None else type_name(typed)

    def _shape(self, name: str) -> list[int]:
        """A tensor that has a type's name beside it holds rows of that type's blocks."""
        tensor, type = self.tensors[name], self._stored_type(name)
        if type is None:
            return list(tensor.shape)
        block = library.assay_type_block(TYPES[type])
        blocks = tensor.shape[-1] * tensor.element_size() // storage_bytes(type, block)
        return [*tensor.shape[:-1], blocks * block]

    def make_results(self) -> Any:
        shapes = {name: self._shape(name) for name in self.tensors}
        floats = [
            name
            for name, tensor in self.tensors.items()
            if tensor.is_floating_point()
            and tensor.element_size() > 1
            and not self._stored_type(name)
        ]
        first, results = next(iter(self.tensors.values())), {}
        for result in (each for each in self.op.operands if each.is_result):
            shape = result_shape(self.op, result, shapes, self.parameters)
            whole = [*self.leading.get(result.axes[0], shape[:1]), *shape[1:]]
            model = model_of(self.op, result, floats)
            like, type = (self.tensors[model], None) if model else (first, result.usual_type)
            results[result.name] = empty_beside(like, whole, type)
            self.tensors[result.name] = results[result.name].view(shape)
        return returned(self.op, [results.get(each.name) for each in self.op.operands])

    def run(self) -> None:
        results = [self.tensors[each.name] for each in self.op.operands if each.is_result]
        if results and not any(each.numel() for each in results):
            return
        operands = dict(self.tensors)
        inputs = [each.name for each in self.op.operands if not each.is_output]
        for name, tensor in self.tensors.items():
            if type := self._stored_type(name):
                operands[name] = view(tensor, type, self._shape(name))
            elif name in inputs and not any(tensor.stride()):  # one value, expanded
                operands[name] = tensor.contiguous()
        options: Any = {each.name: self.given[each.name] for each in _OPTIONS}
        listed = [operands.get(each.name) for each in self.op.operands]
        place = next(iter(self.tensors.values())).device
        _device(place)._run(self.op, listed, self.parameters, options)
        for name in self.tensors.keys() - inputs:
            if self.given.get(name) is not None:
                torch.autograd.graph.increment_version(self.given[name])


@torch._disable_dynamo  # type: ignore[untyped-decorator]
def _outside_the_graph(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)


def _refuse_gradients(*_: Any) -> None:
    raise RuntimeError("Assay's ops have no gradients; call them under torch.no_grad()")


_operators = torch.library.Library("assay", "DEF")


def _register(op: Op, has_out: bool) -> None:
    arguments = _list_arguments(op, has_out)
    defaults = {each.name: each.default for each in arguments}

    def call(positional: Sequence[Any], runs: bool) -> Any:
        invocation = _Invocation(op, defaults | dict(zip(defaults, positional, strict=False)))
        results = None
        if not has_out:
            invocation.flatten()
            results = invocation.make_results()
        if runs:
            invocation.run()
        return results

    def run(*positional: Any) -> Any:
        may_be_traced = "torch._dynamo" in sys.modules  # which takes seconds to import
        return (
            _outside_the_graph(call, positional, True) if may_be_traced else call(positional, True)
        )

    name = f"{op.name}.out" if has_out else op.name
    returns = ["Tensor" for each in op.operands if each.is_result and not has_out]
    schema = f"{name}({', '.join(map(str, arguments))}) -> ({', '.join(returns)})"
    _operators.define(schema, tags=torch.Tag.pt2_compliant_tag)
    for key in "CPU", "CUDA":
        _operators.impl(name, run, key)
    torch.library.register_fake(f"assay::{name}", lambda *given: call(given, False), lib=_operators)
    if "!" not in schema:  # the others refuse a tensor that needs gradients
        torch.library.register_autograd(f"assay::{name}", _refuse_gradients, lib=_operators)


def _has_out(op: Op) -> bool:
    return any(each.is_output and not each.is_updated for each in op.operands)


for _op in OPS.values():
    _register(_op, has_out=False)
    if _has_out(_op):
        _register(_op, has_out=True)

# ---- A Device's methods, under torch.compile ----


def trace(
    run: Callable[..., Any],
    op: Op,
    operands: Sequence[Any],
    parameters: Sequence[Value],
    options: Options,
) -> Any:
    """Calls the operator. An assay.Tensor cannot be passed to one, so it breaks the graph."""
    given = {
        each.name: tensor
        for each, tensor in zip(op.operands, operands, strict=True)
        if tensor is not None
    }
    outputs = [each for each in op.operands if each.is_output and not each.is_updated]
    has_out = any(each.name in given for each in outputs)
    lacks_results = has_out and any(each.is_result and each.name not in given for each in outputs)
    if lacks_results or not all(isinstance(each, torch.Tensor) for each in given.values()):
        return _outside_the_graph(run, op, operands, parameters, options)
    values = {each.name: value for each, value in zip(op.parameters, parameters, strict=True)}
    operator = getattr(torch.ops.assay, op.name)
    if not has_out:
        return operator.default(**given, **values, **options)
    operator.out(**given, **values, **options)
    return returned(op, operands)
