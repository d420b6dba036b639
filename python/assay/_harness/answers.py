"""Answering the harness's questions, and saying whose fault a failure is."""

import ctypes
import json
import re
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

AnswererFunction = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)

_OWN_FOLDER = str(Path(sys._getframe().f_code.co_filename).parent)
_NO_GPU = re.compile(
    "CUDA driver version is insufficient|Found no NVIDIA driver|No CUDA GPUs are available|"
    "no CUDA-capable device|not compiled with CUDA|without ATen_cuda|0 active drivers"
)


class RefusalError(Exception):
    """`kind` is one of bridge_ask's, or the name of a fault."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


def _users_frames(cause: BaseException) -> list[traceback.FrameSummary]:
    frames = traceback.extract_tb(cause.__traceback__)
    return [each for each in frames if not each.filename.startswith((_OWN_FOLDER, "<frozen"))]


def _place(cause: BaseException) -> str:
    """The last line of the user's own that led to it."""
    own = [each for each in _users_frames(cause) if "-packages/" not in each.filename]
    own = [each for each in own if not each.filename.startswith((sys.base_prefix + "/lib/", "<"))]
    return f"{Path(own[-1].filename).name}:{own[-1].lineno}" if own else ""


def in_brief(cause: BaseException) -> str:
    """Its place, type and text."""
    place = _place(cause) and f"{_place(cause)}: "
    text = " ".join(str(cause).split())
    if len(text) > 600:  # a compiler's log, or Triton's quotation of the source, ends in the cause
        text = f"{text[:200]} ... {text[-400:]}"
    return f"{place}{type(cause).__name__}{': ' if text else ''}{text}"


def is_out_of_memory(cause: BaseException) -> bool:
    return (
        isinstance(cause, MemoryError)
        or type(cause).__name__ == "OutOfMemoryError"
        or "DefaultCPUAllocator: can't allocate" in str(cause)
    )


def _lacks_gpu(cause: BaseException) -> bool:
    """Whether it comes of asking for CUDA on a machine that has none."""
    torch = sys.modules.get("torch")
    line = traceback.extract_tb(cause.__traceback__)[-1].line or ""
    asks = isinstance(cause, AssertionError) and re.match(r"assert [\w.]+\.is_cuda\b", line)
    return bool(torch and (asks or _NO_GPU.search(str(cause))) and not torch.cuda.is_available())


@contextmanager
def blaming(kind: str, who: str = "") -> Iterator[None]:
    """Makes whatever the body raises, even SystemExit, a failure of that kind."""
    try:
        yield
    except (RefusalError, KeyboardInterrupt):
        raise
    except BaseException as cause:
        if is_out_of_memory(cause):
            text = " ".join(str(cause).split())[:80]
            raise RefusalError("memory", f"it did not fit in memory: {text}") from None
        if _lacks_gpu(cause):
            why = f"needs a GPU, since {_place(cause) or 'its code'} asks for CUDA"
            if kind == "did_not_run":
                raise RefusalError("needs_gpu", f"it {why}") from None
            raise RefusalError(kind, f"the problem {why}") from None
        raise RefusalError(kind, f"{who}{in_brief(cause)}") from cause


class Answerer:
    """A python_answerer, as `function`, that calls the methods of `subject`."""

    def __init__(self, subject: Any, is_child: bool = False) -> None:
        self._subject, self._is_child = subject, is_child
        self._answer = ctypes.create_string_buffer(0)
        self.cause: BaseException | None = None  # the last that the user's function raised
        self._is_answering = self._is_interrupted = False
        self.function = AnswererFunction(self._respond)

    def _interrupt(self, *_: object) -> None:
        self._is_interrupted = True
        if self._is_answering:
            raise KeyboardInterrupt

    @contextmanager
    def passing_on_interrupts(self) -> Iterator[None]:
        """An exception cannot cross C, so Ctrl-C ends the run at the next question."""
        with ExitStack() as undo:
            if threading.current_thread() is threading.main_thread():
                usual = signal.signal(signal.SIGINT, self._interrupt)
                undo.callback(signal.signal, signal.SIGINT, usual)
            try:
                yield
            finally:
                if self._is_interrupted:
                    raise KeyboardInterrupt from None

    def _call(self, method: str, arguments: dict[str, Any]) -> dict[str, Any]:
        self._is_answering = True
        try:
            if self._is_interrupted:
                raise KeyboardInterrupt
            with blaming("did_not_run"):
                return getattr(self._subject, method)(**arguments) or {}
        finally:
            self._is_answering = False

    def _explain(self, failure: RefusalError) -> dict[str, Any]:
        if failure.__cause__ and failure.kind == "did_not_run":
            self.cause = cause = failure.__cause__
            if self._is_child:
                lines = traceback.format_list(_users_frames(cause))
                sys.stderr.writelines([*lines, *traceback.format_exception_only(cause)])
        return {"failure": failure.kind, "message": str(failure).encode(errors="replace").decode()}

    def _respond(self, question: bytes) -> int:
        try:
            answer = self._call(**json.loads(question))
        except RefusalError as failure:
            answer = self._explain(failure)
        except KeyboardInterrupt:  # which no one sends to a child, but its code may raise
            self._is_interrupted = not self._is_child
            kind = "did_not_run" if self._is_child else "usage"
            answer = {"failure": kind, "message": "KeyboardInterrupt"}
        answer |= getattr(self._subject, "news", dict)()
        self._answer = ctypes.create_string_buffer(
            json.dumps(answer).replace("\\u0000", "").encode()
        )
        return ctypes.addressof(self._answer)
