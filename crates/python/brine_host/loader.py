"""Loads users' files, as Salt's loader does."""

from __future__ import annotations

import functools
import importlib
import inspect
import linecache
import os
import site
import sys
import sysconfig
from types import CodeType, ModuleType
from typing import Any, NamedTuple

from brine._node import ask_host
from brine.exceptions import CommandExecutionError, SaltInvocationError

from . import job
from .channel import trace
from .functions import Function, Functions


class Unavailable(SaltInvocationError):
    """A module has declined to load."""


class Module(NamedTuple):
    names: list[str]
    functions: dict[str, Function]


_loaded: dict[str, Module] = {}
_first_path, _installed = list(sys.path), sysconfig.get_path("purelib")
# Where users' files may import each other from.
_folders: set[str] = set()
# Of the state modules. While a state runs, they all see its `__env__` and `__low__`.
state_globals: list[dict[str, Any]] = []
running_state: dict[str, Any] = {"__env__": "base"}


def function(kind: str, path: str, name: str) -> Function:
    return load(kind, path).functions[name]


tables = {
    kind: Functions(kind, function)
    for kind in ("modules", "states", "utils", "runners", "returners")
}


def load(kind: str, path: str) -> Module:
    if path not in _loaded:
        _loaded[path] = _load(kind, path)
    return _loaded[path]


def shared_globals(kind: str) -> dict[str, Any]:
    """Also lets the code that gets them import from `_utils`."""
    if not _folders:
        folders = ask_host("utils_folders")
        _folders.update(folders)
        sys.path.extend(folders)
    return {
        "__salt__": tables["runners" if kind == "runners" else "modules"],
        "__states__": tables["states"],
        "__utils__": tables["utils"],
        "__ret__": tables["returners"],
        "__grains__": job.grains,
        "__pillar__": job.pillar,
        "__opts__": job.opts,
        "__context__": job.context,
        "__proxy__": {},
    }


@functools.lru_cache(maxsize=256)
def compiled(source: str | bytes, name: str) -> CodeType:
    return compile(source, name, "exec", dont_inherit=True)


def describe(function: Function) -> dict[str, Any]:
    """`parameters` has the name, whether it is positional, and any default."""
    try:
        found = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        found = list(
            inspect.signature(lambda *args, **kwargs: None).parameters.values()
        )
    return {
        "doc": function.__doc__,
        "takes_rest": any(it.kind == it.VAR_POSITIONAL for it in found),
        "takes_keywords": any(it.kind == it.VAR_KEYWORD for it in found),
        "parameters": [
            [it.name, it.kind != it.KEYWORD_ONLY]
            + ([] if it.default is it.empty else [_shown(it.default)])
            for it in found
            if it.kind not in (it.VAR_POSITIONAL, it.VAR_KEYWORD)
        ],
    }


def _shown(default: Any) -> Any:
    is_plain = isinstance(default, (type(None), str, int, float, list, tuple, dict))
    return default if is_plain else repr(default)


def _load(kind: str, path: str) -> Module:
    place = (
        os.path.dirname(path) if path.endswith("/__init__.py") else path[: -len(".py")]
    )
    folder, stem = os.path.split(place)
    module = ModuleType(f"salt.loaded.ext.{kind}.{stem}")
    own = vars(module)
    own.update(shared_globals(kind), __file__=path)
    if path.endswith("/__init__.py"):
        own.update(__path__=[place], __package__=module.__name__)
    sys.modules[module.__name__] = module
    _folders.add(folder)
    # Last, so that a file named as the library that it wraps can import that.
    sys.path.append(folder)
    try:
        with open(path, "rb") as file:
            exec(compiled(file.read(), path), own)
        if isinstance(own["__opts__"], dict):
            for key, default in own["__opts__"].items():
                job.opts.setdefault(key, default)
        # A grains module has no `__salt__` in Salt, and may have made its own.
        own.update(
            shared_globals(kind),
            **{"__salt__": own["__salt__"]} if kind == "grains" else {},
        )
        if inspect.isfunction(own.get("__init__")):
            own["__init__"](job.opts)
        verdict = own["__virtual__"]() if "__virtual__" in own else stem
    except BaseException as error:  # noqa: BLE001
        raise CommandExecutionError(trace(error)) from None
    finally:
        if folder in sys.path:
            sys.path.remove(folder)
    verdict, reason = verdict[:2] if isinstance(verdict, tuple) else (verdict, None)
    name = own.get("__virtualname__") if "__virtual__" in own else None
    name = name or (verdict if verdict and isinstance(verdict, str) else stem)
    if not verdict:
        because = "" if reason is None else f": {reason}"
        raise Unavailable(f"'{name}' __virtual__ returned False{because}")
    if kind == "states":
        own.update(running_state)
        state_globals.append(own)
    return Module([name, *own.get("__virtual_aliases__", ())], _offered(module, kind))


def _offered(module: ModuleType, kind: str) -> dict[str, Function]:
    own = vars(module)
    aliases = own.get("__func_alias__", {})

    def is_offered(name: str) -> bool:
        value = own[name]
        if name.startswith("_") or not callable(value):
            return False
        if inspect.isclass(value):
            return kind == "utils"
        # What it has only imported is not its to offer.
        home = getattr(value, "__module__", None) or ""
        is_own = home.startswith(module.__name__) or isinstance(
            value, functools.partial
        )
        return is_own or "<locals>" in getattr(value, "__qualname__", "")

    names = filter(is_offered, sorted(own.get("__load__", own)))
    return {aliases.get(name, name): own[name] for name in names}


def _forget() -> None:
    """From here on, users' files are read again and new libraries are found."""
    prefixes = tuple(os.path.join(folder, "") for folder in _folders)
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(prefixes):
            del sys.modules[name]
    for collection in (_loaded, _folders, state_globals):
        collection.clear()
    linecache.clearcache()
    importlib.invalidate_caches()
    sys.path[:] = _first_path
    # Python leaves out a folder of packages that did not exist when it started.
    if _installed not in sys.path:
        site.addsitedir(_installed)


job.on_change["modules"].append(_forget)
