"""Text and bytes."""

from __future__ import annotations

import codecs
import difflib
import fnmatch
import re
from typing import Any


def to_bytes(s: Any, encoding: str | None = None, errors: str = "strict") -> bytes:
    if isinstance(s, (bytes, bytearray)):
        return bytes(s)
    return to_str(s).encode(encoding or "utf-8", errors)


def to_str(
    s: Any, encoding: str | None = None, errors: str = "strict", **_: Any
) -> str:
    if isinstance(s, (bytes, bytearray)):
        return s.decode(encoding or "utf-8", errors)
    if isinstance(s, str):
        return s
    raise TypeError(f"expected str, bytes, or bytearray not {type(s)}")


to_unicode = to_str


def to_num(text: Any) -> Any:
    for number in (int, float):
        try:
            return number(text)
        except ValueError:
            continue
    return text


def to_none(text: Any) -> Any:
    return text if str(text).strip() else None


def is_quoted(value: Any) -> str:
    """The quote around the text, or an empty one."""
    is_it = isinstance(value, str) and value[:1] in "'\"" and value[:1] == value[-1:]
    return str(value[:1]) if is_it else ""


def dequote(value: Any) -> Any:
    return value[1:-1] if is_quoted(value) else value


def is_hex(value: Any) -> bool:
    try:
        int(value, 16)
    except (TypeError, ValueError):
        return False
    return True


def is_binary(data: Any) -> bool:
    try:
        return "\0" in codecs.getincrementaldecoder("utf-8")().decode(to_bytes(data))
    except UnicodeError:
        return True


def human_to_bytes(size: Any) -> int:
    """In powers of 1024. 0 for what is no size."""
    found = re.fullmatch(r"(\d+(?:\.\d*)?)\s*([KMGTPEZY]?)(?:I?B)?", str(size).upper())
    power = " KMGTPEZY".index(found[2] or " ") if found else 0
    return int(float(found[1]) * 1024**power) if found else 0


def expr_match(line: str, expr: str) -> bool:
    """By a glob, or else a regular expression."""
    try:
        return fnmatch.fnmatch(line, expr) or bool(re.fullmatch(expr, line))
    except re.error:
        return False


def check_whitelist_blacklist(
    value: str, whitelist: Any = None, blacklist: Any = None
) -> bool:
    def lists(patterns: Any) -> bool:
        patterns = [patterns] if isinstance(patterns, str) else patterns or []
        return any(expr_match(value, pattern) for pattern in patterns)

    return not lists(blacklist) and (not whitelist or lists(whitelist))


def get_diff(a: Any, b: Any, *args: Any, **options: Any) -> str:
    old, new = ([to_str(line) for line in lines] for lines in (a, b))
    return "".join(difflib.unified_diff(old, new, *args, **options))


def camel_to_snake_case(text: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])", "_", text).lower()


def snake_to_camel_case(text: str, uppercamel: bool = False) -> str:
    first, *rest = text.split("_")
    return (first.capitalize() if uppercamel else first) + "".join(
        map(str.capitalize, rest)
    )
