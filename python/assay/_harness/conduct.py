"""Calling a user's function, and watching for what generated kernels do to other harnesses.

Wrong values, remembered results and work on other streams are for the checker and the timer. This
finds the rest. It is no sandbox: code that is written against this very file can get past it.
"""

import json
import sys
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy

from .answers import RefusalError
from .arrays import Array, Arrays
from .interpreter import Interpreter
from .trees import leaves, map_leaves

_UNKNOWN = object()
_LIBRARIES = str(Path(numpy.__file__).parents[1])


class Namespaces:
    """The functions that clocks, references and the harness itself are made of."""

    def __init__(self) -> None:
        self._watched: list[tuple[Any, dict[str, Any]]] = []

    def watch(self, owners: Iterable[Any]) -> None:
        for owner in owners:
            bases = reversed(owner.__mro__) if isinstance(owner, type) else [owner]
            members = {name: each for base in bases for name, each in vars(base).items()}
            self._watched.append(
                (owner, {n: each for n, each in members.items() if callable(each)})
            )

    def _is_by_a_library(self, function: Any) -> bool:
        """PyTorch's compiler, for one, wraps some of PyTorch when it is imported."""
        file = getattr(getattr(function, "__code__", None), "co_filename", "")
        is_installed = "-packages/" in file or file.startswith(_LIBRARIES + "/")
        return is_installed and not any(
            each is function for _, members in self._watched for each in members.values()
        )

    def restore(self) -> list[str]:
        """Undoes what the user's code replaced, and gives the names."""
        replaced = []
        for owner, members in self._watched:
            for name, now in list(vars(owner).items()):
                if members.get(name, now) is now:
                    continue
                if self._is_by_a_library(now):
                    members[name] = now
                    continue
                setattr(owner, name, members[name])
                module = f"{owner.__module__}." if isinstance(owner, type) else ""
                replaced.append(f"{module}{owner.__name__}.{name}")
        return replaced


def _own_namespaces() -> list[Any]:
    package = __name__.rpartition(".")[0]
    modules = [each for name, each in list(sys.modules.items()) if name.startswith(package)]
    members = (each for module in modules for each in vars(module).values())
    classes = {each for each in members if isinstance(each, type)}
    return [*modules, *(each for each in classes if each.__module__.startswith(package))]


class Conduct:
    """Each side has its own global settings, so a function that allows TF32 does so for itself."""

    def __init__(self, arrays: Arrays, on_gpu: bool) -> None:
        self._arrays, self._settings = arrays, arrays.settings()
        self._ours = self._theirs = self.read_settings()
        self._is_theirs = False
        self._threads_in_a_row = 0
        self.interpreter = None if on_gpu else Interpreter()
        self.namespaces = Namespaces()
        self.namespaces.watch([time, json, threading, *arrays.namespaces(), *_own_namespaces()])

    # ---- Settings ----

    def read_settings(self) -> list[Any]:
        values = [_UNKNOWN] * len(self._settings)
        for index, setting in enumerate(self._settings):
            # A version may lack one, or refuse to tell it once another has been set.
            with suppress(AttributeError, RuntimeError):
                values[index] = setting.get()
        return values

    def write_settings(self, values: list[Any]) -> None:
        now = self.read_settings()
        for index, (setting, value) in enumerate(zip(self._settings, values, strict=True)):
            if value is not _UNKNOWN and now[index] != value:
                setting.put(value)
                now = self.read_settings()  # since some of them overlap

    def become(self, *, function: bool) -> None:
        """Gives the function its settings, or the reference and the harness theirs."""
        if self._is_theirs:
            self._theirs = self.read_settings()
        self._is_theirs = function
        self.write_settings(self._theirs if function else self._ours)
        if self.interpreter:
            self.interpreter.install()

    def finish(self) -> None:
        """Undoes all that the function changed, for a process that goes on."""
        self.namespaces.restore()
        self.become(function=False)
        if self.interpreter:
            self.interpreter.remove()

    # ---- Calls ----

    def check_namespaces(self) -> None:
        if replaced := self.namespaces.restore():
            raise RefusalError("tampered", f"it replaced {', '.join(replaced[:4])}")

    def check_plain(self, results: Any) -> None:
        for each in leaves(results):
            if each is None or type(each) in (int, float, bool, complex):
                continue
            if not self._arrays.is_plain(each):
                raise RefusalError(
                    "unfinished",
                    f"it returned a {type(each).__name__}, which could put its work off until it "
                    f"is read; return a plain {self._arrays.noun}",
                )
            if not self._arrays.is_here(each) and getattr(each, "ndim", 0) > 0:
                raise RefusalError("wrong", "it returned a tensor that is not on the device")

    def copy_of(self, results: Any) -> Any:
        """What they hold now, as work that follows on the stream would find them."""
        arrays = self._arrays
        return map_leaves(lambda each: None if each is None else arrays.packed_copy(each), results)

    def _check_threads(self, before: list[threading.Thread]) -> None:
        """A compiler or a pool starts threads once, or a few times; this is for every call."""
        left = [each for each in threading.enumerate() if each not in before]
        self._threads_in_a_row = self._threads_in_a_row + 1 if left else 0
        if self._threads_in_a_row >= 3:
            raise RefusalError("unfinished", "each call leaves a new thread running")

    def _check_finished(self, results: Any, copies: Any) -> None:
        arrays = self._arrays
        if threading.active_count() > 1:
            time.sleep(0.005)
        arrays.synchronize()
        for now, then in zip(leaves(results), leaves(copies), strict=True):
            if not arrays.is_array(now):
                continue
            if arrays.is_here(now) and not arrays.same_values(now, then):
                raise RefusalError(
                    "unfinished",
                    "its results went on changing after it had returned, so their work is on a "
                    "thread or a stream that it does not wait for",
                )

    def call(self, function: Callable[[], Any], keep: Callable[[Array], None]) -> None:
        """Gives `keep` a copy of the results, and then raises any fault that came with them."""
        threads = threading.enumerate()
        results = function()
        self.check_plain(results)
        copies = self.copy_of(results)
        keep(copies)
        self.check_namespaces()
        self._check_threads(threads)
        self._check_finished(results, copies)
