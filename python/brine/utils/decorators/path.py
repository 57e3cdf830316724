"""Decorators for functions that need a program."""

from __future__ import annotations

import functools
from typing import Any, Callable, Iterable

from ...exceptions import CommandNotFoundError
from .. import path

Function = Callable[..., Any]


def which_bin(exes: Iterable[str]) -> Callable[[Function], Function]:
    """The function fails unless one of the programs is installed."""
    names = list(exes)

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def checking(*args: Any, **kwargs: Any) -> Any:
            if not path.which_bin(names):
                missing = "' or '".join(names)
                raise CommandNotFoundError(
                    f"The '{missing}' binary was not found in $PATH."
                )
            return function(*args, **kwargs)

        return checking

    return decorate


def which(exe: str) -> Callable[[Function], Function]:
    return which_bin([exe])
