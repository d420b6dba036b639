"""GPU MODE: task.yml lists files and cases; a solution has `custom_kernel`."""

import functools
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from ..answers import RefusalError
from ..case import Case, Function, Problem
from ..loading import function_in, load, stage_sources
from ..trees import map_leaves
from .settings import Settings

_SEEDS = 1 << 20  # some generators add their seed to their values


def _clone(tree: Any) -> Any:
    return map_leaves(lambda each: each.clone() if isinstance(each, torch.Tensor) else each, tree)


def _their_rule(reference: ModuleType, inputs: Any, results: Any, _: Any) -> str:
    """Older problems give only a message, or a list of them."""
    verdict = reference.check_implementation(_clone(inputs[0]), _clone(results))
    if isinstance(verdict, tuple):
        return "" if verdict[0] else str(verdict[1]) or "check_implementation refused it"
    return str(verdict or "")


def read(path: Path, solution: Path, device: Any, settings: Settings) -> Problem:
    import yaml  # type: ignore[import-untyped,unused-ignore]

    task = yaml.safe_load(path.read_bytes())
    if task.get("multi_gpu") or task.get("lang", "py") != "py":
        raise RefusalError("reference", f"{path} is not for Python on one GPU")
    files = {each["name"]: each["source"] for each in task["files"]}
    folder = stage_sources(
        {
            name: (path.parent / source).read_bytes()
            for name, source in files.items()
            if source != "@SUBMISSION@"
        }
    )
    reference = load(folder / "reference.py", "reference")
    generate = function_in(reference, "generate_input", "reference")
    right = function_in(reference, "ref_kernel", "reference")
    has_rule = hasattr(reference, "check_implementation")

    @functools.cache
    def load_function() -> Function:
        return function_in(load(solution, "submission"), "custom_kernel", "did_not_run")

    def case(sizes: dict[str, Any], has_seed: bool, is_timed: bool) -> Case:
        return Case(
            draw=lambda seed: [generate(**sizes, **({"seed": seed % _SEEDS} if has_seed else {}))],
            make_reference=lambda _: right,
            make_function=lambda _: load_function(),
            labels=sizes,
            their_rule=functools.partial(_their_rule, reference) if has_rule else None,
            is_timed=is_timed,
            buffer_count=None,
        )

    cases = []
    for kind in "tests", "benchmarks":
        listed = task.get(kind) or []
        points = [{name: size for name, size in each.items() if name != "seed"} for each in listed]
        for index, sizes in settings.apply(points) if points else []:
            cases.append(case(sizes, "seed" in listed[index], is_timed=kind == "benchmarks"))
    modules = [sys.modules[name] for name in ("reference", "utils") if name in sys.modules]
    return Problem(path.parent.name, cases, "GPU MODE", modules)
