"""What the node can ask of us."""

from __future__ import annotations

import contextlib
import inspect
import linecache
import logging
import os
import sys
from typing import Any, Iterator, Mapping

from brine import _node
from brine.exceptions import CommandExecutionError
from brine.utils.args import invalid_kwargs
from brine.utils.files import set_umask

from . import job, loader, package
from .channel import Channel, LogHandler, Mismatch, trace
from .functions import Function

_channel: Channel
# The state modules whose `mod_init` has said that it is done.
_initialised: set[str] = set()


def serve(descriptor: int) -> None:
    global _channel
    _channel = Channel(descriptor, _answer)
    _node.host = _channel.ask
    logging.root.addHandler(LogHandler(_channel))
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    mask = os.umask(0o022)
    os.umask(mask)
    job.on_change["job"] += [lambda: os.chdir("/"), lambda: os.umask(mask)]
    job.on_change["modules"].append(_initialised.clear)
    package.install()
    _channel.serve()


def _answer(request: str, arguments: Mapping[str, Any]) -> Any:
    given = dict(arguments)
    logging.root.setLevel(given.pop("log_level"))
    job.catch_up(given.pop("changed"))
    with job.testing(given.pop("test")):
        return _REQUESTS[request](**given)


def _load(kind: str, path: str) -> Any:
    names, functions = loader.load(kind, path)
    described = {name: loader.describe(it) for name, it in functions.items()}
    return {"names": names, "functions": described}


def _describe_in_salt(kind: str, name: str) -> Any:
    try:
        return loader.describe(_function(kind, None, name))
    except loader.Unavailable as error:
        return str(error)


def _function(kind: str, path: str | None, name: str) -> Function:
    if path is not None:
        return loader.function(kind, path, name)
    from . import fallback

    return fallback.function(_channel, kind, name)


def _call(
    kind: str, path: str | None, name: str, args: Any, kwargs: Any, publication: Any
) -> Any:
    function = _function(kind, path, name)
    description = loader.describe(function)
    known = {it[0] for it in description["parameters"]}
    if description["takes_keywords"]:
        kwargs.update({f"__pub_{key}": value for key, value in publication.items()})
    elif set(kwargs) - known:
        invalid_kwargs({key: kwargs[key] for key in kwargs if key not in known})
    outer = job.context.pop("retcode", 0)
    try:
        value = function(*args, **kwargs)
        if inspect.isgenerator(value):
            value = list(value)
        retcode = job.context.get("retcode", 0)
    except TypeError as error:
        is_from_body = error.__traceback__ and error.__traceback__.tb_next
        raise error if is_from_body else Mismatch(error) from None
    finally:
        job.context["retcode"] = outer
    return {"value": value, "retcode": retcode}


def _apply(
    path: str | None, name: str, args: Any, kwargs: Any, env: str, low: Any, umask: Any
) -> Any:
    function = _function("states", path, name)
    running = {"__env__": env, "__low__": low, "__running__": {}, "__instance_id__": ""}
    try:
        with _running({**running, "__lowstate__": _Chunks()}), set_umask(umask):
            if path is None:
                from . import fallback

                return fallback.apply(name, args, kwargs, loader.running_state)
            initialise = loader.load("states", path).functions.get("mod_init")
            if initialise and path not in _initialised and initialise(low):
                _initialised.add(path)
            return function(*args, **kwargs)
    except BaseException as error:  # noqa: BLE001
        raise CommandExecutionError(trace(error)) from None


class _Chunks:
    """`__lowstate__`, which few states read."""

    def __getitem__(self, index: Any) -> Any:
        return job.lowstate["chunks"][index]

    def __len__(self) -> int:
        return len(job.lowstate["chunks"])


@contextlib.contextmanager
def _running(state: Mapping[str, Any]) -> Iterator[None]:
    def show(variables: Mapping[str, Any]) -> None:
        for scope in (loader.running_state, *loader.state_globals):
            scope.update(variables)

    outer = dict(loader.running_state)
    show(state)
    try:
        yield
    finally:
        show(outer)


def _render(name: str, text: str, saltenv: str, sls: str, variables: Any) -> Any:
    code = loader.compiled(text, name)
    linecache.cache[name] = (len(text), None, text.splitlines(keepends=True), name)
    scope = loader.shared_globals("render")
    scope.update(__name__="salt.loaded.ext.render", __file__=name, tmplpath=name)
    scope.update(__env__=saltenv, saltenv=saltenv, __sls__=sls, sls=sls)
    scope.update(
        salt=scope["__salt__"], grains=job.grains, pillar=job.pillar, opts=job.opts
    )
    # As true dicts, so that any library can write them out.
    for key in ("grains", "pillar", "opts", "__grains__", "__pillar__"):
        if key in _names_in(code):
            scope[key] = scope[key].value()
    scope.update(variables)
    exec(code, scope)
    # An `import salt.x` has taken the name.
    scope["salt"] = scope["__salt__"]
    if "run" not in scope:
        raise CommandExecutionError("the file has no function `run`")
    return scope["run"]()


def _names_in(code: Any) -> set[str]:
    inner = (_names_in(it) for it in code.co_consts if inspect.iscode(it))
    return set(code.co_names).union(*inner)


_REQUESTS: dict[str, Function] = {
    "load": _load,
    "describe_in_salt": _describe_in_salt,
    "call": _call,
    "apply": _apply,
    "render": _render,
}
