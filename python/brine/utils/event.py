"""Listens to a node's events, and fires them."""

from __future__ import annotations

import collections
import fnmatch
import re
import time
from typing import Any, Callable, Iterator, Mapping

from .. import _node, config
from ..exceptions import SaltClientError, SaltInvocationError

# Of the events that are subscribed to and not yet asked for. The oldest are dropped.
MAX_PENDING_EVENTS = 100_000

_MATCHERS: dict[str, Callable[[str, str], Any]] = {
    "startswith": str.startswith,
    "endswith": str.endswith,
    "find": lambda tag, wanted: wanted in tag,
    "regex": lambda tag, wanted: re.match(wanted, tag),
    "fnmatch": fnmatch.fnmatch,
}


class SaltEvent:
    def __init__(
        self,
        node: str = "master",
        sock_dir: str | None = None,
        opts: Mapping[str, Any] | None = None,
        listen: bool = True,
        **_: Any,
    ) -> None:
        load = config.minion_config if node == "minion" else config.master_config
        self.opts = opts or ({"sock_dir": sock_dir} if sock_dir else load())
        self._events: _node.Replies | None = None
        self._subscribed: list[tuple[str, str | None]] = []
        self._pending: collections.deque[Any] = collections.deque(
            [], MAX_PENDING_EVENTS
        )
        if listen:
            self.connect_pub()

    def connect_pub(self, timeout: float | None = None) -> bool:
        """Returns once the node is keeping events for this listener."""
        if self._events is None or self._events.has_ended:
            self._events = _node.submit(self.opts, {"client": "events"})
            self._events.next()
        return True

    def subscribe(self, tag: str, match_type: str | None = None) -> None:
        """Keeps such events while `get_event` waits for others."""
        self._subscribed.append((tag, match_type))

    def unsubscribe(self, tag: str, match_type: str | None = None) -> None:
        self._subscribed = [it for it in self._subscribed if it != (tag, match_type)]

    def get_event(
        self,
        wait: float | None = 5,
        tag: str = "",
        full: bool = False,
        match_type: str | None = None,
        no_block: bool = False,
        auto_reconnect: bool = False,
    ) -> Any:
        """The next event with this tag, or None after `wait` seconds. 0 is for ever."""
        deadline = time.monotonic() + wait if wait else None
        kept = (it for it in self._pending if self._matches(it, tag, match_type))
        event = next(kept, None)
        if event is not None:
            self._pending.remove(event)
        while event is None:
            left = None if deadline is None else max(deadline - time.monotonic(), 0)
            event = self._receive(0 if no_block else left, auto_reconnect)
            if event is None or not self._matches(event, tag, match_type):
                if event and any(self._matches(event, *it) for it in self._subscribed):
                    self._pending.append(event)
                if left == 0 or (event is None and no_block):
                    return None
                event = None
        return event if full else event["data"]

    def get_event_noblock(self) -> Any:
        return self.get_event(full=True, no_block=True)

    def get_event_block(self) -> Any:
        return self.get_event(wait=0, full=True)

    def iter_events(
        self,
        tag: str = "",
        full: bool = False,
        match_type: str | None = None,
        auto_reconnect: bool = False,
    ) -> Iterator[Any]:
        while True:
            yield self.get_event(0, tag, full, match_type, False, auto_reconnect)

    def fire_event(
        self, data: Mapping[str, Any], tag: str, timeout: Any = None
    ) -> bool:
        if not tag or not isinstance(data, Mapping):
            raise ValueError("an event needs a tag, and a dict as its data")
        client = "fire"
        # On a minion, this tag means the event inside it, for the master.
        if tag == "fire_master":
            client, tag, data = "send", data["tag"], data["data"]
        _node.ask(self.opts, {"client": client, "tag": tag, "data": data})
        return True

    def fire_master(
        self, data: Mapping[str, Any], tag: str, timeout: Any = None
    ) -> bool:
        return self.fire_event({"tag": tag, "data": data}, "fire_master")

    def destroy(self) -> None:
        if self._events is not None:
            self._events.close()

    close_pub = destroy

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *_: object) -> None:
        self.destroy()

    def _receive(self, timeout: float | None, auto_reconnect: bool) -> Any:
        try:
            self.connect_pub()
            reply = self._events and self._events.next(timeout)
        except SaltClientError:
            if not auto_reconnect:
                raise
            time.sleep(1 if timeout is None else min(timeout, 1))
            return None
        return reply[0] if reply else None

    def _matches(self, event: Any, wanted: str, match_type: str | None) -> bool:
        name = match_type or self.opts.get("event_match_type") or "startswith"
        if name not in _MATCHERS:
            raise SaltInvocationError(
                f"match_type must be one of {', '.join(_MATCHERS)}"
            )
        return bool(_MATCHERS[name](event["tag"], wanted))


class MasterEvent(SaltEvent):
    def __init__(
        self, sock_dir: str | None, opts: Any = None, listen: bool = True, **_: Any
    ) -> None:
        super().__init__("master", sock_dir, opts, listen)


class MinionEvent(SaltEvent):
    def __init__(self, opts: Any, listen: bool = True, **_: Any) -> None:
        super().__init__("minion", None, opts, listen)


def get_event(
    node: str,
    sock_dir: str | None = None,
    opts: Any = None,
    listen: bool = True,
    **_: Any,
) -> SaltEvent:
    return SaltEvent(node, sock_dir, opts, listen)


def get_master_event(
    opts: Any, sock_dir: str | None = None, listen: bool = True, **_: Any
) -> SaltEvent:
    return MasterEvent(sock_dir, opts, listen)


def tagify(suffix: Any = "", prefix: str = "", base: str = "salt") -> str:
    parts = [base, prefix, *(suffix if isinstance(suffix, list) else [suffix])]
    return "/".join(str(part) for part in parts if part)
