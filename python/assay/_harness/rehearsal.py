"""What the harness learns from a reference before any of the user's code has seen the case."""

from collections.abc import Callable
from typing import Any

import numpy

from .answers import RefusalError
from .arrays import Array, Arrays, size_of
from .case import Case, Function
from .constants import Parameters, constant_in
from .inputs import corner, takes_patterns
from .trees import leaves

# Of a sum. The fewest also stand for those that no shape shows, and for a library's fast exp.
_FEWEST_TERMS, _MOST_TERMS_OF_A_KEPT_AXIS, _MOST_TERMS = 1 << 10, 1 << 14, 1 << 20

# A result of so few values hides a part of an input of so many in its rounding errors.
_MOST_TOTALS, _FEWEST_SUMMED = 16, 1 << 10


class Rehearsal:
    """Inputs are numbered as `arrays_in` gives them."""

    def __init__(
        self, arrays: Arrays, case: Case, reference: Function, draw: Callable[[int], Any], seed: int
    ) -> None:
        self._arrays, self._reference = arrays, reference
        self._changed: list[int] = []
        self.updates: list[int] = []  # which count as results
        self._homes: list[int] = []  # where the results are, if a function returns nothing
        self._flops = 0
        other = [self._corner(each) for each in arrays.arrays_in(draw(seed + 1))]
        inputs = draw(seed)
        given = arrays.arrays_in(inputs)
        outputs = self._watch(inputs, case.judges_updates, seed)
        if not outputs:
            raise RefusalError("reference", "the reference returns nothing, and changes no input")
        self._seed, self._sample = seed, [self._corner(each) for each in outputs]
        self._drawn: dict[int, Array] = {}
        if not self.repeats(inputs):
            raise RefusalError("reference", "the reference gives other results at each call")
        if case.buffer_count is None:
            buffers = self._find_buffers(inputs, outputs, seed)
        else:
            buffers = list(range(len(given) - case.buffer_count, len(given)))
        counted_twice = sum(given[index].nbytes for index in self.updates if index in self._homes)
        self._homes = self._homes or buffers
        self.writable = {*self._changed, *buffers}
        read = {index: each for index, each in enumerate(given) if index not in buffers}
        self._drawn = {index: self._corner(each) for index, each in read.items()}
        self.patterned = [
            index for index, each in read.items() if takes_patterns(arrays, each, other[index])
        ]
        self.summed = self._find_summed(given, outputs)
        self._sort_constants(read, other)
        self.parameters = Parameters(arrays, reference)
        self.is_finite = arrays.all_finite(outputs)
        self.output_bytes = [int(each.nbytes) for each in outputs]
        self._facts = {
            "outputs": len(outputs),
            "terms": _count_terms(list(read.values()), outputs),
            "roundoff": self._roundoff([*read.values(), *outputs]),
            "bytes": sum(len(arrays.bytes_of(each)) for each in read.values())
            + sum(self.output_bytes)
            - counted_twice
            + sum(each.nbytes for each in arrays.parameters(reference).values()),
            "varies": any(
                not numpy.array_equal(each, other[index], equal_nan=True)
                for index, each in self._drawn.items()
            ),
            "inputs": [
                self._describe(index, given[index])
                for index in self.patterned
                if not self.ops.assertion
            ],
            "has_products": self.ops.has_products,
            "has_totals": bool(self.summed) and not self.ops.assertion,
            "has_constants": bool(self.flippable or self.parameters.names)
            and not self.ops.assertion,
        }

    def _find_summed(self, given: list[Array], outputs: list[Array]) -> list[int]:
        """The largest inputs, if they are reduced to a few values."""
        most = max((size_of(given[index]) for index in self.patterned), default=0)
        if most < _FEWEST_SUMMED or min(map(size_of, outputs)) > _MOST_TOTALS:
            return []
        return [index for index in self.patterned if size_of(given[index]) == most]

    def _sort_constants(self, read: dict[int, Array], other: list[Array]) -> None:
        """A kernel may count on the zeros that it adds to, or on a scale that never changes."""
        self.flippable: list[int] = []
        self.fixed: list[int] = []
        for index, each in read.items():
            constant = constant_in(self._arrays, each)
            if constant is not None and numpy.array_equal(self._drawn[index], other[index]):
                is_safe = constant in (0, 1) and size_of(each) > 1 and index not in self._changed
                (self.flippable if is_safe else self.fixed).append(index)

    def facts(self) -> dict[str, Any]:
        return self._facts | {"flops": self._flops}

    def _corner(self, array: Array) -> Array:
        return corner(self._arrays, array) if size_of(array) else numpy.zeros(0)

    def _describe(self, index: int, array: Array) -> list[Any]:
        is_f16 = str(array.dtype).removeprefix("torch.") == "float16"
        return [index, size_of(array) // array.shape[-1], array.shape[-1], is_f16]

    def _roundoff(self, tensors: list[Array]) -> float:
        """Of the narrowest floats that a kernel could compute in."""
        types = filter(None, map(self._arrays.float_type, tensors))
        return min(max((each.roundoff for each in types), default=2**-24), 2**-8)

    # ---- Results ----

    def with_updates(self, results: Any, arguments: Any) -> tuple[Any, list[Array]]:
        """What a call returned, and the inputs that it was to update."""
        given = self._arrays.arrays_in(arguments)
        if results is None and self._homes:
            results = [given[index] for index in self._homes]
            results = results[0] if len(results) == 1 else results
        return results, [given[index] for index in self.updates]

    def outputs(self, results: Any, updates: list[Array]) -> list[Array]:
        arrays = self._arrays
        found = [each for each in leaves(results) if each is not None] + updates
        is_ready = [arrays.is_array(each) and arrays.is_here(each) for each in found]
        return [
            each if ready else arrays.packed_copy(each)
            for each, ready in zip(found, is_ready, strict=True)
        ]

    def run(self, inputs: Any) -> tuple[Any, list[Array]]:
        """Calls the reference, and leaves the inputs as they are."""
        arrays = self._arrays
        changed = {id(arrays.arrays_in(inputs)[index]) for index in self._changed}
        arguments = arrays.map_arrays(lambda x: arrays.clone(x) if id(x) in changed else x, inputs)
        results, updates = self.with_updates(self._reference(*arguments), arguments)
        return results, self.outputs(results, updates)

    def repeats(self, inputs: Any) -> bool:
        """Whether it gives about what it first did. True unless these are the same inputs."""
        given = self._arrays.arrays_in(inputs)
        for index, before in self._drawn.items():
            if not numpy.array_equal(self._corner(given[index]), before, equal_nan=True):
                return True
        self._arrays.seed(self._seed)
        now = [self._corner(each) for each in self.run(inputs)[1]]
        return len(now) == len(self._sample) and all(map(_are_alike, now, self._sample))

    def count_flops(self, inputs: Any) -> None:
        _, self._flops = self._arrays.count_flops(lambda: self._reference(*inputs))

    # ---- What the reference does to its inputs ----

    def _watch(self, inputs: Any, judges_updates: bool, seed: int) -> list[Array]:
        arrays = self._arrays
        arguments = arrays.map_arrays(arrays.clone, inputs)
        arrays.seed(seed)
        state = arrays.random_state()
        results, self.ops = arrays.watch_ops(lambda: self._reference(*arguments))
        self.is_random = arrays.random_state() != state
        before, after = arrays.arrays_in(inputs), arrays.arrays_in(arguments)
        self._homes = [
            index
            for result in arrays.arrays_in(results)
            for index, each in enumerate(after)
            if arrays.shares_memory(result, each)
        ]
        altered = [
            index
            for index, pair in enumerate(zip(before, after, strict=True))
            if not arrays.same_bits(*map(arrays.bytes_of, pair))
        ]
        # What it returns of its inputs may have been written with the very bytes that it held.
        self._changed = sorted({*altered, *self._homes})
        if judges_updates:
            self.updates = altered
        return self.outputs(results, [after[index] for index in self.updates])

    def _find_buffers(self, inputs: Any, outputs: list[Array], seed: int) -> list[int]:
        """The inputs of a result's size whose contents the reference never reads."""
        arrays, found = self._arrays, []
        for index, candidate in enumerate(arrays.arrays_in(inputs)):
            is_only_updated = index in self.updates and index not in self._homes
            if size_of(candidate) not in map(size_of, outputs) or is_only_updated:
                continue
            other = arrays.clone(candidate)
            arrays.span(other)[...] = 0 if bool((arrays.span(other)[:1] == 1).all()) else 1
            arrays.seed(seed)
            _, now = self.run(arrays.map_arrays(lambda x: other if x is candidate else x, inputs))  # noqa: B023
            if all(map(arrays.same_values, now, outputs)):
                found.append(index)
        return found


def _are_alike(first: Array, second: Array) -> bool:
    """As two runs of a sum by atomics are."""
    if first.shape != second.shape:
        return False
    typical = numpy.nan_to_num(abs(second), posinf=0).sum() / max(second.size, 1)
    is_close = numpy.isclose(first, second, 2**-5, 2**-5 * typical, equal_nan=True)
    return bool(is_close.sum() >= 0.9 * first.size)


def _count_terms(inputs: list[Array], outputs: list[Array]) -> int:
    """About how long the longest sum is. An axis that no output has must have been summed over."""
    kept = {size for each in outputs for size in each.shape}
    lengths = [
        min(size, _MOST_TERMS_OF_A_KEPT_AXIS) if size in kept else size
        for each in inputs
        for size in each.shape
    ]
    ratio = max(map(size_of, inputs), default=0) // max(min(map(size_of, outputs)), 1)
    return min(max(_FEWEST_TERMS, ratio, *lengths), _MOST_TERMS)
