"""Records how stock Salt compiles, runs and prints the cases of states.yaml.

Run it with the Python of a Salt 3008.4 installation. It uses a temporary folder and no network.
"""

import contextlib
import copy
import io
import json
import logging
import os
import shlex
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

os.environ["SHELL"] = "/bin/sh"  # Salt reads it on import.

import salt.config
import salt.minion
import salt.output
import salt.utils.args
import salt.utils.yaml

HERE = Path(__file__).resolve().parent
CRATES = HERE.parents[1] / "crates"
# What differs from run to run.
FIXED = {"start_time": "12:00:00.000000", "duration": 412.5, "pid": 7}
PRINTED = [
    "commands",
    "commands in a dry run",
    "test states",
    "empty file",
    "no top file",
    "missing sls",
    "parallel",
    "retry to no avail",
    "names",
    "unknown function",
]
STYLES: list[dict[str, object]] = [
    {},
    {"color": True},
    {"state_output": "terse", "color": True},
    {"state_output": "mixed"},
    {"state_output": "changes"},
    {"state_output": "full_id", "state_output_profile": False},
    {"state_output": "terse_id", "state_output_profile": False},
    {"state_verbose": False},
    {
        "state_output": "filter",
        "state_output_terse": "False,None",
        "state_output_exclude": "True,None",
    },
]


def minion_options(root: Path, options: dict[str, Any]) -> Any:
    config = {
        "id": "web1",
        "master": "127.0.0.1",
        "root_dir": str(root / "salt"),
        "file_client": "local",
        "file_roots": {"base": [str(root / "files")], "prod": [str(root / "prod")]},
        "pillar_roots": {"base": [str(root / "pillar")]},
        "fileserver_list_cache_time": 0,
        "enable_fqdns_grains": False,
        **options,
    }
    (root / "minion").write_text(json.dumps(config))
    return salt.config.minion_config(str(root / "minion"))


def lay_out(root: Path, case: dict[str, Any]) -> None:
    for folder in [
        "files",
        "prod",
        "pillar",
        "dir",
        "salt/var/cache/salt/minion/files",
    ]:
        shutil.rmtree(root / folder, ignore_errors=True)
        (root / folder).mkdir(parents=True)
        for name, text in case.get(folder, {}).items():
            path = root / folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text.replace("@DIR@", str(root / "dir")).encode())


def steady(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: FIXED.get(key, steady(item)) for key, item in value.items()}
    if isinstance(value, list):
        return [steady(item) for item in value]
    return value


def record(root: Path, name: str, case: dict[str, Any]) -> dict[str, Any]:
    case = {"name": name, **case}
    if "sls" in case:
        case["files"] = {**case.get("files", {}), "a.sls": case.pop("sls")}
    words = case["call"] = shlex.split(case.get("call", "state.apply a"))
    lay_out(root, case)
    functions = salt.minion.SMinion(
        minion_options(root, case.get("options", {}))
    ).functions
    args, kwargs = salt.utils.args.parse_input(words[1:], condition=False)
    result = functions[words[0]](*args, **kwargs)
    returned = json.dumps(
        steady(result[: case["errors"]] if "errors" in case else result)
    )
    return {
        **case,
        "return": json.loads(returned.replace(str(root / "dir"), "@DIR@")),
        "retcode": functions.pack["__context__"].get("retcode", 0),
    }


def printings(root: Path, returned: object) -> Iterator[dict[str, object]]:
    for style in STYLES:
        options = {**minion_options(root, {}), "color": False, **style}
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            salt.output.display_output(
                {"web1": copy.deepcopy(returned)}, "highstate", options
            )
        yield {"style": style, "return": returned, "printed": printed.getvalue()}


def save(path: str, lines: list[dict[str, Any]]) -> None:
    (CRATES / path).write_text("".join(json.dumps(line) + "\n" for line in lines))


def main() -> None:
    logging.disable()
    cases = salt.utils.yaml.safe_load((HERE / "states.yaml").read_text())
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        records = {name: record(root, name, case) for name, case in cases.items()}
        save("modules/tests/recorded/states.jsonl", list(records.values()))
        printed = [
            line
            for name in PRINTED
            for line in printings(root, records[name]["return"])
        ]
        save("output/tests/recorded/highstate.jsonl", printed)


if __name__ == "__main__":
    main()
