"""Records what a stock minion does in the scenarios of crates/modules/tests/scenarios.

Run it as root, with the names of scenarios or with none for all. It needs what tests/run installs: the Debian root,
of which each scenario gets a throwaway copy, and Salt in $SALT_VENVS or target/salt. Folders in $PYTHONPATH are
passed on, for libraries that Salt's modules need: the MySQL scenario needs one with sqlparse and
PyMySQL 1.1.1, made by `pip install --target FOLDER`. Salt's mysql.query fails with PyMySQL 1.2.

A scenario's lines run in order. One that ends in a backslash goes on in the next.

    salt RELEASE         as the first line, records from that release
    FUNCTION ARGS        as on the command line
    state STATE ARGS     through state.single
    shape FUNCTION ARGS  of its return, only the keys and types count
    $ SCRIPT             its stdout counts
    mask REGEX           from here on, what matches in a return's JSON (one line, keys sorted) does not count
    config YAML          from here on, a new minion has these settings, such as {grains: {os_family: RedHat}}
    # COMMENT
"""

import json
import logging
import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

REPOSITORY = Path(__file__).resolve().parents[2]
TESTS = REPOSITORY / "crates/modules/tests"
DEFAULT_RELEASE = "3008.4"


def read_scenario(name: str) -> tuple[str, list[str]]:
    text = (TESTS / f"scenarios/{name}.txt").read_text()
    lines = [
        line.replace("\\\n", "\n")
        for line in re.split(r"(?<!\\)\n", text)
        if line and line[0] != "#"
    ]
    if lines[0].startswith("salt "):
        return lines[0].split()[1], lines[1:]
    return DEFAULT_RELEASE, lines


def start_minion(options: dict[str, Any]) -> Any:
    import salt.config
    import salt.minion

    root = Path(tempfile.mkdtemp(dir="/run"))
    config = {"id": "web1", "root_dir": str(root), "file_client": "local"}
    roots = {
        "file_roots": {"base": ["/srv/salt"]},
        "pillar_roots": {"base": ["/srv/pillar"]},
    }
    (root / "minion").write_text(json.dumps(config | roots | options))
    return salt.minion.SMinion(salt.config.minion_config(str(root / "minion")))


def call(minion: Any, words: list[str]) -> Any:
    import salt.exceptions
    import salt.utils.args

    # Salt keeps caches there, for the length of one job.
    minion.functions.pack["__context__"].clear()
    args, kwargs = salt.utils.args.parse_input(words[1:], condition=False)
    try:
        returned = minion.functions[words[0]](*args, **kwargs)
    except salt.exceptions.CommandExecutionError as error:
        return f"ERROR: {error}"
    except salt.exceptions.SaltInvocationError as error:
        return f"ERROR executing '{words[0]}': {error}"
    if words[0] == "state.single" and isinstance(returned, dict):
        (report,) = returned.values()
        return {key: report[key] for key in ("result", "comment", "changes")}
    return returned


def shape(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: shape(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [shape(item) for item in value[:1]]
    return type(value).__name__


def record(lines: list[str]) -> list[dict[str, Any]]:
    import yaml

    logging.disable()
    options: dict[str, Any] = {}
    minion = None
    steps: list[dict[str, Any]] = []
    for line in lines:
        first, _, rest = line.partition(" ")
        if first == "$":
            steps.append(
                {
                    "shell": rest,
                    "return": subprocess.check_output(["sh", "-ec", rest], text=True),
                }
            )
        elif first == "mask":
            steps.append({"mask": rest})
        elif first == "config":
            options, minion = yaml.safe_load(rest), None
            steps.append({"config": options})
        else:
            # As late as can be, since Salt loads only the modules whose programs it finds.
            minion = minion or start_minion(options)
            words = shlex.split(rest if first == "shape" else line)
            words[0] = "state.single" if words[0] == "state" else words[0]
            returned = call(minion, words)
            is_shape = first == "shape"
            steps.append(
                {"shape": words, "return": shape(returned)}
                if is_shape
                else {"words": words, "return": returned}
            )
    return steps


def main() -> None:
    recorded = TESTS / "recorded/scenarios"
    if sys.argv[1:2] == ["--inside"]:
        sys.path += sys.argv[3:]
        steps = record(read_scenario(sys.argv[2])[1])
        (recorded / f"{sys.argv[2]}.jsonl").write_text(
            "".join(json.dumps(step) + "\n" for step in steps)
        )
        return
    venvs = Path(os.environ.get("SALT_VENVS", REPOSITORY / "target/salt")).resolve()
    libraries = [
        folder for folder in os.environ.get("PYTHONPATH", "").split(":") if folder
    ]
    env = os.environ | {
        "SALT_VENVS": str(venvs),
        "SHARE": " ".join(libraries),
        "WRITABLE": str(recorded),
    }
    for name in sys.argv[1:] or sorted(
        path.stem for path in TESTS.glob("scenarios/*.txt")
    ):
        python = venvs / read_scenario(name)[0] / "bin/python"
        script = Path(__file__).resolve()
        subprocess.check_call(
            [TESTS / "debian-root/enter", python, script, "--inside", name, *libraries],
            env=env,
        )


if __name__ == "__main__":
    main()
