"""Calls a kernel file's Python reference. The command runs this text with `python -c`.

The one argument is a request in JSON. Descriptor 3 is a file that both sides map: the outputs as
float64, and then the inputs, four bytes a value. An input of an 8-byte type has its own bytes after
its floats. Each byte on descriptor 4 asks for a call, and is 1 if that must not raise.
The answer is a byte of the events in python.h.
"""

from __future__ import annotations

import inspect
import json
import math
import mmap
import os
import runpy
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

try:
    import numpy
except ImportError:
    sys.exit(f"{sys.executable} has no NumPy; install it, or name another Python with --python")

SHARED, CHANNEL = 3, 4
RAISED = 1
FLOAT_EVENTS = {"overflow": 2, "underflow": 4}
TYPE_EVENTS = {"float16": 8, "bfloat16": 16}


def end_with_parent() -> NoReturn:
    """A reference that hangs must not outlive the command."""
    parent = os.getppid()
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)


def fail_with_traceback(error: Exception) -> NoReturn:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals is globals():  # from the user's own code on
        frames = frames.tb_next
    traceback.print_exception(type(error), error, frames)
    sys.exit(1)


def load(script: str, name: str) -> Callable[..., Any]:
    sys.path.insert(0, str(Path(script).resolve().parent))
    try:
        function: Callable[..., Any] | None = runpy.run_path(script).get(name)
    except Exception as error:
        fail_with_traceback(error)
    if not callable(function):
        sys.exit(f"{script} has no function {name}")
    return function


def names_wanted(function: Callable[..., Any], name: str, known: list[str]) -> list[str]:
    wanted = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind == parameter.VAR_KEYWORD:
            return known
        if parameter.name in known:
            wanted.append(parameter.name)
        elif parameter.default is parameter.empty:
            sys.exit(f"{name} asks for '{parameter.name}', but there are only {', '.join(known)}")
    return wanted


def store(results: Any, outputs: dict[str, Any]) -> int:
    """Returns the events of the results' types."""
    if isinstance(results, dict):
        results = tuple(results[name] for name in outputs if name in results)
    elif not isinstance(results, tuple) and not (isinstance(results, list) and len(outputs) > 1):
        results = () if results is None else (results,)
    if len(results) != len(outputs):
        sys.exit(f"the file has {len(outputs)} outputs, but the reference gave {len(results)}")
    events = 0
    for index, (name, output) in enumerate(outputs.items()):
        result = results[index]
        events |= TYPE_EVENTS.get(str(getattr(result, "dtype", "")).split(".")[-1], 0)
        if hasattr(result, "detach"):  # PyTorch, whose bfloat16 NumPy does not have
            result = result.detach().cpu().double().numpy()
        array = numpy.asarray(result)
        if array.squeeze().shape != output.squeeze().shape:
            shapes = list(output.shape), list(array.shape)
            sys.exit(f"{name} has the shape {shapes[0]}, but the reference gave {shapes[1]}")
        output[...] = array.reshape(output.shape)
    return events


def call(function: Callable[..., Any], arguments: dict[str, Any], outputs: dict[str, Any]) -> int:
    seen: set[str] = set()
    with numpy.errstate(all="call", call=lambda kind, _: seen.add(kind)):
        results = function(**arguments)
    return store(results, outputs) | sum(FLOAT_EVENTS.get(kind, 0) for kind in seen)


class SharedMemory:
    """Hands out the file's arrays in their order."""

    def __init__(self) -> None:
        self.memory, self.offset = mmap.mmap(SHARED, 0), 0

    def take(self, shape: list[int], dtype: str) -> Any:
        array = numpy.frombuffer(self.memory, dtype, math.prod(shape), self.offset)
        self.offset += array.nbytes
        return array.reshape(shape)

    def take_input(self, shape: list[int], dtype: str) -> Callable[[], Any]:
        """Returns what makes a copy of the input as it then is."""
        width = numpy.dtype(dtype).itemsize
        held = self.take(shape, dtype if width == 4 else "float32")
        if width < 8:
            return lambda: held.astype(dtype)
        exact = self.take(shape, dtype)
        if dtype == "int64":
            return lambda: exact.copy()
        # It is the floats that are moved, to see how the function answers.
        return lambda: numpy.where(held == exact.astype("float32"), exact, held)


def main() -> None:
    threading.Thread(target=end_with_parent, daemon=True).start()
    request = json.loads(sys.argv[1])
    shared = SharedMemory()
    outputs = {name: shared.take(shape, "float64") for name, shape, _ in request["outputs"]}
    inputs = {name: shared.take_input(shape, dtype) for name, shape, dtype in request["inputs"]}
    function = load(request["script"], request["function"])
    known = request["values"] | inputs
    wanted = names_wanted(function, request["function"], list(known))
    nowhere = os.open(os.devnull, os.O_WRONLY)
    while asked := os.read(CHANNEL, 1):
        arguments = {name: inputs[name]() if name in inputs else known[name] for name in wanted}
        try:
            events = call(function, arguments, outputs)
        except Exception as error:
            if asked[0]:
                fail_with_traceback(error)
            events = RAISED
        sys.stdout.flush()
        os.dup2(nowhere, sys.stdout.fileno())  # what it prints is shown once
        warnings.simplefilter("ignore")
        os.write(CHANNEL, bytes([events]))


main()
