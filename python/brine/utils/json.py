"""JSON."""

from __future__ import annotations

import json
from typing import IO, Any, Mapping

load, loads = json.load, json.loads


def dumps(obj: Any, **options: Any) -> str:
    return json.dumps(obj, **{"ensure_ascii": False, "default": _as_dict, **options})


def dump(obj: Any, fp: IO[str], **options: Any) -> None:
    fp.write(dumps(obj, **options))


def find_json(raw: str) -> Any:
    """The first list or dict that begins a line, among other text."""
    lines = raw.splitlines()
    for index, line in enumerate(lines):
        if line.lstrip().startswith(("{", "[")):
            try:
                rest = "\n".join(lines[index:]).lstrip()
                return json.JSONDecoder().raw_decode(rest)[0]
            except ValueError:
                continue
    raise ValueError("no JSON was found")


def import_json() -> Any:
    return json


def _as_dict(value: Any) -> dict[Any, Any]:
    """For `__grains__` and its kin."""
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"Object of type {type(value).__name__} is not JSON serializable")
