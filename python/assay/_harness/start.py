"""The start of a child process, as `python -c THIS LIBRARY`: see session/python_child.h."""

from __future__ import annotations

import ctypes
import importlib.abc
import importlib.util
import os
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

PACKAGE = "assay_harness"


class Embedded(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Imports this package from the copy in the library."""

    def __init__(self, library: ctypes.CDLL) -> None:
        self.source = library.assay_harness_python_source
        self.source.restype = ctypes.c_char_p

    def find_spec(self, name: str, *_: object, **__: object) -> ModuleSpec | None:
        first, *parts = name.split(".")
        for file in "/".join(parts) + ".py", "/".join([*parts, "__init__.py"]):
            if first == PACKAGE and self.source(file.encode()):
                return ModuleSpec(name, self, origin=file, is_package="__init__" in file)
        return None

    def exec_module(self, module: ModuleType) -> None:
        file = str(module.__spec__ and module.__spec__.origin)
        exec(compile(self.source(file.encode()), f"<{PACKAGE}>/{file}", "exec"), vars(module))


def main() -> None:
    if sys.path[0] == "":  # a file in the current folder is not to hide a module
        del sys.path[0]
    if sys.version_info < (3, 10) or not importlib.util.find_spec("numpy"):
        sys.exit(f"{sys.executable} is not Python 3.10 or later with NumPy; name one with --python")
    library = ctypes.CDLL(sys.argv.pop(1))
    sys.meta_path.insert(0, Embedded(library))
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    status = importlib.import_module(f"{PACKAGE}.child").serve(library)
    os._exit(status)  # without waiting for any thread of the user's


if __name__ == "__main__":
    main()
