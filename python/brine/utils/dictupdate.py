"""Merges dicts."""

from __future__ import annotations

import copy
from typing import Any, Mapping


def update(
    dest: Any, upd: Any, recursive_update: bool = True, merge_lists: bool = False
) -> Any:
    """Changes `dest`, and gives it."""
    if not isinstance(dest, Mapping) or not isinstance(upd, Mapping):
        raise TypeError("Cannot update using non-dict types in dictupdate.update()")
    target: Any = dest
    for key, new in upd.items():
        old = target.get(key) if recursive_update else None
        if isinstance(old, Mapping) and isinstance(new, Mapping):
            new = update(old, new, merge_lists=merge_lists)
        elif merge_lists and isinstance(old, list) and isinstance(new, list):
            new = old + [item for item in new if item not in old]
        target[key] = new
    return target


def merge_recurse(obj_a: Any, obj_b: Any, merge_lists: bool = False) -> Any:
    return update(copy.deepcopy(obj_a), obj_b, merge_lists=merge_lists)


def merge_overwrite(obj_a: Any, obj_b: Any, merge_lists: bool = False) -> Any:
    return copy.deepcopy({**obj_a, **obj_b})


def merge_list(obj_a: Any, obj_b: Any) -> Any:
    return {key: [it, obj_b[key]] if key in obj_b else it for key, it in obj_a.items()}


def merge(
    obj_a: Any,
    obj_b: Any,
    strategy: str = "smart",
    renderer: str = "yaml",
    merge_lists: bool = False,
) -> Any:
    if strategy == "list":
        return merge_list(obj_a, obj_b)
    if strategy == "overwrite":
        return merge_overwrite(obj_a, obj_b)
    return merge_recurse(obj_a, obj_b, merge_lists and strategy != "none")


def ensure_dict_key(in_dict: Any, keys: str, delimiter: str = ":", **_: Any) -> Any:
    _descend(in_dict, keys.split(delimiter))
    return in_dict


def set_dict_key_value(
    in_dict: Any, keys: str, value: Any, delimiter: str = ":", **_: Any
) -> Any:
    *parents, last = keys.split(delimiter)
    _descend(in_dict, parents)[last] = value
    return in_dict


def update_dict_key_value(
    in_dict: Any, keys: str, value: Any, delimiter: str = ":", **_: Any
) -> Any:
    _descend(in_dict, keys.split(delimiter)).update(value)
    return in_dict


def append_dict_key_value(
    in_dict: Any, keys: str, value: Any, delimiter: str = ":", **_: Any
) -> Any:
    return extend_dict_key_value(in_dict, keys, [value], delimiter)


def extend_dict_key_value(
    in_dict: Any, keys: str, value: Any, delimiter: str = ":", **_: Any
) -> Any:
    *parents, last = keys.split(delimiter)
    parent = _descend(in_dict, parents)
    parent[last] = [*(parent.get(last) or []), *value]
    return in_dict


def _descend(data: Any, keys: list[str]) -> Any:
    for key in keys:
        if not isinstance(data.get(key), dict):
            data[key] = {}
        data = data[key]
    return data
