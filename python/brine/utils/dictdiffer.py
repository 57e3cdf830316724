"""Compares dicts."""

from __future__ import annotations

from typing import Any, Iterable, Mapping


class DictDiffer:
    """Sorts the keys of the top level."""

    def __init__(self, current_dict: Mapping[Any, Any], past_dict: Mapping[Any, Any]):
        self.current_dict, self.past_dict = current_dict, past_dict
        self.intersect = set(current_dict) & set(past_dict)

    def added(self) -> set[Any]:
        return set(self.current_dict) - self.intersect

    def removed(self) -> set[Any]:
        return set(self.past_dict) - self.intersect

    def changed(self) -> set[Any]:
        return {
            it for it in self.intersect if self.past_dict[it] != self.current_dict[it]
        }

    def unchanged(self) -> set[Any]:
        return self.intersect - self.changed()


diff = DictDiffer


def deep_diff(
    old: Any, new: Any, ignore: Iterable[Any] | None = None
) -> dict[str, Any]:
    """What is only in the one, under `old`, and only in the other, under `new`."""
    ignored = set(ignore or ())

    def own(one: Any, other: Any) -> dict[Any, Any]:
        result = {}
        for key, value in one.items():
            if key in ignored or (key in other and other[key] == value):
                continue
            is_nested = isinstance(value, Mapping) and isinstance(
                other.get(key), Mapping
            )
            result[key] = own(value, other[key]) if is_nested else value
        return result

    sides = {"old": own(old or {}, new or {}), "new": own(new or {}, old or {})}
    return {side: data for side, data in sides.items() if data}
