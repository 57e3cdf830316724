"""The first code to run. It imports the rest from the sources that the node sent."""

from __future__ import annotations

import importlib
import os
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class Importer:
    def __init__(self, sources: dict[str, str]) -> None:
        self._sources = sources

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        path = self._path(name)
        if path is None:
            return None
        loader: Any = self
        return ModuleSpec(name, loader, is_package=path.endswith("/__init__.py"))

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        path = self._path(module.__name__) or ""
        exec(compile(self._sources[path], path, "exec"), vars(module))

    def get_source(self, name: str) -> str:
        """For tracebacks."""
        return self._sources.get(self._path(name) or "", "")

    def _path(self, name: str) -> str | None:
        stem = name.replace(".", "/")
        paths = (f"{stem}.py", f"{stem}/__init__.py")
        return next((path for path in paths if path in self._sources), None)


def boot(sources: dict[str, str]) -> None:
    if sys.version_info < (3, 8):  # noqa: UP036
        sys.exit("Brine needs Python 3.8 or later; name one in `python_executable`")
    # The socket leaves stdin, so that neither user code nor its children can read it.
    descriptor = os.dup(0)
    with open(os.devnull) as null:
        os.dup2(null.fileno(), 0)
    sys.path[:] = filter(None, sys.path)
    sys.meta_path.insert(0, Importer(sources))
    importlib.import_module("brine_host.requests").serve(descriptor)
