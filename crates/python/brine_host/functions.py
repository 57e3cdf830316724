"""`__salt__`, `__states__` and their kin. The node decides what each name means."""

from __future__ import annotations

import importlib
from typing import Any, Callable, Iterator, Mapping

from brine._node import ask_host

from . import job

Function = Callable[..., Any]


class Functions(Mapping[str, Function]):
    def __init__(self, kind: str, load: Callable[[str, str, str], Function]) -> None:
        self._kind, self._load = kind, load
        self._found: dict[str, Function] = {}
        job.on_change["modules"].append(self._found.clear)

    def __getitem__(self, name: str) -> Function:
        if name not in self._found:
            self._found[name] = self._find(name)
        return self._found[name]

    def __setitem__(self, name: str, function: Function) -> None:
        self._found[name] = function

    def __contains__(self, name: object) -> bool:
        if self._kind == "modules" and isinstance(name, str):
            return bool(ask_host("can_run", name=name))
        return super().__contains__(name)

    def __iter__(self) -> Iterator[str]:
        yield from ask_host("names", kind=self._kind)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __bool__(self) -> bool:
        return True

    def __getattr__(self, module: str) -> Any:
        if module.startswith("_"):
            raise AttributeError(module)
        return _Module(self, module)

    def _find(self, name: str) -> Function:
        place = ask_host("locate", kind=self._kind, name=str(name))
        if isinstance(place, list):
            return self._load(self._kind, *place)
        if place:
            return native(self._kind, name)
        if self._kind == "utils":
            module, _, function = name.rpartition(".")
            found: Function | None = _in_package(f"utils.{module}", function)
            if found:
                return found
        raise KeyError(name)


class _Module:
    """For `salt.cmd.run(...)`. In a `#!py` file, `salt` is the package as well."""

    def __init__(self, functions: Functions, name: str) -> None:
        self._functions, self._name = functions, name

    def __getattr__(self, function: str) -> Any:
        name = f"{self._name}.{function}"
        found = self._functions.get(name) or _in_package(self._name, function)
        if found is None:
            raise AttributeError(f"'{name}' is not available.")
        return found


def native(kind: str, name: str, is_direct: bool = False) -> Function:
    """`is_direct` passes by any extension of that name."""
    request = {"states": "state", "runners": "runner"}.get(kind, "function")
    request = f"native_{request}" if is_direct else request

    def call(*args: Any, **kwargs: Any) -> Any:
        return job.call_node(request, name, args, kwargs)

    call.__name__ = name.rpartition(".")[2]
    return call


def _in_package(module: str, name: str) -> Any:
    try:
        return getattr(importlib.import_module(f"salt.{module}"), name, None)
    except ImportError:
        return None
