"""Varying what a problem leaves constant, such as a norm's weights of one and biases of zero."""

from collections import Counter
from typing import NamedTuple

import numpy

from .arrays import Array, Arrays, size_of
from .inputs import corner


def constant_in(arrays: Arrays, array: Array) -> float | None:
    """The one real number that fills it, if there is one."""
    if not arrays.is_real(array) or not size_of(array):
        return None
    values = corner(arrays, array)
    first = float(values.flat[0])
    return first if (values == first).all() and bool((array == first).all()) else None


def flipped(arrays: Arrays, array: Array, seed: int) -> Array:
    """A copy of all ones or all zeros, with an eighth of them the other. A mask stays a mask."""
    lines, length = min(size_of(array) // array.shape[-1], 61), min(array.shape[-1], 4093)
    order = numpy.random.default_rng(seed).permutation(lines * length).reshape(lines, length)
    tile = (order % 8 == 0) != bool(constant_in(arrays, array))
    copy = arrays.clone(array)
    arrays.repeat(arrays.from_host(tile.astype(numpy.float32)), copy)
    return copy


class _Parameter(NamedTuple):
    name: str
    array: Array
    constant: float


class Parameters:
    """Those of two modules that hold one number throughout.

    The modules need not name or order them alike: all of one size and number get the same values.
    """

    def __init__(self, arrays: Arrays, reference: object) -> None:
        self._arrays, self._reference = arrays, reference
        self._varied: list[_Parameter] = []
        found = self._constant_ones(reference)
        self.names = [each.name for each in found if size_of(each.array) > 1]
        self.scalars = [each.name for each in found if size_of(each.array) == 1]

    def _constant_ones(self, module: object) -> list[_Parameter]:
        return [
            _Parameter(name, array, constant)
            for name, array in self._arrays.parameters(module).items()
            if (constant := constant_in(self._arrays, array)) is not None
        ]

    def _holdings(self, module: object) -> Counter[object]:
        arrays = self._arrays
        parameters, others = arrays.parameters(module).values(), arrays.other_tensors(module)
        return Counter(
            [(size_of(each), constant_in(arrays, each)) for each in parameters]
            + [size_of(each) for each in others if arrays.float_type(each)]
        )

    def obstacle(self, function: object) -> str:
        """Why a right function might not follow a change to them; "" if it must."""
        if not self._arrays.is_module(function):
            return "the function is no module"
        if self._holdings(function) - self._holdings(self._reference):
            return "the solution keeps other tensors, which may be made from them"
        return ""

    def vary(self, function: object, seed: int) -> None:
        found = self._constant_ones(self._reference) + self._constant_ones(function)
        self._varied = [each for each in found if size_of(each.array) > 1]
        for _, array, constant in self._varied:
            generator = numpy.random.default_rng([seed, size_of(array), constant == 0])
            steps = generator.integers(-32, 33, array.shape) / 64  # of which bf16 loses nothing
            self._fill(array, constant + (constant or 1) * steps)

    def restore(self) -> None:
        varied, self._varied = self._varied, []
        for _, array, constant in varied:
            self._fill(array, numpy.full((1, 1), constant))

    def _fill(self, array: Array, values: Array) -> None:
        self._arrays.repeat(self._arrays.from_host(values.reshape(-1, values.shape[-1])), array)
