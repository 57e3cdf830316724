"""Paths and programs."""

from __future__ import annotations

import os
import shutil
from typing import Iterable

from ..exceptions import CommandNotFoundError

_SYSTEM_PATH = "/sbin:/bin:/usr/sbin:/usr/bin:/usr/local/sbin:/usr/local/bin"

islink, readlink, os_walk = os.path.islink, os.readlink, os.walk


def which(exe: str | None = None) -> str | None:
    folders = filter(None, [os.environ.get("PATH"), _SYSTEM_PATH])
    return shutil.which(exe, path=":".join(folders)) if exe else None


def which_bin(exes: Iterable[str]) -> str | None:
    return next(filter(None, map(which, exes)), None)


def check_or_die(command: str) -> None:
    if not which(command):
        raise CommandNotFoundError(f"'{command}' is not in the path")


def join(*parts: str) -> str:
    """Unlike in `os.path.join`, a later part is never absolute."""
    rest = (part.lstrip("/") for part in parts[1:])
    return os.path.normpath(os.path.join(parts[0], *rest)) if parts else ""


def expand(path: str) -> str:
    return os.path.expanduser(os.path.expandvars(path))
