"""Our end of the protocol that `src/lib.rs` describes."""

from __future__ import annotations

import faulthandler
import logging
import os
import select
import signal
import sys
import threading
import traceback
from typing import Any, Callable, Mapping

from brine import _msgpack, exceptions

# On this signal from the node, we print where we are and die.
_TRACE_SIGNAL = signal.SIGVTALRM

_CLASSES: dict[str, type[Exception]] = {
    "CommandExecutionError": exceptions.CommandExecutionError,
    "SaltInvocationError": exceptions.SaltInvocationError,
    "TypeError": TypeError,
    "Exception": exceptions.SaltException,
}


class Mismatch(TypeError):
    """The arguments do not fit the function that the node called."""


class Channel:
    def __init__(self, descriptor: int, answer: Callable[[str, Any], Any]) -> None:
        self._descriptor, self._answer, self._pid = descriptor, answer, os.getpid()
        self._reader = os.fdopen(descriptor, "rb")
        # User code may have threads. One at a time may speak to the node.
        self._turn, self._writing = threading.RLock(), threading.RLock()
        self.classes = dict(_CLASSES)

    def serve(self) -> None:
        threading.Thread(target=self._end_with_node, daemon=True).start()
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        faulthandler.enable(all_threads=False)
        faulthandler.register(_TRACE_SIGNAL, all_threads=False, chain=True)
        threads, user = threading.active_count(), os.geteuid()
        self._turn.acquire()
        while True:
            _, request, arguments = self._receive()
            self._turn.release()
            reply = self._reply(request, arguments)
            self._turn.acquire()
            if threading.active_count() > threads or os.geteuid() != user:
                self.tell("tainted")
            self._send(reply)

    def ask(self, request: str, /, **arguments: Any) -> Any:
        if os.getpid() != self._pid:
            raise exceptions.SaltException("a forked process cannot call the node")
        with self._turn:
            self._send(_msgpack.pack(["call", request, arguments]))
            kind, *rest = self._receive()
            while kind == "call":
                self._send(self._reply(*rest))
                kind, *rest = self._receive()
        if kind == "raise":
            raise self.classes[rest[0]](rest[1])
        return rest[0]

    def tell(self, *message: Any) -> None:
        if os.getpid() == self._pid:
            self._send(_msgpack.pack(message))

    def _reply(self, request: str, arguments: Mapping[str, Any]) -> bytes:
        try:
            return _msgpack.pack(["return", self._answer(request, arguments)])
        except BaseException as error:  # noqa: BLE001
            return _msgpack.pack(["raise", *_classify(error)])
        finally:
            # A child that user code forked must not answer in our place.
            if os.getpid() != self._pid:
                os._exit(0)

    def _send(self, frame: bytes) -> None:
        data = memoryview(len(frame).to_bytes(4, "big") + frame)
        with self._writing:
            while data:
                data = data[os.write(self._descriptor, data) :]

    def _receive(self) -> Any:
        length = int.from_bytes(self._reader.read(4), "big")
        if length == 0:
            os._exit(0)
        return _msgpack.unpack(self._reader.read(length))

    def _end_with_node(self) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        hangups = select.poll()
        hangups.register(self._descriptor, select.POLLHUP)
        hangups.poll()
        os._exit(1)


class LogHandler(logging.Handler):
    def __init__(self, channel: Channel) -> None:
        super().__init__()
        self._channel = channel
        self.setFormatter(logging.Formatter("%(name)s: %(message)s"))

    def emit(self, record: logging.LogRecord) -> None:
        try:
            self._channel.tell("log", record.levelno, self.format(record))
        except Exception:  # noqa: BLE001
            self.handleError(record)


def trace(error: BaseException) -> str:
    """Its traceback, without our own frames."""
    summary = traceback.TracebackException.from_exception(error)
    ours = ("brine_host/", "<frozen importlib")
    summary.stack[:] = [it for it in summary.stack if not it.filename.startswith(ours)]
    text = "".join(summary.format()).replace("brine.exceptions", "salt.exceptions")
    if isinstance(error, ModuleNotFoundError) and error.name:
        if error.name.startswith("salt."):
            return f"{text}hint: Brine's `salt` package has only the common modules"
        return (
            f"{text}hint: install it for {sys.executable}, or set `python_executable`"
        )
    return text


def _classify(error: BaseException) -> tuple[str, str]:
    # By name, since under `salt_fallback` the classes are Salt's own.
    names = {it.__name__ for it in type(error).__mro__}
    if names & {"CommandExecutionError", "CommandNotFoundError"}:
        return "CommandExecutionError", str(error)
    if "SaltInvocationError" in names:
        return "SaltInvocationError", str(error)
    if isinstance(error, Mismatch):
        return "TypeError", str(error)
    return "Exception", trace(error)
