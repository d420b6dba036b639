"""What the harness does to arrays, for NumPy. torch_arrays.py has the same for PyTorch.

Other modules use these methods, operators, and what both libraries spell alike in `xp`.
"""

import ctypes
import math
import random
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy

from .trees import leaves, map_leaves

Array = Any

POISON = 0xFF  # a NaN in every type of float


class FloatType(NamedTuple):
    roundoff: float
    underflow: float
    largest: float


class Setting(NamedTuple):
    """Something global that a function may change, and that changes what others compute."""

    get: Callable[[], Any]
    put: Callable[[Any], object]


class Ops(NamedTuple):
    """What was seen of those that a reference calls."""

    assertion: str = ""  # why it is not safe to call on just any floats
    has_products: bool = False  # of matrices, as a tensor core makes them


def host_bytes(address: int, count: int) -> Array:
    return numpy.ctypeslib.as_array((ctypes.c_uint8 * count).from_address(address))


def size_of(array: Array) -> int:
    return math.prod(array.shape)


class Arrays:
    xp: Any = numpy
    noun = "NumPy array"
    chunk = 1 << 20  # values that are worked on at once
    types: Any = {  # noqa: RUF012
        **{"f64": "float64", "f32": "float32", "f16": "float16", "bool": "bool"},
        **{"i64": "int64", "i32": "int32", "i8": "int8", "u32": "uint32", "u8": "uint8"},
    }

    # ---- Kinds ----

    def is_array(self, value: object) -> bool:
        return isinstance(value, numpy.ndarray)

    def is_plain(self, value: object) -> bool:
        """A subclass, or anything else that only acts like an array, could put its work off."""
        return type(value) is numpy.ndarray or isinstance(value, numpy.generic)

    def is_here(self, array: Array) -> bool:
        return True

    def float_type(self, array: Array) -> FloatType | None:
        if array.dtype.kind not in "fc":
            return None
        facts = numpy.finfo(array.dtype)
        return FloatType(float(facts.eps) / 2, float(facts.smallest_subnormal), float(facts.max))

    def is_real(self, array: Array) -> bool:
        """Whether it has floats of 16 bits or more, to which a pattern or a rounding applies."""
        return bool(array.dtype.kind == "f")

    def shares_memory(self, first: Array, second: Array) -> bool:
        return bool(numpy.may_share_memory(first, second))

    # ---- Memory ----

    def adopt(self, address: int, count: int) -> Array:
        return host_bytes(address, count)

    def poisoned(self, count: int) -> Array:
        return numpy.full(count, POISON, numpy.uint8)

    def typed(self, memory: Array, type_name: str, shape: list[int]) -> Array:
        """Bytes as an array. Blocks, and types that the library lacks, stay rows of bytes."""
        if type_name not in self.types:
            return memory if type_name == "wq8" else memory.reshape(*shape[:-1], -1)
        return memory.view(getattr(self.xp, self.types[type_name])).reshape(shape)

    def dense(self, array: Array) -> Array:
        """The array, or a copy of it, in a form that `span` takes."""
        return array if array.flags.forc else array.copy()

    def span(self, array: Array) -> Array:
        """A view of all the values from its first in memory to its last."""
        return array.ravel("K")

    def layout(self, array: Array) -> object:
        return array.dtype, array.shape, array.strides

    def like(self, memory: Array, array: Array) -> Array:
        return numpy.ndarray(array.shape, array.dtype, memory, strides=array.strides)

    def bytes_of(self, array: Array) -> Array:
        return self.span(array).view(self.xp.uint8)

    def clone(self, array: Array) -> Array:
        """With the same layout."""
        return array.copy("K")

    def packed_copy(self, value: Any) -> Array:
        """Of an array or a number, here and in row-major order."""
        return numpy.array(value, order="C")

    def flat(self, array: Array) -> Array:
        """Its values in row-major order, with a complex one as two."""
        values = numpy.ascontiguousarray(array).reshape(-1)
        return values.view(values.real.dtype)

    def take(self, values: Array, indices: Array) -> Array:
        return values[indices]

    def wide(self, array: Array) -> Array:
        return array.astype(numpy.float64)

    def to_host(self, array: Array) -> Array:
        return array

    def from_host(self, array: Array) -> Array:
        return array

    def same_bits(self, first: Array, second: Array) -> bool:
        """Of two runs of bytes."""
        step = 16 * self.chunk
        return len(first) == len(second) and all(
            bool((first[at : at + step] == second[at : at + step]).all())
            for at in range(0, len(first), step)
        )

    def same_values(self, first: Array, second: Array) -> bool:
        """Bit for bit, whatever their layouts."""
        return self.same_bits(self.bytes_of(self.flat(first)), self.bytes_of(self.flat(second)))

    def chunks(self, count: int) -> Iterator[slice]:
        return (slice(at, min(at + self.chunk, count)) for at in range(0, count, self.chunk))

    # ---- Values ----

    def seed(self, seed: int) -> None:
        random.seed(seed)
        numpy.random.seed(seed)  # noqa: NPY002, since users' generators draw from that one

    def random_state(self) -> list[Any]:
        state = numpy.random.get_state()  # noqa: NPY002
        return [random.getstate(), (state[0], state[1].tolist(), *state[2:])]  # type: ignore[index]

    def restore_random_state(self, state: list[Any]) -> None:
        random.setstate(state[0])
        numpy.random.set_state(state[1])  # noqa: NPY002

    def uniform(self, count: int) -> Array:
        return numpy.random.random(count)  # noqa: NPY002

    def all_finite(self, arrays: list[Array]) -> bool:
        runs = [self.flat(each) for each in arrays if self.float_type(each)]
        parts = (run[part] for run in runs for part in self.chunks(len(run)))
        return all(bool(self.xp.isfinite(self.at_least_16_bits(each)).all()) for each in parts)

    def at_least_16_bits(self, values: Array) -> Array:
        """PyTorch does little with its 8-bit floats but convert them."""
        return self.wide(values) if values.itemsize == 1 and self.float_type(values) else values

    def repeat(self, tile: Array, target: Array) -> None:
        length = target.shape[-1]
        lines = size_of(target) // length
        times = -(-lines // tile.shape[0]), -(-length // tile.shape[1])
        target[...] = self.xp.tile(tile, times)[:lines, :length].reshape(target.shape)

    def put(self, target: Array, positions: Array, values: Array) -> None:
        """At row-major positions. Those and the values are on the host."""
        target[numpy.unravel_index(positions, target.shape)] = values

    def row_medians(self, values: Array) -> Array:
        """As a column, leaving out NaNs; a NaN for a row that has nothing else."""
        middle = numpy.maximum((~numpy.isnan(values)).sum(1, keepdims=True) - 1, 0) // 2
        return numpy.take_along_axis(numpy.sort(values, 1), middle, 1)

    # ---- Running ----

    def make_current(self) -> None:
        """Makes its device the one that "cuda" means."""

    def synchronize(self) -> None:
        pass

    def settings(self) -> list[Setting]:
        return []

    def namespaces(self) -> list[Any]:
        """The modules and classes that references and clocks are made of."""
        return [numpy, numpy.linalg]

    def call_in_float64(self, function: Callable[..., Any], arguments: Any) -> tuple[Any, Any]:
        """Gives its results, and the arguments as it left them."""
        widened = map_leaves(self._widened, arguments)
        return function(*widened), widened

    def _widened(self, value: Any) -> Any:
        if not self.is_array(value):
            return value
        return self.wide(value) if self.is_real(value) else self.clone(value)

    def watch_ops(self, call: Callable[[], Any]) -> tuple[Any, Ops]:
        return call(), Ops()

    def count_flops(self, call: Callable[[], Any]) -> tuple[Any, int]:
        return call(), 0

    # ---- Modules ----

    def is_module(self, function: object) -> bool:
        return False

    def parameters(self, function: Any) -> dict[str, Array]:
        return {}

    def other_tensors(self, module: Any) -> list[Array]:
        """Its buffers, and what its attributes hold that it has not registered as parameters."""
        return []

    # ---- Trees ----

    def arrays_in(self, tree: Any) -> list[Array]:
        return [leaf for leaf in leaves(tree) if self.is_array(leaf)]

    def map_arrays(self, change: Callable[[Array], Any], tree: Any) -> Any:
        return map_leaves(lambda leaf: change(leaf) if self.is_array(leaf) else leaf, tree)
