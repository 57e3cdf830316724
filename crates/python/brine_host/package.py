"""Makes `import salt...` work."""

from __future__ import annotations

import importlib
import importlib.util
import logging
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from brine._node import ask_host

from . import job, loader
from .functions import native

# Salt's files, where their names are not those of their functions.
_MODULES = {
    "aptpkg": "pkg",
    "cmdmod": "cmd",
    "groupadd": "group",
    "linux_sysctl": "sysctl",
    "systemd_service": "service",
    "useradd": "user",
    "yumpkg": "pkg",
}
# Grains modules call these, having no `__salt__` in Salt.
_FUNCTIONS = {
    "cmd._run_quiet": "cmd.run",
    "cmd._run_all_quiet": "cmd.run_all",
    "cmd._retcode_quiet": "cmd.retcode",
}
_NATIVE_KINDS = ("modules", "states")
_LOG_LEVELS = {"garbage": 1, "trace": 5, "profile": 15}


class _Importer:
    """`salt.X` is the very module `brine.X`, so that there is one of each class."""

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        parts = name.split(".")
        if parts[0] not in ("salt", "brine") or not self._has(parts):
            return None
        importer: Any = self
        return ModuleSpec(name, importer, is_package=True)

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        root, *path = module.__name__.split(".")
        if path == ["loader"]:
            vars(module).update(_loaders())
        elif root == "salt":
            ours = importlib.import_module(".".join(["brine", *path]))
            sys.modules[module.__name__] = ours
        elif len(path) == 2:
            vars(module)["__getattr__"] = lambda name: _native(path[0], path[1], name)

    def _has(self, parts: list[str]) -> bool:
        if parts[0] == "brine":
            is_native = len(parts) in (2, 3) and parts[1] in _NATIVE_KINDS
            return is_native or parts[1:] == ["loader"]
        # Users' own packages are below `salt.loaded`.
        ours = ".".join(["brine", *parts[1:]])
        return parts[1:2] != ["loaded"] and importlib.util.find_spec(ours) is not None


def _loaders() -> dict[str, Any]:
    """`salt.loader`. Whatever options it is given, it gives the job's own tables."""
    given = {**loader.tables, "grains": job.grains}
    given.update(minion_mods=given.pop("modules"), runner=given.pop("runners"))
    return {name: lambda *_, it=it, **__: it for name, it in given.items()}


def _native(kind: str, module: str, function: str) -> Any:
    """A function of `salt.modules.X` or `salt.states.X`."""
    name = f"{_MODULES.get(module, module)}.{function.rstrip('_')}"
    name = _FUNCTIONS.get(name, name)
    if function.startswith("__") or not ask_host("is_native", kind=kind, name=name):
        raise AttributeError(f"Brine lacks `salt.{kind}.{module}.{function}`")
    return native(kind, name, is_direct=True)


def install() -> None:
    sys.meta_path.insert(0, _Importer())
    for name, level in _LOG_LEVELS.items():
        setattr(logging, name.upper(), level)
        setattr(logging.Logger, name, _logging_at(level))
    log = logging.Logger._log

    def log_as_salt(
        *args: Any, exc_info_on_loglevel: Any = None, **kwargs: Any
    ) -> None:
        log(*args, **kwargs)

    setattr(logging.Logger, "_log", log_as_salt)  # noqa: B010


def _logging_at(level: int) -> Any:
    return lambda logger, *args, **kwargs: logger.log(level, *args, **kwargs)


def uninstall() -> None:
    """Leaves the name `salt` to an installed Salt."""
    sys.meta_path[:] = [it for it in sys.meta_path if not isinstance(it, _Importer)]
