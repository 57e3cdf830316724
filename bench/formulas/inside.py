"""Runs in the throwaway root, under Salt's Python. It reads a task as JSON, and writes the answer likewise.

program   salt-call or brine
files     to write first, by path
setup     a shell script to run next
calls     each a function and its arguments
resident  Salt starts once, and forks for each call as its daemon does
survey    the answer has the files that the calls changed under this folder
"""

import hashlib
import json
import logging
import os
import stat
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

MAX_SHOWN_BYTES = 200_000
UNSURVEYED = ("/tmp", "/var/cache", "/var/log", "/var/tmp")

Call = Callable[[list[str]], Any]


def by_command() -> Call:
    command = ["salt-call", "--local", "--config-dir=/etc/salt", "--out=json"]

    def call(words: list[str]) -> Any:
        # Not a pipe, which a daemon that a state starts would hold open.
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as log:
            subprocess.run(command + words, stdout=out, stderr=log, check=False)
            out.seek(0)
            log.seek(0)
            try:
                return json.load(out)["local"]
            except ValueError:
                return log.read().decode(errors="replace")

    return call


def by_fork() -> Call:
    import salt.config
    import salt.minion

    logging.disable()
    options = salt.config.minion_config("/etc/salt/minion")
    options["__cli"] = "salt-call"
    functions = salt.minion.SMinion(options).functions
    # What every render imports is loaded beforehand.
    Path("/srv/salt/warm.sls").write_text("{{ salt['pillar.get']('warm', {}) }}")
    answer(functions, ["state.show_sls", "warm"])
    Path("/srv/salt/warm.sls").unlink()

    def call(words: list[str]) -> Any:
        with tempfile.TemporaryFile("w+") as out:
            if os.fork() == 0:
                json.dump(answer(functions, words), out, default=repr)
                out.flush()
                os._exit(0)
            os.wait()
            out.seek(0)
            return json.load(out)

    return call


def answer(functions: Any, words: list[str]) -> Any:
    try:
        return functions[words[0]](*words[1:])
    except Exception as error:  # noqa: BLE001  Whatever Salt raises is its answer.
        return f"ERROR: {error}"


def walk(folder: Path) -> Iterator[tuple[Path, os.stat_result]]:
    for path in sorted(folder.iterdir()):
        if str(path) not in UNSURVEYED and not path.is_mount():
            status = path.lstat()
            yield path, status
            if stat.S_ISDIR(status.st_mode):
                yield from walk(path)


def mark(status: os.stat_result) -> tuple[int, ...]:
    """It changes with a file, but not with what a folder holds."""
    moment = 0 if stat.S_ISDIR(status.st_mode) else status.st_ctime_ns
    return moment, status.st_mode, status.st_uid, status.st_gid


def describe(path: Path, status: os.stat_result) -> dict[str, str]:
    content = b""
    if stat.S_ISLNK(status.st_mode):
        content = bytes(path.readlink())
    elif stat.S_ISREG(status.st_mode):
        content = path.read_bytes()
    is_shown = len(content) <= MAX_SHOWN_BYTES and b"\0" not in content
    return {
        "access": f"{stat.filemode(status.st_mode)} {status.st_uid}:{status.st_gid}",
        "content": content.decode(errors="surrogateescape")
        if is_shown
        else hashlib.sha256(content).hexdigest(),
    }


def main() -> None:
    task = json.load(sys.stdin)
    # Brine answers to this name too, and a formula may run it.
    Path("/run/bin/salt-call").symlink_to(task["program"])
    for name, text in task["files"].items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    subprocess.run(["sh", "-ec", task.get("setup", "")], stdout=sys.stderr, check=True)
    surveyed = Path(task["survey"]) if "survey" in task else None
    before = dict(walk(surveyed)) if surveyed else {}

    is_forked = task.get("resident") and task["program"].endswith("salt-call")
    call = by_fork() if is_forked else by_command()
    returns, seconds = [], []
    for words in task["calls"]:
        start = time.perf_counter()
        returns.append(call(words))
        seconds.append(time.perf_counter() - start)

    after = dict(walk(surveyed)) if surveyed else {}
    files: dict[str, Any] = {str(path): "removed" for path in before.keys() - after}
    for path, status in after.items():
        if path not in before or mark(before[path]) != mark(status):
            files[str(path)] = describe(path, status)
    files = dict(sorted(files.items()))
    json.dump({"returns": returns, "seconds": seconds, "files": files}, sys.stdout)


if __name__ == "__main__":
    main()
