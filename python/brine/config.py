"""Reads a node's config folder, as far as a client needs to."""

from __future__ import annotations

import glob
import json
import os
import re
from typing import Any, Mapping

from .exceptions import SaltException
from .utils import yaml

_SCALAR = re.compile(
    r"""^(\w+):[ \t]+["']?([^\s"'#{\[|>].*?)["']?(?:[ \t]+#.*)?\s*$""", re.MULTILINE
)


def config_dir() -> str:
    """The folder that the command line reads without `-c`."""
    names = ["master", "minion", "master.d", "minion.d", "topology.yaml"]
    is_ours = any(os.path.exists(f"/etc/brine/{name}") for name in names)
    default = "/etc/brine" if is_ours or not os.path.isdir("/etc/salt") else "/etc/salt"
    return os.environ.get("SALT_CONFIG_DIR") or default


def master_config(path: str | None = None, *_: Any, **__: Any) -> dict[str, Any]:
    return _load(path, "master")


def minion_config(path: str | None = None, *_: Any, **__: Any) -> dict[str, Any]:
    return _load(path, "minion")


client_config = master_config


def socket_path(opts: Mapping[str, Any]) -> str:
    """A relay and its own minion share one socket, which the relay's config places."""
    master = os.path.join(opts.get("config_dir", ""), "master")
    if opts.get("__role") == "minion" and _files(master):
        opts = master_config(master)
    root = os.path.abspath(opts.get("root_dir") or "/")
    folder = os.path.join(opts.get("sock_dir") or "/var/run", "brine")
    if not folder.startswith(os.path.join(root, "")):
        folder = os.path.join(root, folder.lstrip("/"))
    return os.path.join(folder, "node.sock")


def _load(path: str | None, role: str) -> dict[str, Any]:
    # Scripts name Salt's usual file, also on hosts whose config has moved.
    if path is None or (path == f"/etc/salt/{role}" and not _files(path)):
        path = os.path.join(config_dir(), role)
    folder = os.path.dirname(os.path.abspath(path))
    opts: dict[str, Any] = {"transport": "zeromq", "sock_dir": "/var/run", "timeout": 5}
    for name in _files(path):
        opts.update(_read(name))
    opts.update({"__role": role, "conf_file": path, "config_dir": folder})
    return opts


def _files(path: str) -> list[str]:
    included = sorted(glob.glob(glob.escape(f"{path}.d") + "/*.conf"))
    return [name for name in [os.fspath(path), *included] if os.path.isfile(name)]


def _read(path: str) -> dict[str, Any]:
    """Without a reader of YAML, gives only the top level's scalars, as text."""
    with open(path, encoding="utf-8") as file:
        text = file.read()
    try:
        return dict(yaml.safe_load(text) or {})
    except SaltException:
        return dict(json.loads(text) if text.startswith("{") else _SCALAR.findall(text))
