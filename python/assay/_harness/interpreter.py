"""Without a GPU, Triton runs in its interpreter."""

import sys
from collections.abc import Callable
from typing import Any


class Interpreter:
    """TRITON_INTERPRET counts only if it is set before Triton is imported, and cannot autotune."""

    def __init__(self) -> None:
        self.has_run = False
        self._replaced: list[tuple[object, str, Any]] = []

    def _replace(self, owner: object, name: str, method: Callable[..., Any]) -> None:
        self._replaced.append((owner, name, getattr(owner, name)))
        setattr(owner, name, method)

    def install(self) -> None:
        if self._replaced or "triton" not in sys.modules:
            return
        from triton.runtime import Autotuner, JITFunction, interpreter
        from triton.runtime.interpreter import InterpretedFunction

        interpret, patch_tensor = InterpretedFunction.run, interpreter._patch_lang_tensor

        def run(kernel: Any, *arguments: Any, **keywords: Any) -> Any:
            self.has_run = True
            return interpret(InterpretedFunction(kernel.fn), *arguments, **keywords)

        def call(kernel: Any, *arguments: Any, **keywords: Any) -> Any:
            return InterpretedFunction(kernel.fn)(*arguments, **keywords)

        def patch(tensor: Any, *scope: Any) -> None:
            """A loop's bound is an array of one value, which is no int to NumPy 2.4."""
            patch_tensor(tensor, *scope)
            tensor.__index__ = lambda bound: int(bound.handle.data.item())

        self._replace(interpreter, "_patch_lang_tensor", patch)
        self._replace(InterpretedFunction, "run", run)
        self._replace(JITFunction, "run", run)
        self._replace(JITFunction, "__call__", call)
        self._replace(Autotuner, "_bench", lambda *_, **__: [1.0, 1.0, 1.0])  # so the first wins

    def remove(self) -> None:
        while self._replaced:
            setattr(*self._replaced.pop())
