"""A function and its reference on one case at a time, step by step as src/harness/task asks."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import numpy

from .answers import RefusalError, blaming
from .arrays import Array, Arrays, FloatType, host_bytes, size_of
from .bounds import Estimate, Screened
from .case import Case, Function, Problem
from .conduct import Conduct
from .constants import flipped
from .inputs import Rig, corner, is_measured, plant_needles, scaled_at_random
from .rehearsal import Rehearsal
from .trees import leaves


def _listed(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


class Task:
    _case: Case
    _reference: Function
    _rehearsal: Rehearsal

    def __init__(self, problem: Problem, arrays: Arrays, on_gpu: bool, is_fast: bool) -> None:
        self._problem, self._arrays, self._is_fast = problem, arrays, is_fast
        self.conduct = Conduct(arrays, on_gpu)
        self.conduct.namespaces.watch(problem.namespaces)
        self._notes: list[str] = []
        self._lost_device = False
        self._undo = ExitStack()  # what a round has done to the modules
        self._forget_case()

    def finish(self) -> None:
        """Undoes all that the check changed, for a process that goes on."""
        self.conduct.finish()
        self._undo.close()

    def _forget_case(self) -> None:
        self._function: Function | None = None
        self._rig: Rig | None = None
        self._usual_sizes: dict[int, float] = {}  # of each output, on the problem's own inputs
        self._samples: dict[int, Array] = {}  # of each output of the last call
        self._earlier: dict[int, Array] = {}  # and of the call before
        self._forget_round()

    def _forget_round(self) -> None:
        self._undo.close()
        self._inputs: Any = None
        self._seed = 0
        self._is_pattern = False
        self._results: Any = None  # the function's, as it gave them
        self._got: list[Array] = []
        self._expected: Any = None
        self._estimates: list[Estimate] = []
        self._screened: Screened | None = None
        self._staged: list[Any] = []

    def news(self) -> dict[str, Any]:
        notes, self._notes = self._notes, []
        has_run = bool(self.conduct.interpreter and self.conduct.interpreter.has_run)
        return {"notes": notes, "lost_device": self._lost_device, "interpreted": has_run}

    @contextmanager
    def _as_reference(self) -> Iterator[None]:
        self.conduct.become(function=False)
        try:
            with blaming("reference", "the reference: "), numpy.errstate(all="ignore"):
                yield
                self._arrays.synchronize()
        except RefusalError:
            self._lost_device = True  # unless it still answers
            with suppress(RuntimeError):
                self._arrays.synchronize()
                self._lost_device = False
            raise

    @contextmanager
    def _if_possible(self, what: str) -> Iterator[None]:
        """A step that the verdict can do without, though it must then say so."""
        try:
            with self._as_reference():
                yield
        except RefusalError as failure:
            if self._lost_device:
                raise
            why = "it did not fit in memory" if failure.kind == "memory" else str(failure)[:160]
            self._notes.append(f"{what}, since {why}")

    # ---- A case ----

    def select(self, index: int) -> dict[str, Any]:
        self._forget_case()
        self._case = self._problem.cases[index]
        labels = [
            [name, str(value), type(value) in (int, float)]
            for name, value in self._case.labels.items()
        ]
        facts = {"problem": self._problem.name, "benchmark": self._problem.benchmark}
        return facts | {
            "count": len(self._problem.cases),
            "labels": labels,
            "is_fast": self._is_fast,
        }

    def _draw(self, seed: int) -> Any:
        self._arrays.seed(seed)
        return self._arrays.map_arrays(self._arrays.dense, tuple(self._case.draw(seed)))

    def rehearse(self, seed: int, counts_flops: bool) -> dict[str, Any]:
        """Learns what it can from the reference alone, on inputs that the function never gets."""
        self._weights_seed = seed
        with self._as_reference():
            self._arrays.seed(seed)
            self._reference = self._case.make_reference(seed)
            self._rehearsal = Rehearsal(self._arrays, self._case, self._reference, self._draw, seed)
        rehearsal = self._rehearsal
        has_more = rehearsal.patterned or rehearsal.flippable or rehearsal.parameters.names
        if rehearsal.ops.assertion and has_more:
            why = f"{rehearsal.ops.assertion}, and a value out of range would stop a GPU"
            self._notes.append(f"not tried on patterns, since the reference {why}")
        if counts_flops and self._case.is_timed:
            with self._if_possible("operations were not counted"):
                self._rehearsal.count_flops(self._draw(seed))
        return self._rehearsal.facts() | {"is_timed": self._case.is_timed}

    def _load(self) -> Function:
        self.conduct.become(function=True)
        if not self._function:
            self._arrays.seed(self._weights_seed)
            self._function = self._case.make_function(self._weights_seed)
            self.conduct.become(function=True)  # now that it may have imported Triton
        return self._function

    # ---- A round ----

    def draw(self, seed: int) -> None:
        self._forget_round()
        with self._as_reference():
            first = None if self._rig else self._case.draw_first
            self._inputs, self._seed = first() if first else self._draw(seed), seed

    def fill(self, index: int, address: int, lines: int, length: int) -> dict[str, Any]:
        tile = host_bytes(address, 4 * lines * length).view(numpy.float32).reshape(lines, length)
        self._is_pattern = True
        with self._as_reference():
            target = self._arrays.arrays_in(self._inputs)[index]
            self._arrays.repeat(self._arrays.from_host(tile), target)
        return {"name": self._input_names()[index]}

    def plant_needles(self, count: int, seed: int) -> None:
        self._is_pattern = True
        with self._as_reference():
            given = self._arrays.arrays_in(self._inputs)
            targets = [given[index] for index in self._rehearsal.summed]
            plant_needles(self._arrays, targets, count, seed)

    def _note_constants(self, names: list[str], why: str) -> None:
        if names:
            self._notes.append(f"{_listed(names)} kept one value throughout{why}")

    def note_fixed_constants(self) -> None:
        inputs, rehearsal = self._input_names(), self._rehearsal
        names = [inputs[index] for index in rehearsal.fixed] + rehearsal.parameters.scalars
        self._note_constants(names, ", so no other was checked")

    def vary_constants(self, seed: int) -> dict[str, Any]:
        """Gives the names of those that now vary, until the next round."""
        arrays, rehearsal = self._arrays, self._rehearsal
        self._is_pattern = True
        names = [self._input_names()[index] for index in rehearsal.flippable]
        with self._as_reference():
            given = arrays.arrays_in(self._inputs)
            new = {id(given[i]): flipped(arrays, given[i], seed + i) for i in rehearsal.flippable}
            self._inputs = arrays.map_arrays(lambda each: new.get(id(each), each), self._inputs)
            parameters = rehearsal.parameters
            if parameters.names and (obstacle := parameters.obstacle(self._function)):
                self._note_constants(parameters.names, f", since {obstacle}")
            elif parameters.names:
                self._undo.callback(parameters.restore)
                parameters.vary(self._function, seed)
                names += parameters.names
        return {"names": _listed(names)}

    def prepare(self) -> None:
        self._load()
        if not (self._rig and self._rig.suits(self._inputs)):
            self._rig = None  # first, to free its memory
            self._rig = Rig(self._arrays, self._inputs)
        # These are the blocks that it is likely to be given when it allocates its results.
        poisoned = [self._arrays.poisoned(size) for size in self._rehearsal.output_bytes]
        del poisoned
        self._arrays.seed(self._seed)

    def _input_names(self) -> list[str]:
        names: list[str] = []
        with suppress(TypeError, ValueError):
            parameters = inspect.signature(getattr(self._reference, "forward", self._reference))
            names = [n for n, p in parameters.parameters.items() if p.kind < p.VAR_POSITIONAL]
        names, found = [*self._case.input_names] or names, []
        for position, argument in enumerate(self._inputs):
            name = names[position] if position < len(names) else f"argument {position}"
            for index, leaf in enumerate(leaves(argument)):
                if self._arrays.is_array(leaf):
                    found.append(name if leaf is argument else f"{name}[{index}]")
        return found

    def _check_inputs(self, arguments: Any) -> None:
        arrays = self._arrays
        pairs = zip(arrays.arrays_in(arguments), arrays.arrays_in(self._inputs), strict=True)
        for index, (now, before) in enumerate(pairs):
            is_kept = index in self._rehearsal.writable or arrays.same_bits(
                arrays.bytes_of(now), arrays.bytes_of(before)
            )
            if not is_kept:
                name = self._input_names()[index]
                raise RefusalError(
                    "input_changed", f"it changed {name}, and the reference does not"
                )

    def _keep(self, copies: Any) -> None:
        self._results, updates = copies
        self._earlier = dict(self._samples)
        self._got = self._rehearsal.outputs(self._results, updates)

    def _watched_call(self, arguments: Any) -> None:
        function = self._function
        assert function

        def call() -> Any:
            return self._rehearsal.with_updates(function(*arguments), arguments)

        self.conduct.call(call, self._keep)

    def call_function(self) -> None:
        assert self._rig
        arguments = self._rig.load(self._inputs)
        with numpy.errstate(all="ignore"):
            self._watched_call(arguments)
        self._rig.check_guards(self._input_names())
        self._check_inputs(arguments)

    def _run_reference(self, inputs: Any) -> tuple[Any, list[Array]]:
        self._arrays.seed(self._seed)
        return self._rehearsal.run(inputs)

    def call_reference(self) -> None:
        arrays = self._arrays
        with self._as_reference():
            self._expected, outputs = self._run_reference(self._inputs)
            if self._is_pattern and self._rehearsal.is_finite and not arrays.all_finite(outputs):
                raise RefusalError("reference", "the inputs are outside its domain")
            # A kernel's 1 + x errs by a rounding of 1, however small a pattern makes x.
            least = self._usual_sizes if self._is_pattern else {}
            self._estimates = [
                Estimate(arrays, each, least.get(index, 0)) for index, each in enumerate(outputs)
            ]

    def their_verdict(self) -> dict[str, Any]:
        rule, verdict = self._case.their_rule, {}
        if rule and self._results is not None:
            with self._if_possible("the benchmark's own rule was not applied"):
                why = rule(self._inputs, self._results, self._expected)
                verdict = {"is_known": True, "why": " ".join(why.split())[:240]}
        return verdict

    def check_reference(self) -> None:
        """PyTorch has more ways to change what a reference computes than can be watched."""
        self._forget_round()
        has_changed = False
        with self._if_possible("the reference was not run again"):
            has_changed = not self._rehearsal.repeats(self._draw(self._weights_seed))
        if has_changed:
            raise RefusalError("tampered", "the reference has given other results since it loaded")

    # ---- Judging ----

    def _for_each_estimate(self, outputs: list[Array], add: Callable[..., None]) -> None:
        if [each.shape for each in outputs] != [each.result.shape for each in self._estimates]:
            raise RefusalError("reference", "its results then have other shapes")
        for estimate, output in zip(self._estimates, outputs, strict=True):
            add(estimate, output)

    def add_float64(self) -> None:
        with self._if_possible("the reference's own error was not measured in float64"):
            if self._rehearsal.is_random:
                raise RefusalError("reference", "it draws random numbers")
            results, arguments = self._arrays.call_in_float64(self._reference, self._inputs)
            outputs = self._rehearsal.outputs(*self._rehearsal.with_updates(results, arguments))
            del arguments
            self._for_each_estimate(outputs, Estimate.add_float64)

    def add_moves(self, samples: int, reach: float, seed: int) -> None:
        arrays = self._arrays

        def move(array: Array) -> Array:
            is_real = id(array) in patterned or is_measured(arrays, array)
            return scaled_at_random(arrays, array, reach, by_signs=True) if is_real else array

        # A pattern of large values looks like indices.
        given = arrays.arrays_in(self._inputs)
        patterned = {id(given[index]) for index in self._rehearsal.patterned}
        with self._if_possible("no room was made for the reference's sensitivity"):
            for sample in range(samples):
                arrays.seed(seed + sample)
                _, outputs = self._run_reference(arrays.map_arrays(move, self._inputs))
                self._for_each_estimate(outputs, Estimate.add_move)

    def _output_name(self, index: int) -> str:
        names = self._case.output_names
        if index < len(names):
            return names[index]
        returned = len(self._estimates) - len(self._rehearsal.updates)
        if index >= returned:
            return self._input_names()[self._rehearsal.updates[index - returned]]
        return "out" if returned == 1 else f"out{index}"

    def _check_form(self, index: int) -> None:
        """A result may be of a wider type than the reference's, or narrower than its float64."""
        arrays = self._arrays
        if len(self._got) != len(self._estimates):
            counts = len(self._got), len(self._estimates)
            raise RefusalError("wrong", "it gave {} results, and the reference {}".format(*counts))
        got, wanted = self._got[index], self._estimates[index].result
        ours, theirs = arrays.float_type(got), arrays.float_type(wanted)
        is_narrow = ours and theirs and ours.roundoff > max(theirs.roundoff, 2**-24)
        is_shaped = got.shape == wanted.shape or size_of(got) == size_of(wanted) == 1
        is_whole = len(arrays.flat(got)) == self._estimates[index].total
        if not is_shaped or not is_whole or is_narrow or bool(ours) != bool(theirs):
            raise RefusalError(
                "wrong",
                f"{self._output_name(index)} is {got.dtype}{list(got.shape)}, "
                f"but the reference's is {wanted.dtype}{list(wanted.shape)}",
            )

    def _hint(self, index: int, sample: Array) -> str:
        updates = self._rehearsal.updates
        if (update := index - len(self._estimates) + len(updates)) >= 0:
            before = self._arrays.arrays_in(self._inputs)[updates[update]]
            if self._arrays.same_values(self._got[index], before):
                return "the reference updates that input in place, and it does not"
        if sample.any() and numpy.array_equal(sample, self._earlier.get(index, [])):
            return "they are the results of the call before, whose inputs were other ones"
        return "it may never have written them" if numpy.isnan(sample).all() else ""

    def screen(self, output: int, share: float, asks_zeros: bool) -> dict[str, Any]:
        self.conduct.become(function=False)
        self._check_form(output)
        got, estimate = self._got[output], self._estimates[output]
        with numpy.errstate(all="ignore"):
            self._screened = found = estimate.screen(got, share, asks_zeros)
        if not self._is_pattern and estimate.total:
            self._usual_sizes[output] = min(float(numpy.median(found.wanted[:, 1])), 1)
        sample = corner(self._arrays, got) if estimate.total else numpy.zeros(1)
        hint = self._hint(output, sample)
        self._samples[output] = sample
        is_complex = estimate.total != size_of(got)
        return {
            **{name: getattr(found, name).ctypes.data for name in ("positions", "got", "wanted")},
            **(self._arrays.float_type(got) or FloatType(0, 0, 0))._asdict(),
            "count": len(found.got),
            "total": estimate.total,
            "doubted": found.doubted,
            "name": self._output_name(output),
            "shape": [*got.shape, *[2] * is_complex],
            "hint": hint,
        }

    # ---- Timing ----

    def stage(self, is_reference: bool, launches: int, seed: int, kept: int) -> None:
        self._forget_round()
        with self._as_reference():
            self._staged = [self._draw(seed + launch) for launch in range(launches)]
            self._kept = kept
            if kept >= 0:
                self._inputs = self._arrays.map_arrays(self._arrays.clone, self._staged[kept])
                self._seed = seed + kept
        self._timed = self._reference if is_reference else self._load()

    def issue(self) -> None:
        function, kept = self._timed, self._kept
        with numpy.errstate(all="ignore"):
            for launch, arguments in enumerate(self._staged):
                if launch == kept:
                    self._arrays.seed(self._seed)
                    self._watched_call(arguments)
                else:
                    function(*arguments)

    def take_kept(self) -> None:
        self._check_inputs(self._staged[self._kept])
        self._staged = []
