"""What the current job has shown us of itself: Salt's dunder dicts."""

from __future__ import annotations

import contextlib
import copy
import os
from typing import Any, Callable, Iterator, Mapping, MutableMapping

from brine._node import ask_host


class Fetched(MutableMapping[Any, Any]):
    """A dict that the node sends when it is first used."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._data: dict[Any, Any] | None = None

    def value(self) -> dict[Any, Any]:
        if self._data is None:
            self._data = ask_host(self._name)
        return self._data

    def forget(self) -> None:
        self._data = None

    def copy(self) -> dict[Any, Any]:
        return dict(self.value())

    __copy__ = copy

    def __deepcopy__(self, memo: Any) -> dict[Any, Any]:
        return copy.deepcopy(self.value(), memo)

    def __getitem__(self, key: Any) -> Any:
        return self.value()[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        self.value()[key] = value

    def __delitem__(self, key: Any) -> None:
        del self.value()[key]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.value())

    def __len__(self) -> int:
        return len(self.value())

    def __repr__(self) -> str:
        return repr(self.value())


class Options(Fetched):
    """`test` follows the call, and user code may set it for the states that it calls."""

    is_test = False

    def value(self) -> dict[Any, Any]:
        options = super().value()
        options["test"] = self.is_test
        return options

    def __getitem__(self, key: Any) -> Any:
        if key == "test":
            return self.is_test
        if key in ("grains", "pillar"):
            return (grains if key == "grains" else pillar).value()
        return super().__getitem__(key)

    def __setitem__(self, key: Any, value: Any) -> None:
        if key == "test":
            self.is_test = value
        else:
            super().__setitem__(key, value)


grains, pillar, opts = Fetched("grains"), Fetched("pillar"), Options("opts")
lowstate = Fetched("lowstate")
context: dict[Any, Any] = {}
_first_environment = dict(os.environb)

# What to do when the node says that something of that name has changed.
on_change: dict[str, list[Callable[[], Any]]] = {
    "job": [context.clear, lambda: _restore_environment()],
    "modules": [],
    "grains": [grains.forget],
    "pillar": [pillar.forget],
    "opts": [opts.forget],
    "lowstate": [lowstate.forget],
    "environment": [lambda: _set_environment(ask_host("environment"))],
}


def catch_up(changed: list[str]) -> None:
    for name in changed:
        for action in on_change[name]:
            action()


def call_node(request: str, name: str, args: Any, kwargs: Mapping[str, Any]) -> Any:
    """Runs a function or a state that is not in this process."""
    given = {key: value for key, value in kwargs.items() if not key.startswith("__")}
    reply = ask_host(request, name=name, args=args, kwargs=given, test=opts.is_test)
    catch_up(reply["changed"])
    if reply["retcode"]:
        context["retcode"] = reply["retcode"]
    return reply["value"]


@contextlib.contextmanager
def testing(is_test: bool) -> Iterator[None]:
    outer, opts.is_test = opts.is_test, is_test
    try:
        yield
    finally:
        opts.is_test = outer


def _set_environment(changes: Mapping[bytes, bytes | None]) -> None:
    for name, value in changes.items():
        if value is None:
            os.environb.pop(name, None)
        else:
            os.environb[name] = value


def _restore_environment() -> None:
    if os.environb != _first_environment:
        _set_environment({**dict.fromkeys(os.environb), **_first_environment})
