"""Runs code once a module has been imported, without importing it."""

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from typing import Any


def when_imported(name: str, action: Callable[[], None]) -> None:
    """Calls `action` now if the module is imported, else right after its import."""
    if name in sys.modules:
        action()
    else:
        sys.meta_path.insert(0, _Watcher(name, action))


class _Watcher:
    """A finder that lets the others find the module, and stands in as its loader for one load."""

    def __init__(self, name: str, action: Callable[[], None]) -> None:
        self._name, self._action = name, action

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        later = sys.meta_path[sys.meta_path.index(self) + 1 :] if name == self._name else []
        specs = (each.find_spec(name, path, target) for each in later if hasattr(each, "find_spec"))
        if (spec := next(filter(None, specs), None)) and spec.loader:
            self._loader, spec.loader = spec.loader, self  # type: ignore[assignment]
            self.create_module = self._loader.create_module
        return spec

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        if self in sys.meta_path:
            sys.meta_path.remove(self)
        self._action()
