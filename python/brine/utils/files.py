"""Files."""

from __future__ import annotations

import contextlib
import fcntl
import os
import shutil
import tempfile
from typing import IO, Any, Iterator


def fopen(path: Any, mode: str = "r", *args: Any, **options: Any) -> IO[Any]:
    """`open`, with UTF-8 for text."""
    if "b" not in mode:
        options.setdefault("encoding", "utf-8")
    return open(path, mode, *args, **options)


@contextlib.contextmanager
def flopen(path: Any, mode: str = "r", *args: Any, **options: Any) -> Iterator[IO[Any]]:
    """`fopen` under a lock, which is shared unless it is for writing."""

    def open_locked(name: str, flags: int) -> int:
        descriptor = os.open(name, flags & ~os.O_TRUNC, 0o666)
        is_reading = flags & os.O_ACCMODE == os.O_RDONLY
        fcntl.flock(descriptor, fcntl.LOCK_SH if is_reading else fcntl.LOCK_EX)
        # Only now, so that the lock's earlier holder never sees an empty file.
        if flags & os.O_TRUNC:
            os.ftruncate(descriptor, 0)
        return descriptor

    with fopen(path, mode, *args, opener=open_locked, **options) as file:
        yield file


@contextlib.contextmanager
def fpopen(
    path: Any,
    *args: Any,
    uid: int = -1,
    gid: int = -1,
    mode: Any = None,
    **options: Any,
) -> Iterator[IO[Any]]:
    """`fopen` that also sets the file's owner and permissions."""
    with fopen(path, *args, **options) as file:
        os.fchown(file.fileno(), uid, gid)
        if mode is not None:
            os.fchmod(file.fileno(), mode)
        yield file


def mkstemp(*args: Any, close_fd: bool = True, **options: Any) -> Any:
    descriptor, path = tempfile.mkstemp(*args, **options)
    if not close_fd:
        return descriptor, path
    os.close(descriptor)
    return path


@contextlib.contextmanager
def set_umask(mask: int | None) -> Iterator[None]:
    old = None if mask is None else os.umask(mask)
    try:
        yield
    finally:
        if old is not None:
            os.umask(old)


def remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.remove(path)


def safe_rm(path: str) -> None:
    with contextlib.suppress(OSError):
        os.remove(path)


def rm_rf(path: str) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    else:
        os.remove(path)


def is_empty(path: str) -> bool:
    return os.path.exists(path) and os.path.getsize(path) == 0


def is_binary(path: str) -> bool:
    from . import stringutils

    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return stringutils.is_binary(file.read(2048))


def normalize_mode(mode: Any) -> str | None:
    return None if mode is None else str(mode).strip("\"'").lstrip("0o").zfill(4)


rename = os.replace
