"""SOL-ExecBench and FlashInfer-Bench: a definition, lines of workloads, and a solution in JSON."""

import ast
import functools
import inspect
import json
import math
import operator
import os
from pathlib import Path
from typing import Any

import torch

from ..answers import RefusalError
from ..case import Case, Function, Problem
from ..loading import function_in, load, stage_sources
from .rules import count_misses, differ_in_form
from .settings import Settings
from .sol_inputs import draw_input, dtype_of, stored_input

Json = dict[str, Any]

_OPERATORS: dict[type, Any] = {
    **{ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Pow: operator.pow},
    **{ast.Div: operator.truediv, ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod},
}
_COMPILED = ".cu", ".cpp", ".cc", ".cxx", ".c"

# ---- Sizes ----


def _evaluate(node: ast.expr, axes: Json) -> Any:
    match node:
        case ast.Constant(value=int() | float() as number):
            return number
        case ast.Name(id=name) if name in axes:
            return axes[name]
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -_evaluate(operand, axes)
        case ast.BinOp(left, kind, right) if type(kind) in _OPERATORS:
            return _OPERATORS[type(kind)](_evaluate(left, axes), _evaluate(right, axes))
    raise ValueError(f"'{ast.unparse(node)}' is not made of numbers and axes")


def _size(expression: str | int, axes: Json) -> int:
    return int(_evaluate(ast.parse(str(expression), mode="eval").body, axes))


def _all_axes(definition: Json, given: Json) -> Json:
    declared = definition["axes"].items()
    axes = {name: each["value"] for name, each in declared if each["type"] == "const"} | given
    for name, each in declared:
        if each["type"] == "expr":
            axes[name] = _size(each["expression"], axes)
    return axes


def _shape(tensor: Json, axes: Json) -> list[int] | None:
    """None for a number."""
    return None if tensor.get("shape") is None else [_size(each, axes) for each in tensor["shape"]]


# ---- Their verdicts ----


def _judge_as_sol(got: Any, wanted: Any, tolerance: Json) -> str:
    atol, rtol = tolerance.get("max_atol", 1e-2), tolerance.get("max_rtol", 1e-2)
    may_be_infinite = tolerance.get("allow_negative_inf", False)

    def is_finite(x: Any, y: Any) -> Any:
        return (x.isfinite() & y.isfinite()) | ((x == -math.inf) & (x == y) & may_be_infinite)

    if count_misses(got, wanted, is_finite).values:
        return "some values are not finite"
    if not got.float().any() and wanted.float().any():
        return "all values are zero"
    misses = count_misses(got, wanted, lambda x, y: torch.isclose(x, y, rtol, atol))
    allowed = (1 - tolerance.get("required_matched_ratio", 0.99)) * got.numel()
    if misses.values > allowed or misses.worst_error > (tolerance.get("max_error_cap") or math.inf):
        return misses.in_words("its tolerance")
    return ""


def _judge_as_flashinfer(got: Any, wanted: Any, _: Json) -> str:
    def is_close(x: Any, y: Any) -> Any:
        error = (x - y).abs()
        return x.isfinite() & ~((error > 1e-2) & (error > 1e-2 * (y.abs() + 1e-8)))

    misses = count_misses(got, wanted, is_close)
    return misses.in_words("0.01") if misses.values else ""


def _in_order(results: Any, definition: Json) -> Any:
    """As a list of tensors, in the order of the definition's outputs."""
    outputs = definition["outputs"]
    if isinstance(results, dict):
        results = [results.get(name) for name in outputs]
    listed = list(results) if isinstance(results, tuple | list) else [results]
    return [
        torch.tensor(each, dtype=dtype_of(output)) if type(each) in (int, float, bool) else each
        for each, output in zip(listed, outputs.values(), strict=False)
    ] + listed[len(outputs) :]


# ---- Solutions ----


class _Solution:
    """A JSON file of sources, or a Python file that has `run`."""

    def __init__(self, path: Path, definition: Json) -> None:
        self._path, self._input_count = path, len(definition["inputs"])

    @functools.cached_property
    def _described(self) -> Json:
        found: Json = json.loads(self._path.read_bytes()) if self._path.suffix == ".json" else {}
        return found

    def _build(self, folder: Path, sources: list[str]) -> Any:
        from torch.utils import cpp_extension

        options = self._described["spec"].get("compile_options") or {}
        cutlass = Path(os.environ.get("CUTLASS_DIR", "/usr/local/cutlass"))
        return cpp_extension.load(
            "benchmark_kernel",
            [str(folder / each) for each in sources if each.endswith(_COMPILED)],
            extra_cflags=options.get("cflags", []),
            extra_cuda_cflags=options.get("cuda_cflags", ["-O3", "--use_fast_math"]),
            extra_ldflags=options.get("ld_flags", ["-lcuda"] * torch.cuda.is_available()),
            extra_include_paths=[
                str(folder),
                f"{cutlass}/include",
                f"{cutlass}/tools/util/include",
            ],
        )

    @functools.cached_property
    def entry(self) -> tuple[Function, bool]:
        """The function, and whether it takes its outputs after its inputs."""
        if not self._described:
            function = function_in(load(self._path, "solution"), "run", "did_not_run")
            parameters = inspect.signature(function).parameters.values()
            return function, sum(
                each.default is each.empty for each in parameters
            ) > self._input_count
        spec = self._described["spec"]
        if spec.get("binding") == "tvm-ffi":
            raise RefusalError("did_not_run", "its binding is tvm-ffi, and only torch's is built")
        sources = {
            each["path"]: (each.get("content") or "").encode()
            or (self._path.parent / each["path"]).read_bytes()
            for each in self._described["sources"]
        }
        folder = stage_sources(sources)
        file, _, name = spec["entry_point"].partition("::")
        is_python = file.endswith(".py")
        module = load(folder / file, "solution") if is_python else self._build(folder, [*sources])
        takes_outputs = spec.get("destination_passing_style", True)
        return function_in(module, name or "run", "did_not_run"), takes_outputs


# ---- Problems ----


def _workload_file(path: Path, name: str) -> Path:
    """Beside the definition, or where FlashInfer's data sets keep it."""
    beside = path.with_name("workload.jsonl")
    roots = [each.parent for each in path.resolve().parents if each.name == "definitions"]
    others = (found for root in roots for found in (root / "workloads").rglob(f"{name}.jsonl"))
    return beside if beside.is_file() else next(others, beside)


def _case(
    definition: Json, workload: Json, axes: Json, reference: Any, solution: _Solution, place: Any
) -> Case:
    path, device, is_flashinfer = place
    inputs, outputs = definition["inputs"], definition["outputs"]
    count, right = len(inputs), function_in(reference, "run", "reference")
    stated = workload.get("inputs", {})
    numbers = {name: each["value"] for name, each in stated.items() if each["type"] == "scalar"}

    @functools.cache
    def stored(name: str) -> Any:
        return stored_input(stated[name], path).to(device)

    def draw(_: int) -> list[Any]:
        custom = definition.get("custom_inputs_entrypoint")
        made = getattr(reference, custom)(axes | numbers, device) if custom else {}
        arguments = []
        for name, tensor in inputs.items():
            kind = stated.get(name, {}).get("type", "random")
            if kind == "random":
                shape = _shape(tensor, axes)
                value = draw_input(definition, name, shape, device, by_name=not is_flashinfer)
            else:
                value = stored(name).clone() if kind == "safetensors" else (made | numbers)[name]
            arguments.append(value.to(device) if isinstance(value, torch.Tensor) else value)
        return arguments + [
            torch.zeros(_shape(each, axes) or [], dtype=dtype_of(each), device=device)
            for each in outputs.values()
        ]

    def call_reference(*arguments: Any) -> Any:
        return _in_order(right(*arguments[:count]), definition)

    def make_function(_: int) -> Function:
        function, takes_outputs = solution.entry

        def fill(*arguments: Any) -> Any:
            function(*arguments)
            return arguments[count:]

        return fill if takes_outputs else lambda *all: _in_order(function(*all[:count]), definition)

    def their_rule(_: Any, results: Any, expected: Any) -> str:
        judge = _judge_as_flashinfer if is_flashinfer else _judge_as_sol
        if len(results) != len(expected):
            return "it gave another number of results"
        reasons = (
            differ_in_form(got, wanted) or judge(got, wanted, workload.get("tolerance") or {})
            for got, wanted in zip(results, expected, strict=True)
        )
        return next(filter(None, reasons), "")

    return Case(
        draw=draw,
        make_reference=lambda _: call_reference,
        make_function=make_function,
        their_rule=their_rule,
        input_names=[*inputs, *outputs],
        output_names=list(outputs),
        buffer_count=len(outputs),
    )


def read(path: Path, solution: Path, device: Any, settings: Settings) -> Problem:
    definition = json.loads(path.read_bytes())
    text = _workload_file(path, definition["name"]).read_text(encoding="utf-8-sig")
    lines = [json.loads(line) for line in text.splitlines() if line.strip()]
    is_flashinfer = any("workload" in line for line in lines)
    workloads = [line.get("workload", line) for line in lines]
    folder = stage_sources({"_reference.py": definition["reference"].encode()})
    reference = load(folder / "_reference.py", "_reference")
    shared = reference, _Solution(solution, definition), (path, device, is_flashinfer)
    cases = []
    for index, given in settings.apply([each["axes"] for each in workloads]):
        cases.append(_case(definition, workloads[index], _all_axes(definition, given), *shared))
        cases[-1].labels = given
    benchmark = "FlashInfer-Bench" if is_flashinfer else "SOL-ExecBench"
    return Problem(definition["name"], cases, benchmark, [reference])
