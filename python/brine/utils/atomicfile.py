"""Replaces a file in one step."""

from __future__ import annotations

import contextlib
import os
import shutil
from typing import IO, Any, Iterator

from . import files


@contextlib.contextmanager
def atomic_open(filename: str, mode: str = "w") -> Iterator[IO[Any]]:
    """The file keeps its owner and permissions, and on an exception its content."""
    if not mode.startswith("w"):
        raise TypeError("Read or append modes don't work with atomic_open")
    draft = files.mkstemp(prefix=".", dir=os.path.dirname(os.path.abspath(filename)))
    try:
        with files.fopen(draft, mode) as file:
            yield file
        with contextlib.suppress(FileNotFoundError):
            old = os.stat(filename)
            os.chown(draft, old.st_uid, old.st_gid)
            shutil.copymode(filename, draft)
        os.replace(draft, filename)
    finally:
        files.remove(draft)
