"""Requests to the node: over its Unix socket, or in an extension through its host."""

from __future__ import annotations

import contextlib
import socket
import time
from typing import Any, Callable, Iterator, Mapping

from . import _msgpack
from .exceptions import SaltClientError, SaltException

_VERSION = b"\x01"

# Set in the process that runs extensions: makes one call to the node.
host: Callable[..., Any] | None = None


def ask_host(request: str, **arguments: Any) -> Any:
    if host is None:
        raise SaltException("this works only in an extension that a node runs")
    return host(request, **arguments)


def call_function(name: str, args: Any, kwargs: Mapping[str, Any]) -> Any:
    """Runs an execution function, within an extension's job."""
    return ask_host("function", name=name, args=args, kwargs=kwargs)["value"]


class Replies:
    """The answers to one request. Each is a value and its retcode."""

    has_ended = False

    def next(self, timeout: float | None = None) -> tuple[Any, int] | None:
        """None at the end, or after `timeout` seconds."""
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError

    def __iter__(self) -> Iterator[tuple[Any, int]]:
        with contextlib.closing(self):
            yield from iter(self.next, None)


def submit(opts: Mapping[str, Any], low: Mapping[str, Any]) -> Replies:
    given = {key: value for key, value in low.items() if value is not None}
    return _Direct(opts, given) if host is None else _Hosted(given)


def ask(opts: Mapping[str, Any], low: Mapping[str, Any]) -> tuple[Any, int]:
    with contextlib.closing(submit(opts, low)) as replies:
        reply = replies.next()
    if reply is None:
        raise SaltClientError("the node gave no answer")
    return reply


class _Hosted(Replies):
    def __init__(self, low: Mapping[str, Any]) -> None:
        self._handle = self._ask("submit", low=low)

    def next(self, timeout: float | None = None) -> tuple[Any, int] | None:
        if self.has_ended:
            return None
        reply = self._ask("next", handle=self._handle, timeout=timeout)
        self.has_ended = reply is None
        return (reply[0], reply[1]) if reply else None

    def close(self) -> None:
        if not self.has_ended:
            self.has_ended = True
            self._ask("close", handle=self._handle)

    @staticmethod
    def _ask(request: str, **arguments: Any) -> Any:
        try:
            return ask_host(request, **arguments)
        except SaltException as error:
            raise SaltClientError(str(error)) from None


class _Direct(Replies):
    def __init__(self, opts: Mapping[str, Any], low: Mapping[str, Any]) -> None:
        from .config import socket_path

        path, body = socket_path(opts), _VERSION + _msgpack.pack({"Low": low})
        self._received = bytearray()
        self._socket = socket.socket(socket.AF_UNIX)
        try:
            self._socket.connect(path)
            self._socket.sendall(len(body).to_bytes(4, "big") + body)
        except OSError as error:
            self.close()
            raise SaltClientError(f"cannot reach the node at {path}: {error}") from None

    def next(self, timeout: float | None = None) -> tuple[Any, int] | None:
        frame = None if self.has_ended else self._next_frame(timeout)
        if frame is None:
            return None
        response = _msgpack.unpack(frame[1:]) if frame[:1] == _VERSION else None
        if isinstance(response, dict) and "Value" in response:
            return response["Value"][0], response["Value"][1]
        self.close()
        if response == "Done":
            return None
        if isinstance(response, dict) and "Error" in response:
            raise SaltClientError(response["Error"][0])
        raise SaltClientError("this package and the node are different releases")

    def close(self) -> None:
        self.has_ended = True
        self._socket.close()

    def _next_frame(self, timeout: float | None) -> bytes | None:
        deadline = None if timeout is None else time.monotonic() + timeout
        while True:
            end = 4 + int.from_bytes(self._received[:4], "big")
            if len(self._received) >= end:
                frame = bytes(self._received[4:end])
                del self._received[:end]
                return frame
            left = None if deadline is None else max(deadline - time.monotonic(), 0)
            self._socket.settimeout(left)
            try:
                data = self._socket.recv(1 << 16)
            except (socket.timeout, BlockingIOError):
                return None
            except ConnectionError:
                data = b""
            if not data:
                self.close()
                raise SaltClientError("the node hung up")
            self._received += data
