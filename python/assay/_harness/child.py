"""A child process, which runs a kernel file or a solution for the command."""

import ctypes
import os
import sys
from typing import Any

import numpy

from .answers import Answerer
from .entry import Entry
from .loading import own_folder
from .problems import open_problem
from .task import Task


class Child:
    """Passes each question on to the kernel file's case, or the problem, that is open."""

    def __init__(self) -> None:
        self.subject: Entry | Task | None = None

    def __getattr__(self, method: str) -> Any:
        return getattr(self.subject, method)

    def _prepare(self, path: str, device: str, cache: str) -> None:
        if self.subject:
            return
        if device.startswith("cpu"):
            os.environ["TRITON_INTERPRET"] = "1"
        os.environ["TORCH_EXTENSIONS_DIR"] = str(own_folder(path, cache))
        # PyTorch looks for ninja there, and this Python's environment may not be the active one.
        os.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), f"{sys.prefix}/bin"])

    def open_file(self, path: str, device: str, cache: str, **case: Any) -> None:
        self._prepare(path, device, cache)
        earlier = self.subject if isinstance(self.subject, Entry) else None
        self.subject = Entry(path, device, earlier=earlier, **case)

    def open_problem(self, solution: str, device: str, cache: str, **rest: Any) -> None:
        self._prepare(solution, device, cache)
        self.subject = self.subject or open_problem(solution, device, **rest)


def serve(library: ctypes.CDLL) -> int:
    numpy.seterr(all="ignore")  # some of the checker's inputs are meant to overflow
    answerer = Answerer(Child(), is_child=True)
    status: int = library.assay_harness_python_serve(answerer.function, None)
    return status
