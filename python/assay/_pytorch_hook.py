"""Registers torch.ops.assay whether PyTorch is imported before this package, after it, or never."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

loaded: Any = None  # the module _pytorch, once there is PyTorch


def _register() -> None:
    global loaded
    if hasattr(getattr(sys.modules["torch"], "library", None), "register_fake"):  # from 2.4 on
        loaded = importlib.import_module("._pytorch", __package__)


class _Loader(Loader):
    def __init__(self, own: Loader) -> None:
        self._own = own

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        module.__loader__ = module.__spec__.loader = self._own
        self._own.exec_module(module)
        _register()


class _Finder(MetaPathFinder):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == "torch" else None
        if spec is not None and spec.loader is not None:
            spec.loader = _Loader(spec.loader)
        return spec


def install() -> None:
    if sys.modules.get("torch") is not None:
        _register()
    else:
        sys.meta_path.insert(0, _Finder())
