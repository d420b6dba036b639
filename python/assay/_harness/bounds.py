"""What is known of each result of a reference, and which of a function's results are in doubt.

src/harness/task/judge.c gives the verdict. docs/problems.md has the reasons for the bound.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy

from .arrays import Array, Arrays, FloatType

_BLOCK = 1024  # neighbouring values, which share a typical size and a measure of the own error
_BLOCKS_SENT = 64  # for each of the reasons to send one

Picker = Callable[[Array], Array]  # from an output's flat values to some of its blocks


class Blocks(NamedTuple):
    """As the fields of `expected`; a value that is a NaN is not judged."""

    got: Array
    value: Array
    typical: Array
    more: Array


class Screened(NamedTuple):
    """On the host, in the form that the judge reads."""

    positions: Array
    got: Array
    wanted: Array
    doubted: int


class Estimate:
    """One output of the reference on one set of inputs."""

    def __init__(self, arrays: Arrays, result: Array, least_typical: float) -> None:
        self._arrays, self.result, self._least_typical = arrays, result, least_typical
        self._values = arrays.flat(result)
        self.total = len(self._values)
        self._block = max(min(_BLOCK, self.total), 1)
        self._is_integer = not arrays.float_type(result)
        self._exact: Array = None
        self._moved: Array = None

    def add_float64(self, result: Array) -> None:
        self._exact = self._arrays.flat(result)

    def add_move(self, result: Array) -> None:
        """Takes the results of inputs that were moved by about a right kernel's own errors."""
        arrays, xp, now = self._arrays, self._arrays.xp, self._arrays.flat(result)
        if self._moved is None:
            self._moved = xp.zeros_like(self._values, dtype=xp.float32)
        for part in arrays.chunks(self.total):
            before, after = arrays.wide(self._values[part]), arrays.wide(now[part])
            distance = xp.where(before == after, 0, abs(after - before))
            distance = xp.nan_to_num(distance, nan=math.inf, posinf=math.inf)
            self._moved[part] = xp.maximum(arrays.wide(self._moved[part]), distance)

    def _typical(self, value: Array) -> Array:
        """A mask or a peak would swamp a mean, and the zeros of a ReLU a plain median."""
        xp = self._arrays.xp
        sizes = abs(value[:, :: self._block // 33 | 1])
        median = self._arrays.row_medians(
            xp.where(xp.isfinite(sizes) & (sizes > 0), sizes, math.nan)
        )
        return 1.5 * xp.nan_to_num(median) + self._least_typical

    def _measure(self, got: Array, pick: Picker, share: float) -> Blocks:
        arrays, xp = self._arrays, self._arrays.xp
        found, given = pick(got), pick(self._values)
        own_value = value = arrays.wide(given)
        more = xp.zeros_like(value)
        if self._moved is not None:
            more = 1.25 * arrays.wide(pick(self._moved))
        if self._is_integer:  # a near tie may go either way, and float64 has only 53 bits
            is_open = more > 0
            if self._exact is not None:
                is_open |= arrays.wide(pick(self._exact)) != value
            is_lost = (found != given) & (arrays.wide(found) == value)
            found = xp.where(is_lost, value * (1 + 2**-52), arrays.wide(found))
            return Blocks(found, xp.where(is_open, math.nan, value), 0 * more[:, :1], 0 * value)
        if self._exact is not None:
            exact = arrays.wide(pick(self._exact))
            overflowed = ~xp.isfinite(own_value) & (own_value != exact)
            value = xp.where(overflowed, math.nan, xp.where(xp.isfinite(exact), exact, own_value))
        typical = self._typical(value)
        if self._exact is not None:
            size = xp.nan_to_num(abs(value), posinf=0) + typical
            own = xp.nan_to_num(abs(own_value - value), posinf=0)
            ratio = xp.sqrt((xp.where(size > 0, own / size, 0) ** 2).mean(axis=1, keepdims=True))
            allowed = xp.maximum(16 * ratio * size, 2 * own)
            more = more + xp.clip(xp.nan_to_num(allowed) - share * size, 0, None)
        return Blocks(arrays.wide(found), xp.where(xp.isinf(more), math.nan, value), typical, more)

    def _rank(self, got: Array, share: float, stored: FloatType) -> tuple[Array, Array, int]:
        """For each whole block, how near it is to failing, and how surely zeros would."""
        arrays, xp, block = self._arrays, self._arrays.xp, self._block
        doubts, sizes, doubted = [], [], 0
        for part in arrays.chunks(self.total // block * block):
            each = self._measure(got, lambda flat: flat[part].reshape(-1, block), share)  # noqa: B023
            size = xp.nan_to_num(abs(each.value), posinf=0)
            bound = (share + stored.roundoff) * size + share * each.typical + each.more
            bound += stored.underflow + 1e-300
            is_same = (each.got == each.value) | xp.isnan(each.value)
            doubt = xp.nan_to_num(xp.where(is_same, 0, abs(each.got - each.value) / bound), nan=2)
            doubted = doubted + (doubt > 1).sum()
            doubts.append(xp.amax(doubt, axis=1))
            sizes.append(xp.amax(xp.nan_to_num(size / bound), axis=1))
        return *(arrays.to_host(xp.concatenate(each)) for each in (doubts, sizes)), int(doubted)  # type: ignore[return-value]

    def _choose(self, got: Array, share: float, stored: FloatType, asks_zeros: bool) -> Any:
        arrays, count = self._arrays, -(-self.total // self._block)
        if count <= 4 * _BLOCKS_SENT:
            return numpy.arange(count), 0
        spread = numpy.linspace(0, count - 1, _BLOCKS_SENT).astype(numpy.int64)
        if (
            not asks_zeros
            and got.dtype == self._values.dtype
            and arrays.same_values(got, self._values)
        ):
            return spread, 0
        doubts, sizes, doubted = self._rank(got, share, stored)
        best = [numpy.argpartition(each, -_BLOCKS_SENT)[-_BLOCKS_SENT:] for each in (doubts, sizes)]
        return numpy.unique(numpy.concatenate([spread, *best])), doubted

    def screen(self, got: Array, share: float, asks_zeros: bool) -> Screened:
        """Every value is looked at where it lies, and the blocks that could decide are fetched."""
        arrays, stored = self._arrays, self._arrays.float_type(got) or FloatType(0, 0, 0)
        share, got = 0 if self._is_integer else share, arrays.flat(got)
        if self.total == 0:
            return Screened(numpy.zeros(0, numpy.int64), numpy.zeros(0), numpy.zeros((0, 4)), 0)
        blocks, doubted = self._choose(got, share, stored, asks_zeros)
        positions = blocks[:, None] * self._block + numpy.arange(self._block)
        is_real = positions < self.total
        # The last block is filled out with the values before it.
        indices = arrays.from_host(numpy.where(is_real, positions, positions - self._block))
        measured = self._measure(got, lambda flat: arrays.take(flat, indices), share)
        found, value, typical, more = (arrays.to_host(each) for each in measured)
        spread = numpy.where(numpy.isnan(value), math.nan, 0)  # which means "by convention"
        wanted = numpy.stack(numpy.broadcast_arrays(value, typical, spread, more), axis=-1)
        return Screened(positions[is_real], found[is_real], wanted[is_real], doubted)
