"""MessagePack, as far as a node speaks it."""

from __future__ import annotations

import datetime
import struct
from collections.abc import Iterable, Mapping
from typing import Any

# A node reads 128 levels, and its messages need a few of them.
MAX_DEPTH = 120

_CONSTANTS = {0xC0: None, 0xC2: False, 0xC3: True}
_NUMBERS = {0xCA + i: struct.Struct(">" + code) for i, code in enumerate("fdBHIQbhiq")}
# The kind that each marker begins, and the bytes of its length.
_SIZED = {
    0xC4: (bytes, 1),
    0xC5: (bytes, 2),
    0xC6: (bytes, 4),
    0xD9: (str, 1),
    0xDA: (str, 2),
    0xDB: (str, 4),
    0xDC: (list, 2),
    0xDD: (list, 4),
    0xDE: (dict, 2),
    0xDF: (dict, 4),
}


def pack(value: Any) -> bytes:
    """Any collection becomes a list or a dict, and any other object its text."""
    out = bytearray()
    _write(out, value, MAX_DEPTH)
    return bytes(out)


def unpack(data: bytes) -> Any:
    return _read(data, 0)[0]


def _write(out: bytearray, value: Any, levels: int) -> None:
    if isinstance(value, str):
        try:
            data = value.encode()
        except UnicodeEncodeError:
            # Such as a file name that is not UTF-8.
            return _write(out, value.encode(errors="surrogateescape"), levels)
        out += struct.pack(">BI", 0xDB, len(data)) + data
    elif value is None:
        out.append(0xC0)
    elif isinstance(value, bool):
        out.append(0xC2 + value)
    elif isinstance(value, int) and -(2**63) <= value < 2**64:
        out += (
            struct.pack(">Bq", 0xD3, value)
            if value < 0
            else struct.pack(">BQ", 0xCF, value)
        )
    elif isinstance(value, float):
        out += struct.pack(">Bd", 0xCB, value)
    elif isinstance(value, (bytes, bytearray)):
        out += struct.pack(">BI", 0xC6, len(value)) + value
    elif levels == 0:
        raise ValueError(f"the data nests over {MAX_DEPTH} levels deep")
    elif isinstance(value, Mapping):
        pairs = list(value.items())
        out += struct.pack(">BI", 0xDF, len(pairs))
        for key, item in pairs:
            _write(out, key, levels - 1)
            _write(out, item, levels - 1)
    elif isinstance(value, Iterable) and type(value).__module__ != "ipaddress":
        items = list(value)
        out += struct.pack(">BI", 0xDD, len(items))
        for item in items:
            _write(out, item, levels - 1)
    elif isinstance(value, (datetime.date, datetime.time)):
        _write(out, value.isoformat(), levels)
    else:
        _write(out, str(value), levels)


def _read(data: bytes, at: int) -> tuple[Any, int]:
    marker, at = data[at], at + 1
    kind: type
    if 0xA0 <= marker < 0xC0:
        kind, size = str, marker - 0xA0
    elif marker < 0x80:
        return marker, at
    elif marker < 0xA0:
        kind, size = dict if marker < 0x90 else list, marker & 0x0F
    elif marker >= 0xE0:
        return marker - 0x100, at
    elif marker in _CONSTANTS:
        return _CONSTANTS[marker], at
    elif marker in _NUMBERS:
        number = _NUMBERS[marker]
        return number.unpack_from(data, at)[0], at + number.size
    else:
        kind, width = _SIZED[marker]
        size, at = int.from_bytes(data[at : at + width], "big"), at + width
    if kind is str:
        return data[at : at + size].decode(), at + size
    if kind is bytes:
        return data[at : at + size], at + size
    items = []
    for _ in range(size if kind is list else size * 2):
        item, at = _read(data, at)
        items.append(item)
    if kind is list:
        return items, at
    keys = (tuple(key) if isinstance(key, list) else key for key in items[::2])
    return dict(zip(keys, items[1::2])), at
