"""Runs functions on minions."""

from __future__ import annotations

import functools
import types
from typing import Any, Iterator, Mapping, Sequence

from . import _node, config
from .exceptions import SaltClientError

# Of a call's further keywords, those that have a meaning for a node.
_PASSED_ON = (
    "timeout",
    "batch",
    "batch_wait",
    "subset",
    "ttl",
    "sites",
    "failhard",
    "ret_config",
    "ret_kwargs",
)
_CREDENTIALS = ("eauth", "username", "password", "token")


class LocalClient:
    """Does what `brine exec` does. Its methods take the arguments of Salt's."""

    def __init__(
        self,
        c_path: str | None = None,
        mopts: Mapping[str, Any] | None = None,
        **_: Any,
    ) -> None:
        self.opts = mopts or config.client_config(c_path)

    def cmd(
        self,
        tgt: Any,
        fun: Any,
        arg: Sequence[Any] = (),
        timeout: float | None = None,
        tgt_type: str = "glob",
        ret: str = "",
        jid: str = "",
        full_return: bool = False,
        kwarg: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> dict[str, Any]:
        """Waits for all the minions. One that did not return has False."""
        low = _low(tgt, fun, arg, tgt_type, ret, kwarg, timeout=timeout, **kwargs)
        returns = {}
        for reply in self._returns(low):
            value = _entry(reply) if full_return else reply["ret"]
            returns[reply["id"]] = False if reply.get("failed") else value
        return returns

    def cmd_iter(
        self,
        tgt: Any,
        fun: Any,
        arg: Sequence[Any] = (),
        timeout: float | None = None,
        tgt_type: str = "glob",
        ret: str = "",
        kwarg: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> Iterator[dict[str, Any]]:
        """Yields `{id: {ret, retcode, jid}}` as each minion returns."""
        low = _low(tgt, fun, arg, tgt_type, ret, kwarg, timeout=timeout, **kwargs)
        for reply, _ in _node.submit(self.opts, low):
            if "id" not in reply:
                if not reply or kwargs.get("yield_pub_data"):
                    yield reply
            elif not reply.get("failed"):
                yield {reply["id"]: _entry(reply)}
            elif kwargs.get("expect_minions"):
                yield {reply["id"]: {"failed": True}}

    cmd_iter_no_block = cmd_iter

    def cmd_batch(
        self,
        tgt: Any,
        fun: Any,
        arg: Sequence[Any] = (),
        tgt_type: str = "glob",
        ret: str = "",
        kwarg: Mapping[str, Any] | None = None,
        batch: Any = "10%",
        **kwargs: Any,
    ) -> Iterator[dict[str, Any]]:
        """Yields `{id: return}`, with so many minions running at a time."""
        low = _low(tgt, fun, arg, tgt_type, ret, kwarg, batch=batch, **kwargs)
        for reply in self._returns(low):
            yield {reply["id"]: {} if reply.get("failed") else reply["ret"]}

    def cmd_subset(
        self,
        tgt: Any,
        fun: Any,
        arg: Sequence[Any] = (),
        tgt_type: str = "glob",
        ret: str = "",
        kwarg: Mapping[str, Any] | None = None,
        subset: int = 3,
        **kwargs: Any,
    ) -> dict[str, Any]:
        """Like `cmd`, on so many of the minions at random."""
        kwargs.update(tgt_type=tgt_type, ret=ret, kwarg=kwarg, subset=subset)
        return self.cmd(tgt, fun, arg, **kwargs)

    def cmd_async(
        self,
        tgt: Any,
        fun: Any,
        arg: Sequence[Any] = (),
        tgt_type: str = "glob",
        ret: str = "",
        jid: str = "",
        kwarg: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> Any:
        """Gives the job's id, or 0 if no minion matched."""
        job = self.run_job(tgt, fun, arg, tgt_type, ret, kwarg=kwarg, **kwargs)
        return job.get("jid", 0)

    def run_job(
        self,
        tgt: Any,
        fun: Any,
        arg: Sequence[Any] = (),
        tgt_type: str = "glob",
        ret: str = "",
        timeout: float | None = None,
        jid: str = "",
        kwarg: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> dict[str, Any]:
        """Starts a job, and gives its `jid` and `minions`."""
        low = _low(tgt, fun, arg, tgt_type, ret, kwarg, timeout=timeout, **kwargs)
        return dict(_node.ask(self.opts, {**low, "client": "local_async"})[0])

    def get_cache_returns(self, jid: str) -> dict[str, Any]:
        """Gives `{id: {ret}}` for the minions that have returned so far."""
        low = {"client": "runner", "fun": "jobs.list_job", "kwarg": {"jid": str(jid)}}
        results = _node.ask(self.opts, low)[0].get("Result", {})
        return {name: {"ret": it["return"]} for name, it in results.items()}

    def destroy(self) -> None:
        """A client holds nothing open between calls."""

    def __enter__(self) -> LocalClient:  # noqa: PYI034
        return self

    def __exit__(self, *_: object) -> None:
        self.destroy()

    def _returns(self, low: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
        return (reply for reply, _ in _node.submit(self.opts, low) if "id" in reply)


class Caller:
    """Runs functions on this host's own minion."""

    def __init__(
        self, c_path: str | None = None, mopts: Mapping[str, Any] | None = None
    ) -> None:
        self.opts = mopts or config.minion_config(c_path)

    def cmd(self, fun: str, /, *args: Any, **kwargs: Any) -> Any:
        if _node.host is not None and _node.ask_host("opts")["__role"] == "minion":
            return _node.call_function(fun, args, kwargs)
        low = {"client": "call", "fun": fun, "arg": args, "kwarg": kwargs}
        return _node.ask(self.opts, low)[0]

    function = cmd

    @property
    def sminion(self) -> Any:
        """For the older `caller.sminion.functions[name](...)`."""
        return types.SimpleNamespace(opts=self.opts, functions=_Functions(self))


class _Functions:
    def __init__(self, caller: Caller) -> None:
        self._caller = caller

    def __getitem__(self, name: str) -> Any:
        return functools.partial(self._caller.cmd, name)


def get_local_client(
    c_path: str | None = None, mopts: Mapping[str, Any] | None = None, **_: Any
) -> LocalClient:
    return LocalClient(c_path, mopts)


def refuse_credentials(given: Mapping[str, Any]) -> None:
    if any(given.get(key) for key in _CREDENTIALS):
        raise SaltClientError("a node knows its client by the Unix user, not by eauth")


def _low(
    tgt: Any, fun: Any, arg: Any, tgt_type: str, ret: str, kwarg: Any, **others: Any
) -> dict[str, Any]:
    refuse_credentials(others)
    return {
        "client": "local",
        "tgt": tgt,
        "tgt_type": others.get("expr_form") or tgt_type,
        "fun": fun,
        "arg": arg,
        "kwarg": kwarg,
        "ret": ret or None,
        **{key: others.get(key) for key in _PASSED_ON},
    }


def _entry(reply: Mapping[str, Any]) -> dict[str, Any]:
    return {key: reply[key] for key in ("ret", "retcode", "jid") if key in reply}
