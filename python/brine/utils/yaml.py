"""YAML, read and written by the node. Outside an extension it takes PyYAML."""

from __future__ import annotations

import importlib
from typing import IO, Any

from .. import _node
from ..exceptions import SaltException
from .stringutils import to_str


class YAMLError(SaltException):
    pass


def safe_load(stream: Any, Loader: Any = None) -> Any:
    text = to_str(stream.read() if hasattr(stream, "read") else stream)
    if _node.host is None:
        return _pyyaml().safe_load(text)
    try:
        return _node.ask_host("load_yaml", text=text)
    except SaltException as error:
        raise YAMLError(error) from None


def safe_dump(data: Any, stream: IO[str] | None = None, **options: Any) -> Any:
    """Of PyYAML's options it has `default_flow_style`, `indent` and `sort_keys`."""
    options.setdefault("default_flow_style", None)
    if _node.host is None:
        return _pyyaml().safe_dump(data, stream, **options)
    text = _node.ask_host(
        "dump_yaml",
        data=data,
        flow=options["default_flow_style"],
        indent=options.get("indent"),
        sort_keys=options.get("sort_keys", True),
    )
    if options.get("explicit_start"):
        text = f"---\n{text}"
    if stream is None:
        return text
    stream.write(text)
    return None


load, dump = safe_load, safe_dump


def _pyyaml() -> Any:
    try:
        return importlib.import_module("yaml")
    except ImportError:
        raise SaltException("outside an extension, YAML needs PyYAML") from None
