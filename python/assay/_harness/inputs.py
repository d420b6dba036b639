"""A task's inputs: what they look like, moving them a little, and keeping them between guards."""

from typing import Any

import numpy

from .answers import RefusalError
from .arrays import POISON, Array, Arrays, size_of

_GUARD_BYTES = 4096


def corner(arrays: Arrays, array: Array) -> Array:
    """A few thousand of its first values, on the host."""
    part = array[(0,) * (array.ndim - 2) + (slice(64), slice(64))] if array.ndim > 1 else None
    part = array.reshape(-1)[:4096] if part is None else part
    return arrays.to_host(arrays.wide(arrays.flat(part))).reshape(len(part), -1).squeeze()


def is_measured(arrays: Arrays, array: Array) -> bool:
    """Whether it holds real numbers, and not a mask or indices in a type of floats."""
    if not arrays.is_real(array) or 0 in array.shape:
        return False
    values = corner(arrays, array)
    return bool((numpy.isfinite(values) & (values != numpy.floor(values))).any())


def has_structure(arrays: Arrays, array: Array) -> bool:
    """Whether it is symmetric, sorted, or rows of probabilities: a right kernel may count on it."""
    values = numpy.atleast_2d(corner(arrays, array))
    steps = numpy.diff(values)
    is_sorted = values.shape[1] >= 8 and ((steps >= 0).all() or (steps <= 0).all())
    is_square = array.ndim > 1 and array.shape[-1] == array.shape[-2] > 1
    first_line = arrays.wide(array[(0,) * (array.ndim - 1)][: 1 << 20]) if array.ndim else None
    sums_to_one = (
        first_line is not None and values.min() >= 0 and abs(float(first_line.sum()) - 1) < 0.01
    )
    return bool(is_sorted or sums_to_one or (is_square and numpy.allclose(values, values.T)))


def takes_patterns(arrays: Arrays, array: Array, other_corner: Array) -> bool:
    """Whether its values seem drawn one by one, as they do if another draw shares few of them.

    That leaves out constants, files and triangles. What is always negative, such as the logarithm
    of a decay, is left too.
    """
    if not is_measured(arrays, array) or has_structure(arrays, array):
        return False
    values = corner(arrays, array)
    if values.shape != other_corner.shape or values.size < 8:
        return False
    return bool((values == other_corner).mean() < 0.1 and values.max() > 0)


def scaled_at_random(arrays: Arrays, array: Array, reach: float, *, by_signs: bool) -> Array:
    """A copy with each value off by up to that share of itself, or by just that much."""
    moved = arrays.clone(array)
    values = arrays.span(moved)
    for part in arrays.chunks(len(values)):
        draws = 2 * arrays.uniform(part.stop - part.start) - 1
        before = arrays.wide(values[part])
        after = before * (1 + reach * (arrays.xp.sign(draws) if by_signs else draws))
        largest = getattr(arrays.float_type(array), "largest", 0)
        values[part] = arrays.xp.where(abs(after) <= largest / 2, after, before)
    return moved


def plant_needles(arrays: Arrays, targets: list[Array], count: int, seed: int) -> None:
    """Leaves zeros, but for the first value, the last and some others, at the same places in all.

    Those are so large that even a mean is about 1, unless their squares would overflow f16. Each
    target has smaller ones than the one before, so that no sum or difference of them cancels.
    """
    generator, size = numpy.random.default_rng(seed), size_of(targets[0])
    positions = numpy.unique([0, size - 1, *generator.integers(size, size=count - 2)])
    largest = min(getattr(arrays.float_type(each), "largest", 0) for each in targets)
    height = min(size / count, largest**0.5 / 2)
    for order, target in enumerate(targets):
        arrays.repeat(arrays.from_host(numpy.zeros((1, 1), numpy.float32)), target)
        heights = generator.uniform(1, 1.25, len(positions)) * height / (1 + 3 * order)
        arrays.put(target, positions, heights)


class Rig:
    """Copies of the inputs, each between guards, which stay at the same addresses."""

    def __init__(self, arrays: Arrays, inputs: Any) -> None:
        self._arrays = arrays
        given = arrays.arrays_in(inputs)
        self._layouts = [arrays.layout(each) for each in given]
        self._slots = [
            arrays.poisoned(len(arrays.bytes_of(each)) + 2 * _GUARD_BYTES)
            if arrays.is_here(each)
            else None
            for each in given
        ]

    def suits(self, inputs: Any) -> bool:
        return self._layouts == list(map(self._arrays.layout, self._arrays.arrays_in(inputs)))

    def load(self, inputs: Any) -> Any:
        """Gives the arguments for a call. Nothing waits for the copying, on the stream."""
        arrays, slots = self._arrays, iter(self._slots)

        def place(array: Array) -> Array:
            slot = next(slots)
            if slot is None:
                return arrays.clone(array)
            memory = slot[_GUARD_BYTES:-_GUARD_BYTES]
            memory[...] = arrays.bytes_of(array)
            return arrays.like(memory, array)

        return arrays.map_arrays(place, inputs)

    def check_guards(self, names: list[str]) -> None:
        for name, slot in zip(names, self._slots, strict=True):
            for place, guard in (
                ("before", slice(_GUARD_BYTES)),
                ("past", slice(-_GUARD_BYTES, None)),
            ):
                if slot is not None and not (slot[guard] == POISON).all():
                    end = "the start" if place == "before" else "the end"
                    raise RefusalError("out_of_bounds", f"it wrote {place} {end} of {name}")
