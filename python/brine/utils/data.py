"""Nested data."""

from __future__ import annotations

from typing import Any, Callable, Iterable, Mapping

from . import stringutils

_MISSING = object()


def traverse_dict_and_list(
    data: Any, key: Any, default: Any = None, delimiter: str = ":"
) -> Any:
    if not isinstance(key, (list, tuple)):
        key = key.split(delimiter) if isinstance(key, str) else [key]
    for step in key:
        data = _child(data, step)
        if data is _MISSING:
            return default
    return data


traverse_dict = traverse_dict_and_list


def _child(data: Any, step: Any) -> Any:
    number = stringutils.to_num(step) if isinstance(step, str) else step
    if isinstance(data, Mapping):
        return data.get(step, data.get(number, _MISSING))
    if not isinstance(data, list):
        return _MISSING
    for item in data:
        if isinstance(item, Mapping) and _child(item, step) is not _MISSING:
            return _child(item, step)
    is_index = isinstance(number, int) and -len(data) <= number < len(data)
    return data[number] if is_index else _MISSING


def compare_dicts(old: Any = None, new: Any = None) -> dict[Any, Any]:
    old, new = old or {}, new or {}
    return {
        key: {"old": old.get(key, ""), "new": new.get(key, "")}
        for key in {**old, **new}
        if old.get(key, _MISSING) != new.get(key, _MISSING)
    }


def compare_lists(old: Any = None, new: Any = None) -> dict[str, Any]:
    old, new = old or [], new or []
    sides = {
        "new": [item for item in new if item not in old],
        "old": [item for item in old if item not in new],
    }
    return {side: items for side, items in sides.items() if items}


def decode(
    data: Any,
    encoding: str | None = None,
    errors: str = "strict",
    keep: bool = False,
    **_: Any,
) -> Any:
    """Makes text of all the bytes in the data."""
    return _convert(data, lambda it: stringutils.to_str(it, encoding, errors), keep)


def encode(
    data: Any,
    encoding: str | None = None,
    errors: str = "strict",
    keep: bool = False,
    **_: Any,
) -> Any:
    """Makes bytes of all the text in the data."""
    return _convert(data, lambda it: stringutils.to_bytes(it, encoding, errors), keep)


decode_dict = decode_list = decode
encode_dict = encode_list = encode


def _convert(data: Any, convert: Callable[[Any], Any], keep: bool) -> Any:
    if isinstance(data, Mapping):
        return dict(_convert(list(data.items()), convert, keep))
    if isinstance(data, (list, tuple)):
        return [_convert(item, convert, keep) for item in data]
    try:
        return convert(data) if isinstance(data, (str, bytes, bytearray)) else data
    except UnicodeError:
        if keep:
            return data
        raise


def is_true(value: Any = None) -> bool:
    try:
        return float(value) > 0
    except (TypeError, ValueError):
        return value.lower() == "true" if isinstance(value, str) else bool(value)


def is_list(value: Any) -> bool:
    return isinstance(value, list)


def is_iter(thing: Any, ignore: Any = (str,)) -> bool:
    return isinstance(thing, Iterable) and not (ignore and isinstance(thing, ignore))


def is_dictlist(data: Any) -> bool:
    return is_list(data) and all(isinstance(it, dict) and len(it) == 1 for it in data)


def repack_dictlist(data: Any, **_: Any) -> dict[Any, Any]:
    """`[{a: 1}, b]` becomes `{a: 1, b: None}`."""
    if isinstance(data, Mapping):
        return dict(data)
    entries = (it if isinstance(it, Mapping) else {it: None} for it in data)
    return {key: value for entry in entries for key, value in entry.items()}


def exactly_n(items: Iterable[Any], amount: int = 1) -> bool:
    return sum(map(bool, items)) == amount


exactly_one = exactly_n


def sorted_ignorecase(to_sort: Iterable[str]) -> list[str]:
    return sorted(to_sort, key=str.lower)


def stringify(data: Iterable[Any]) -> list[str]:
    return [str(decode(item)) for item in data]
