"""Running a user's file as a module."""

import fcntl
import hashlib
import os
import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from subprocess import DEVNULL, Popen
from types import ModuleType
from typing import Any

from .answers import RefusalError


def new_module(name: str, path: Path, names: Mapping[str, Any] | None = None) -> ModuleType:
    module = sys.modules[name] = ModuleType(name)
    vars(module).update(names or {}, __name__=name, __file__=str(path))
    return module


def load(path: Path, name: str, names: Mapping[str, Any] | None = None) -> ModuleType:
    """Files beside it can be imported, but hide no module: it may well be called `copy.py`."""
    path = path.resolve()
    sys.path.append(str(path.parent))
    module = new_module(name, path, names)
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return module


def function_in(module: ModuleType, name: str, kind: str) -> Callable[..., Any]:
    found: Callable[..., Any] | None = getattr(module, name, None)
    if not callable(found):
        raise RefusalError(kind, f"{Path(str(module.__file__)).name} defines no {name}")
    return found


def _temporary_folder() -> Path:
    """This process ends by being killed, so another removes the folder when its pipe closes."""
    folder, (watched, _) = tempfile.mkdtemp(prefix="assay-"), os.pipe()
    command = ["sh", "-c", 'read -r _; rm -rf "$0"', folder]
    Popen(command, stdin=watched, stdout=DEVNULL, stderr=DEVNULL, start_new_session=True)
    return Path(folder)


def own_folder(path: str, cache: str) -> Path:
    """Where what is built from a file goes, which this process then has to itself.

    PyTorch keeps extensions by name, and generated kernels share a few names. It would also wait
    for ever on the lock of a build that was killed.
    """
    key = hashlib.sha256(Path(path).read_bytes() + os.fsencode(sys.prefix)).hexdigest()[:16]
    folder = Path(cache, "python", key) if cache else _temporary_folder()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        fcntl.flock(os.open(folder, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:  # another run has it, and so PyTorch's locks are alive
        return folder
    for lock in folder.glob("*/lock"):
        lock.unlink()
    return folder


def stage_sources(sources: Mapping[str, bytes]) -> Path:
    """Writes files where they can import each other, and be built. It is in `own_folder`."""
    key = hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest()[:16]
    folder = Path(os.environ["TORCH_EXTENSIONS_DIR"], f"sources-{key}").resolve()
    for name, contents in sources.items():
        path = (folder / name).resolve()
        if not path.is_relative_to(folder):
            raise ValueError(f"the source '{name}' would lie outside its folder")
        if not path.exists():  # or it would be built again
            path.parent.mkdir(parents=True, exist_ok=True)
            partial = path.with_name(f".{path.name}.{os.getpid()}")
            partial.write_bytes(contents)
            partial.replace(path)
    sys.path.insert(0, str(folder))
    return folder
