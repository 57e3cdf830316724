"""Compares versions."""

from __future__ import annotations

import functools
import logging
import operator
import re
from typing import Any, Callable

_OPERATORS = {
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">=": operator.ge,
    ">": operator.gt,
}
_BEFORE_RELEASE = ("dev", "a", "alpha", "b", "beta", "pre", "rc")


@functools.total_ordering
class LooseVersion:
    """Numbers and words, compared one by one."""

    def __init__(self, vstring: Any) -> None:
        self.vstring = str(vstring)
        parts = re.findall(r"\d+|[a-zA-Z]+", self.vstring)
        self.version = [int(part) if part.isdigit() else part for part in parts]

    def _key(self) -> list[Any]:
        return [(isinstance(part, int), part) for part in self.version]

    def __eq__(self, other: object) -> bool:
        return self._key() == type(self)(other)._key()

    def __lt__(self, other: object) -> bool:
        return self._key() < type(self)(other)._key()

    def __hash__(self) -> int:
        return hash(tuple(self._key()))

    def __str__(self) -> str:
        return self.vstring


class Version(LooseVersion):
    """Python's order, in which 1.0rc1 comes before 1.0, and that equals 1.0.0."""

    def _key(self) -> list[Any]:
        key: list[Any] = []
        for part in [*self.version, ""]:
            if isinstance(part, int):
                key.append((2, part))
            elif part != "v":
                while key[-1:] == [(2, 0)]:
                    key.pop()
                is_early = part in _BEFORE_RELEASE
                key.append((0, _BEFORE_RELEASE.index(part)) if is_early else (1, part))
        return key


parse = StrictVersion = Version


def version_cmp(pkg1: Any, pkg2: Any, ignore_epoch: bool = False) -> int:
    one, other = (
        LooseVersion(str(it).split(":", 1)[-1] if ignore_epoch else it)
        for it in (pkg1, pkg2)
    )
    return (one > other) - (one < other)


def compare(
    ver1: Any = "",
    oper: str = "==",
    ver2: Any = "",
    cmp_func: Callable[..., Any] | None = None,
    ignore_epoch: bool = False,
) -> bool:
    order = (cmp_func or version_cmp)(ver1, ver2, ignore_epoch=ignore_epoch)
    return oper in _OPERATORS and order is not None and bool(_OPERATORS[oper](order, 0))


def warn_until(version: Any, message: str, *_: Any, **__: Any) -> None:
    logging.getLogger(__name__).warning(message.replace("{version}", str(version)))
