"""assay.check and assay.bench: the command's checker and timer, from Python."""

import ctypes
import json
import os
import secrets
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ._errors import ArgumentError, Error
from ._harness.answers import Answerer
from ._harness.function import Inputs, open_function
from ._harness_library import BENCH, CHECK, Notice, OptionsStruct, harness_library
from ._library import DeviceOptionsStruct, checked, decode, find_library
from ._verdicts import Results

File = str | os.PathLike[str]
Subject = Callable[..., Any] | File | Iterable[File]


@dataclass(frozen=True)
class _Run:
    """One call of the harness. It can be pickled, and so be run by any executor."""

    mode: int
    subject: str
    problem: str | None
    settings: tuple[str, ...]
    device: str | None
    seed: int
    seconds: float
    timeout: float
    hot: bool

    def __call__(self, answerer: Answerer | None = None) -> dict[str, Any]:
        library, notices = harness_library(), []
        device = DeviceOptionsStruct(ctypes.sizeof(DeviceOptionsStruct))
        device.id = self.device.encode() if self.device else None
        options = OptionsStruct(
            size=ctypes.sizeof(OptionsStruct),
            mode=self.mode,
            subject=os.fsencode(self.subject),
            settings=(ctypes.c_char_p * (len(self.settings) + 1))(*map(str.encode, self.settings)),
            device=ctypes.pointer(device),
            notice=Notice(lambda message, _: notices.append(decode(message))),
            seed=self.seed,
            seconds=self.seconds,
            timeout_seconds=self.timeout,
            hot=self.hot,
            python=os.fsencode(sys.executable),
            command=os.fsencode(find_library().with_name("assay")),
            problem=os.fsencode(self.problem) if self.problem else None,
            exclusive=self.problem is not None,
        )
        handle = ctypes.c_void_p()
        try:
            if answerer:
                checked(library.assay_harness_python_run, options, answerer.function, handle)
            else:
                checked(library.assay_harness_run, options, handle)
            with tempfile.TemporaryDirectory() as folder:
                checked(library.assay_harness_write, handle, 0, os.fsencode(f"{folder}/run"))
                fields: dict[str, Any] = json.loads(Path(folder, "run").read_bytes())
        finally:
            library.assay_harness_free(handle)
        for notice in notices:
            if notice.startswith("warning: "):
                warnings.warn(notice.removeprefix("warning: "), stacklevel=2)
        return fields


def _run_function(
    run: _Run, function: Callable[..., Any], reference: Callable[..., Any], inputs: Inputs
) -> Results:
    with open_function(function, reference, inputs, "math=fast" in run.settings) as (task, device):
        if run.device and run.device.removesuffix(":0") != device.removesuffix(":0"):
            raise ArgumentError(f"the inputs are on {device}, not {run.device}")
        answerer = Answerer(task)
        with answerer.passing_on_interrupts():
            return Results(replace(run, device=device)(answerer), answerer.cause)


def _list_solutions(paths: Iterable[File]) -> list[str]:
    found: list[str] = []
    visit = Notice(lambda path, _: found.append(os.fsdecode(path)))
    for path in paths:
        checked(harness_library().assay_harness_python_solutions, os.fsencode(path), visit, None)
    return found


def _run_solution(run: _Run) -> dict[str, Any]:
    """One that has no problem, or whose problem cannot run, must not cost the others their rows."""
    try:
        return run()
    except Error as failure:
        if not str(failure).startswith("nothing ran: "):
            raise
        reason = str(failure).removeprefix("nothing ran: ")
        row = {"op": "none", "variant": run.subject, "case": {}, "status": "skip", "reason": reason}
        return {"results": [row]}


def _run_solutions(runs: list[_Run], executor: Executor | None) -> Results:
    if not runs:
        raise ArgumentError("there are no solutions")
    parts = list(executor.map(_run_solution, runs) if executor else map(_run_solution, runs))
    whole = [each for each in parts if "device" in each]
    if not whole:
        raise ArgumentError(f"nothing ran: {parts[0]['results'][0]['reason']}")
    names = {each["device"]["name"] for each in whole}
    rows = [
        row | ({"device": part["device"]["name"]} if len(names) > 1 and "device" in part else {})
        for part in parts
        for row in part["results"]
    ]
    fields: dict[str, Any] = whole[0] | {"results": rows}
    if len(names) > 1:  # a report would draw one device's limits over another's times
        fields["device"] = {
            "backend": fields["device"]["backend"],
            "name": ", ".join(sorted(names)),
        }
    return Results(fields)


def _setting(name: str, value: Any) -> str:
    is_sweep = isinstance(value, Iterable) and not isinstance(value, str)
    return f"{name}={', '.join(map(str, value)) if is_sweep else value}"


def _run(
    mode: int,
    kernel: Subject,
    reference: Callable[..., Any] | None,
    inputs: Inputs | None,
    *,
    problem: File | None,
    executor: Executor | None,
    settings: Mapping[str, Any] | None,
    math: str | None,
    device: str | Sequence[str] | None,
    seed: int | None,
    timeout: float | None,
    seconds: float = 0,
    hot: bool = False,
) -> Results:
    if math not in (None, "exact", "fast"):
        raise ArgumentError(f"math must be 'exact' or 'fast', not {math!r}")
    named = {**(settings or {}), **({"math": math} if math else {})}
    devices = [device] if device is None or isinstance(device, str) else list(device)
    run = _Run(
        mode=mode,
        subject="",
        problem=os.fspath(problem) if problem else None,
        settings=tuple(_setting(name, value) for name, value in named.items()),
        device=devices[0] if devices else None,
        seed=seed or 1 + secrets.randbelow(999999),
        seconds=seconds,
        timeout=timeout or 0,
        hot=hot,
    )
    if callable(kernel):
        if reference is None or inputs is None or problem or executor or settings or timeout:
            raise ArgumentError(
                "a function takes a reference and inputs, and no problem, executor, settings or "
                "timeout: those are for files, which run in a process of their own"
            )
        if not callable(reference):
            raise ArgumentError(
                f"the reference must be a function, not a {type(reference).__name__}: "
                "the order is kernel, reference, inputs"
            )
        name = getattr(kernel, "__name__", type(kernel).__name__)
        return _run_function(replace(run, subject=name), kernel, reference, inputs)
    if reference is not None or inputs is not None:
        raise ArgumentError("a reference and inputs are for a function; a file has its own")
    if problem:
        paths = _list_solutions([kernel] if isinstance(kernel, str | os.PathLike) else kernel)
        runs = [
            replace(run, subject=path, device=devices[index % len(devices)])
            for index, path in enumerate(paths)
        ]
        return _run_solutions(runs, executor)
    if not isinstance(kernel, str | os.PathLike) or executor:
        raise ArgumentError("several files, or an executor, need a problem")
    return Results(replace(run, subject=os.fspath(kernel))())


def check(
    kernel: Subject,
    reference: Callable[..., Any] | None = None,
    inputs: Inputs | None = None,
    *,
    problem: File | None = None,
    executor: Executor | None = None,
    settings: Mapping[str, Any] | None = None,
    math: str | None = None,
    device: str | Sequence[str] | None = None,
    seed: int | None = None,
    timeout: float | None = None,
) -> Results:
    """Checks a kernel. A wrong one is a result, and false: `assert assay.check(...)`.

    `kernel` is a function, to be called as `reference` is. `inputs` are then examples of their
    arguments, or a function that draws some. Or it is an op or a kernel file; or with `problem`,
    solutions and folders of them, which an `executor` may share out among the devices listed.
    """
    return _run(
        CHECK,
        kernel,
        reference,
        inputs,
        problem=problem,
        executor=executor,
        settings=settings,
        math=math,
        device=device,
        seed=seed,
        timeout=timeout,
    )


def bench(
    kernel: Subject,
    reference: Callable[..., Any] | None = None,
    inputs: Inputs | None = None,
    *,
    problem: File | None = None,
    executor: Executor | None = None,
    settings: Mapping[str, Any] | None = None,
    math: str | None = None,
    device: str | Sequence[str] | None = None,
    seed: int | None = None,
    timeout: float | None = None,
    seconds: float = 0.5,
    hot: bool = False,
) -> Results:
    """As `check`, and then times what passed, in turns with its reference."""
    return _run(
        BENCH,
        kernel,
        reference,
        inputs,
        problem=problem,
        executor=executor,
        settings=settings,
        math=math,
        device=device,
        seed=seed,
        timeout=timeout,
        seconds=seconds,
        hot=hot,
    )
