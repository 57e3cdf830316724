"""Decorators for an extension's functions."""

from __future__ import annotations

import functools
import importlib
from typing import Any, Callable

from .path import Function, which, which_bin

__all__ = ["depends", "memoize", "which", "which_bin"]


def depends(
    *dependencies: Any, fallback_function: Function | None = None
) -> Callable[[Function], Function | None]:
    """Hides or replaces a function unless each module imports and each flag is true."""

    def is_met(dependency: Any) -> bool:
        try:
            is_name = isinstance(dependency, str)
            return bool(importlib.import_module(dependency) if is_name else dependency)
        except ImportError:
            return False

    def choose(function: Function) -> Function | None:
        own = getattr(function, "__globals__", {})
        needed = [it for it in dependencies if it not in own]
        return function if all(map(is_met, needed)) else fallback_function

    return choose


def memoize(function: Function) -> Function:
    results: dict[str, Any] = {}

    @functools.wraps(function)
    def remembering(*args: Any, **kwargs: Any) -> Any:
        key = repr((args, sorted(kwargs.items())))
        if key not in results:
            results[key] = function(*args, **kwargs)
        return results[key]

    return remembering
