"""Published sets of problems: finding a solution's problem, and reading it in its own format."""

import json
import re
from pathlib import Path
from typing import NamedTuple

from ..answers import RefusalError, blaming
from ..task import Task
from .settings import Settings


class Found(NamedTuple):
    name: str
    path: Path  # a .py file, a task.yml or a definition


def _one_problem(path: Path) -> Found | None:
    if path.is_dir():
        inside = [path / name for name in ("task.yml", "definition.json")]
        return next((_one_problem(each) for each in inside if each.is_file()), None)
    if path.suffix in (".yml", ".yaml"):
        return Found(path.resolve().parent.name, path)
    if path.suffix == ".py" and b"def get_inputs" in path.read_bytes():
        return Found(path.stem, path)
    if path.suffix == ".json" and b'"reference"' in (text := path.read_bytes()):
        return Found(str(json.loads(text).get("name", path.stem)), path)
    return None


def _all_problems(folder: Path) -> list[Found]:
    found = []
    for path in sorted(folder.iterdir()):
        is_definition = path.suffix == ".json" and "definitions" in path.resolve().parts
        if path.name.startswith(".") or not (
            path.is_dir() or path.suffix == ".py" or is_definition
        ):
            continue
        one = _one_problem(path)
        found += [one] if one else _all_problems(path) if path.is_dir() else []
    return found


def _matches(solution: Path, problems: list[Found]) -> list[Found]:
    """By the name in a solution's JSON; or by the name or the number in its file's name."""
    if solution.suffix == ".json":
        with blaming("reference", f"{solution}: "):
            name = json.loads(solution.read_bytes())["definition"]
        return [each for each in problems if each.name == name]
    named = [each for each in problems if each.name.removesuffix("_py") in solution.stem]
    longest = max((len(each.name) for each in named), default=0)
    number = re.search(r"(?:^|problem_?)(\d+)(?![A-Za-z\d])", solution.stem)
    if not named and number:
        named = [each for each in problems if each.name.startswith(f"{int(number[1])}_")]
    level = re.search(r"level_?(\d+)", solution.stem)
    return [
        each
        for each in named
        if len(each.name) >= longest
        and not (
            level and re.fullmatch(rf"level(?!{level[1]}$)\d+", each.path.resolve().parent.name)
        )
    ]


def _choose(solution: Path, path: Path) -> tuple[Found, bool]:
    """Also gives whether it is one of a folder of problems."""
    with blaming("usage", f"{path}: "):
        one = _one_problem(path)
        problems = [] if one or not path.is_dir() else _all_problems(path)
    if one:
        return one, False
    if not problems:
        raise RefusalError(
            "usage",
            f"{path} is no problem of KernelBench (a .py file with get_inputs), GPU MODE "
            "(task.yml) or SOL-ExecBench (definition.json), nor a folder of those",
        )
    matches = _matches(solution, problems)
    if len(matches) != 1:
        paths = " and ".join(str(each.path) for each in matches[:3])
        why = f"it could be for {paths}" if matches else f"its name is that of no problem in {path}"
        raise RefusalError("reference", why)
    return matches[0], True


def open_problem(
    solution: str, device: str, problem: str, settings: list[str], is_timed: bool
) -> Task:
    found, is_one_of_many = _choose(Path(solution), Path(problem))
    chosen = Settings(settings, is_lenient=is_one_of_many)
    with blaming("usage", "problems need PyTorch, or --python to name a Python that has it: "):
        from ..torch_arrays import TorchArrays
    from . import gpu_mode, kernelbench, sol_execbench

    arrays = TorchArrays(device)
    arrays.make_current()
    readers = {".py": kernelbench.read, ".json": sol_execbench.read}
    read = readers.get(found.path.suffix, gpu_mode.read)
    with blaming("reference" if is_one_of_many else "usage", f"{found.path}: "):
        opened = read(found.path, Path(solution), arrays.device, chosen)
    opened.name = found.name
    # Where some cases are only for testing, a check keeps to those.
    if not is_timed:
        opened.cases = [each for each in opened.cases if not each.is_timed] or opened.cases
    if not opened.cases:
        raise RefusalError("reference", f"{found.path} has no cases")
    return Task(opened, arrays, arrays.on_gpu, chosen.is_fast)
