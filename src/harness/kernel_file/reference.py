"""Calls a kernel file's Python reference. The command runs this text with `python -c`.

The one argument is a request in JSON. Descriptor 3 is a file that both sides map: the outputs as
float64, and then the inputs, four bytes a value. Each byte on descriptor 4 asks for a call, and is
1 if that must not raise. The answer is a byte of the events in python.h.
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


def main() -> None:
    threading.Thread(target=end_with_parent, daemon=True).start()
    request = json.loads(sys.argv[1])
    memory, offset = mmap.mmap(SHARED, 0), 0
    inputs: dict[str, Any] = {}
    outputs: dict[str, Any] = {}
    for arrays, tensors in (outputs, request["outputs"]), (inputs, request["inputs"]):
        for name, shape, stated in tensors:
            dtype = "float64" if arrays is outputs else stated
            arrays[name] = numpy.frombuffer(memory, dtype, math.prod(shape), offset).reshape(shape)
            offset += arrays[name].nbytes
    function = load(request["script"], request["function"])
    known = request["values"] | inputs
    wanted = names_wanted(function, request["function"], list(known))
    nowhere = os.open(os.devnull, os.O_WRONLY)
    while asked := os.read(CHANNEL, 1):
        arguments = {
            name: inputs[name].copy() if name in inputs else known[name] for name in wanted
        }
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
