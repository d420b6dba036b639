"""KernelBench: `Model`, `get_inputs` and `get_init_inputs`; a solution, `ModelNew`."""

import ast
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from ..case import Case, Function, Problem
from ..loading import function_in, load, new_module
from ..trees import leaves
from .rules import count_misses, differ_in_form
from .settings import Settings

_TOLERANCE = 1e-4  # for float32, both absolute and relative


def _their_rule(_: Any, results: Any, expected: Any) -> str:
    if len(leaves(results)) != len(leaves(expected)):
        return "it gave another number of results"
    for got, wanted in zip(leaves(results), leaves(expected), strict=True):
        if why := differ_in_form(got, wanted):
            return why
        # The relative part is of the solution's value.
        misses = count_misses(got, wanted, lambda x, y: torch.isclose(y, x, _TOLERANCE, _TOLERANCE))
        if misses.values:
            return misses.in_words(f"{_TOLERANCE:g}")
    return ""


def _run(path: Path, changes: dict[str, Any]) -> ModuleType:
    """A statement at a time, so that what is derived from a size that is changed follows it."""
    module = new_module("kernelbench_problem", path)
    for statement in ast.parse(path.read_bytes(), path).body:
        code = compile(ast.Module([statement], []), path, "exec", dont_inherit=True)
        exec(code, vars(module))
        vars(module).update({name: each for name, each in changes.items() if name in vars(module)})
    return module


def _sizes(module: ModuleType) -> dict[str, Any]:
    return {name: each for name, each in vars(module).items() if type(each) in (int, float)}


def _case(problem: ModuleType, solution: Path, device: Any, changes: dict[str, Any]) -> Case:
    draw_inputs = function_in(problem, "get_inputs", "reference")
    draw_arguments = getattr(problem, "get_init_inputs", list)

    def place(value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        return value.to(device, torch.float32 if value.is_floating_point() else value.dtype)

    def draw(_: int) -> list[Any]:
        with torch.device(device):  # the host would take ten seconds over its gigabytes
            return [place(each) for each in draw_inputs()]

    def build(model: Function, seed: int) -> Function:
        torch.manual_seed(seed)
        arguments = [place(each) for each in draw_arguments()]
        torch.manual_seed(seed)
        built: Function = model(*arguments).to(device, torch.float32)
        return built

    def make_function(seed: int) -> Function:
        # KernelBench runs a solution among the problem's names, and some rely on that.
        module = load(solution, "solution", vars(problem))
        return build(function_in(module, "ModelNew", "did_not_run"), seed)

    used = {
        name: size
        for name, size in _sizes(problem).items()
        if name in draw_inputs.__code__.co_names
    }
    return Case(
        draw=draw,
        make_reference=lambda seed: build(function_in(problem, "Model", "reference"), seed),
        make_function=make_function,
        labels=used | changes,
        their_rule=_their_rule,
    )


def read(path: Path, solution: Path, device: Any, settings: Settings) -> Problem:
    torch.set_grad_enabled(False)
    usual = _run(path, {})
    sweep = settings.combinations(_sizes(usual))
    modules = [_run(path, changes) if changes else usual for changes in sweep]
    cases = [
        _case(each, solution, device, changes) for each, changes in zip(modules, sweep, strict=True)
    ]
    models = [function_in(each, "Model", "reference") for each in modules]
    return Problem(path.stem, cases, "KernelBench", models)
