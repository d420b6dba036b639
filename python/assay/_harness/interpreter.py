"""Without a GPU, Triton runs in its interpreter."""

import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from .answers import RefusalError


class Interpreter:
    """TRITON_INTERPRET counts only if it is set before Triton is imported, and cannot autotune."""

    def __init__(self) -> None:
        self.has_run = False
        self._undo: ExitStack | None = None

    def install(self) -> None:
        if self._undo or "triton" not in sys.modules:
            return
        from triton.runtime import Autotuner, JITFunction, interpreter
        from triton.runtime.interpreter import InterpretedFunction

        from . import interpreter_gaps as gaps

        self._undo = undo = ExitStack()
        interpret, patch_tensor = InterpretedFunction.run, interpreter._patch_lang_tensor
        interpret_call = InterpretedFunction.__call__

        def replace(owner: object, name: str, method: Callable[..., Any]) -> None:
            if hasattr(owner, name):
                undo.callback(setattr, owner, name, getattr(owner, name))
            else:
                undo.callback(delattr, owner, name)
            setattr(owner, name, method)

        def interpreted(kernel: Any) -> Any:
            names = kernel.fn.__globals__
            for name, function in gaps.libdevice_in(names).items():
                undo.callback(names.__setitem__, name, names[name])
                names[name] = function
            return InterpretedFunction(kernel.fn)

        def run(kernel: Any, *arguments: Any, grid: Any, **keywords: Any) -> Any:
            def sizes(named: Any) -> tuple[Any, ...]:
                return tuple(grid(named) if callable(grid) else grid)

            self.has_run = True
            try:
                return interpret(interpreted(kernel), *arguments, grid=sizes, **keywords)
            except Exception as failure:
                if lacked := gaps.find_lack(failure):
                    why = f"it needs a GPU, since Triton's interpreter lacks {lacked}"
                    raise RefusalError("needs_gpu", why) from None
                raise

        def call(kernel: Any, *arguments: Any, **keywords: Any) -> Any:
            return interpret_call(interpreted(kernel), *arguments, **keywords)

        def patch(tensor: Any, *scope: Any) -> None:
            """A loop's bound is an array of one value, which is no int to NumPy 2.4."""
            patch_tensor(tensor, *scope)
            tensor.__index__ = lambda bound: int(bound.handle.data.item())

        replace(interpreter, "_patch_lang_tensor", patch)
        for kind in InterpretedFunction, JITFunction:
            replace(kind, "run", run)
            replace(kind, "__call__", call)
        replace(Autotuner, "_bench", lambda *_, **__: [1.0, 1.0, 1.0])  # so the first wins
        for replacement in gaps.replacements():
            replace(*replacement)

    def remove(self) -> None:
        if self._undo:
            self._undo.close()
        self._undo = None
