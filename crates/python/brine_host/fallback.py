"""Runs a function of an installed Salt's, in a process of that Salt's Python."""

from __future__ import annotations

import contextlib
import hashlib
import importlib
import os
import sys
import warnings
from typing import Any, Mapping

from brine._node import ask_host
from brine.exceptions import CommandExecutionError

from . import job, package
from .channel import Channel
from .functions import Function, native
from .loader import Unavailable

# Salt's own would look for a Salt master, or keep what they set from us.
_OURS = (
    "event.fire_master event.send grains.setval grains.setvals mine.get mine.send "
    "mine.update pillar.data pillar.items publish.publish saltutil.refresh_grains "
    "saltutil.refresh_modules saltutil.refresh_pillar"
)
_CHUNK_BYTES = 1 << 20

_loaders: dict[str, Any] = {}

for _name in ("modules", "grains", "pillar"):
    job.on_change[_name].append(_loaders.clear)


def function(channel: Channel, kind: str, name: str) -> Function:
    if not _loaders:
        _start(channel)
    for loader in _loaders.values():
        loader.opts["test"] = job.opts.is_test
    if name not in _loaders[kind]:
        raise Unavailable(_loaders[kind].missing_fun_string(name))
    found: Function = _loaders[kind][name]
    return found


def apply(name: str, args: Any, kwargs: Any, running: Mapping[str, Any]) -> Any:
    states = _loaders["states"]
    states.inject_globals = {**running, "__user__": None}
    try:
        return states[name](*args, **kwargs)
    finally:
        states.inject_globals = {}


def _start(channel: Channel) -> None:
    package.uninstall()
    # They are about Salt's own code.
    warnings.showwarning = lambda *_, **__: None
    try:
        config, loader, fileserver, exceptions = (
            importlib.import_module(f"salt.{name}")
            for name in ("config", "loader", "fileserver", "exceptions")
        )
    except ImportError as error:
        message = f"{sys.executable}, from `salt_fallback`, cannot import Salt: {error}"
        raise CommandExecutionError(message) from None
    for name in ("CommandExecutionError", "SaltInvocationError"):
        channel.classes[name] = getattr(exceptions, name)
    # From 3008 on, Salt hides pillar values from any code outside its own state runs.
    with contextlib.suppress(ImportError, AttributeError):
        importlib.import_module("salt.utils.secret").mask_pillar.set(False)
    vars(fileserver)["FSChan"] = _Files
    opts = {**config.DEFAULT_MINION_OPTS, **job.opts.value()}
    cachedir = os.path.join(opts["cachedir"], "salt_fallback")
    os.makedirs(cachedir, mode=0o700, exist_ok=True)
    # A pillar root that is also a file root would make Salt's Jinja read it directly.
    opts.update(
        file_client="local", cachedir=cachedir, file_roots={}, pillar_roots={"": []}
    )
    opts.update(grains=job.grains.value(), pillar=job.pillar.value())
    opts["utils_dirs"] = ask_host("utils_folders")
    utils = loader.utils(opts, context=job.context)
    modules = loader.minion_mods(opts, utils=utils, context=job.context)
    for name in _OURS.split():
        if name in modules and ask_host("is_native", kind="modules", name=name):
            modules[name] = native("modules", name)
    serializers = loader.serializers(opts)
    states = loader.states(opts, modules, utils, serializers, context=job.context)
    returners = loader.returners(opts, modules, context=job.context)
    _loaders.update(utils=utils, modules=modules, states=states, returners=returners)


class _Files:
    """Stands in for Salt's local file server, and gives it the job's `salt://`."""

    def __init__(self, opts: Mapping[str, Any], **_: Any) -> None:
        self._opts = opts

    def send(self, load: Mapping[str, Any], *_: Any, **__: Any) -> Any:
        command, saltenv = load["cmd"].lstrip("_"), load.get("saltenv") or "base"
        if command == "file_envs":
            return ask_host("environments")
        if command == "master_opts":
            return dict(self._opts)
        if command in ("file_list", "dir_list", "file_list_emptydirs", "symlink_list"):
            return _listing(command, saltenv, load.get("prefix", ""))
        if command not in ("serve_file", "file_hash", "file_find"):
            return {}
        name = load["path"]
        path, mode = ask_host("fetch", saltenv=saltenv, path=name) or ("", 0)
        if command == "file_find":
            status = [mode, *os.stat(path)[1:]] if path else None
            return {"path": path, "rel": name if path else "", "stat": status}
        if not path:
            return "" if command == "file_hash" else {"data": "", "dest": ""}
        with open(path, "rb") as file:
            if command == "serve_file":
                file.seek(load["loc"])
                return {"data": file.read(_CHUNK_BYTES), "dest": name}
            digest = hashlib.new(self._opts["hash_type"])
            for chunk in iter(lambda: file.read(_CHUNK_BYTES), b""):
                digest.update(chunk)
        return {"hsum": digest.hexdigest(), "hash_type": digest.name}

    def close(self) -> None:
        pass


def _listing(command: str, saltenv: str, prefix: str) -> Any:
    files, folders, links = ask_host("listing", saltenv=saltenv)
    if command == "symlink_list":
        return {
            path: target for path, target in links.items() if path.startswith(prefix)
        }
    if command == "file_list_emptydirs":
        parents = {os.path.dirname(path) for path in files + folders}
        folders = [folder for folder in folders if folder not in parents]
    paths = files if command == "file_list" else folders
    return [path for path in paths if path.startswith(prefix)]
