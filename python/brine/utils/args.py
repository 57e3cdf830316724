"""Arguments."""

from __future__ import annotations

import inspect
import shlex
from typing import Any, Callable, NamedTuple

from ..exceptions import SaltInvocationError


class ArgSpec(NamedTuple):
    args: list[str]
    varargs: str | None
    keywords: str | None
    defaults: tuple[Any, ...] | None


def clean_kwargs(**kwargs: Any) -> dict[str, Any]:
    """Without `__pub_jid` and its kin."""
    return {key: value for key, value in kwargs.items() if not key.startswith("__")}


def invalid_kwargs(invalid: Any, raise_exc: bool = True) -> str:
    if isinstance(invalid, dict):
        invalid = [f"{key}={value}" for key, value in invalid.items()]
    message = f"The following keyword arguments are not valid: {', '.join(invalid)}"
    if raise_exc:
        raise SaltInvocationError(message)
    return message


def split_input(val: Any, mapper: Callable[[Any], Any] | None = None) -> list[Any]:
    """A list, or a text with commas between the items."""
    items = val if isinstance(val, list) else [it.strip() for it in str(val).split(",")]
    return list(map(mapper, items)) if mapper else items


def shlex_split(s: Any, **options: Any) -> Any:
    return shlex.split(s, **options) if isinstance(s, str) else s


def get_function_argspec(func: Callable[..., Any], **_: Any) -> ArgSpec:
    return ArgSpec(*inspect.getfullargspec(inspect.unwrap(func))[:4])
