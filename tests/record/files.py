"""Runs the cases of crates/modules/tests/recorded/file-cases.yaml on stock Salt, into files.jsonl.

Run it as root with the Python of a Salt 3008.4 installation. It uses a temporary folder and no network.
"""

import json
import logging
import os
import re
import stat
import tempfile
from pathlib import Path
from typing import Any

import salt.config
import salt.exceptions
import salt.state
import salt.utils.yaml

RECORDED = Path(__file__).resolve().parents[2] / "crates/modules/tests/recorded"
CASE_KEYS = {"before", "differs", "unordered"}


def lay_out(root: Path, files: dict[str, Any]) -> None:
    for name, given in files.items():
        path, spec = root / name, given if isinstance(given, dict) else {"text": given}
        path.parent.mkdir(parents=True, exist_ok=True)
        if "folder" in spec:
            path.mkdir()
        elif "link" in spec:
            path.symlink_to(spec["link"])
        elif "same" in spec:
            path.hardlink_to(root / spec["same"])
        elif "hex" in spec:
            path.write_bytes(bytes.fromhex(spec["hex"]))
        else:
            path.write_bytes(spec["text"].encode())
        os.lchown(path, spec.get("uid", -1), spec.get("gid", -1))
        if "mode" in spec:
            path.chmod(int(spec["mode"], 8))
        if "time" in spec:
            os.utime(path, (spec["time"], spec["time"]))


def describe(path: Path) -> str:
    found = path.lstat()
    if path.is_symlink():
        content = f"-> {path.readlink()}"
    elif path.is_file():
        content = f"x{found.st_nlink} {path.read_bytes().decode('latin-1')}"
    else:
        content = "folder" if path.is_dir() else "special"
    return f"{stat.S_IMODE(found.st_mode):o} {found.st_uid}:{found.st_gid} {content}"


def snapshot(root: Path) -> dict[str, str]:
    paths = sorted(root.rglob("*"))
    return {str(path.relative_to(root)): describe(path) for path in paths}


def run_states(runner: Any, states: list[dict[str, Any]], root: Path) -> list[Any]:
    high = {}
    for number, state in enumerate(states):
        ((function, given),) = state.items()
        arguments = {"name": f"{root}/f", "order": number + 1, **given}
        high[f"s{number}"] = {
            "file": [function, *({key: value} for key, value in arguments.items())],
            "__sls__": "case",
            "__env__": "base",
        }
    runner.state_con.clear()
    runner.dependency_dag = type(runner.dependency_dag)()
    runner.pre = {}
    results = runner.call_high(json.loads(json.dumps(high)))
    return [
        {
            "result": result["result"],
            "comment": without_traceback(result["comment"]),
            "changes": {k: v for k, v in result["changes"].items() if k != "pid"},
        }
        for _, result in sorted(results.items())
    ]


def without_traceback(comment: str) -> str:
    if not comment.startswith("An exception occurred in this state"):
        return comment
    return comment.strip().splitlines()[-1].split(": ", 1)[1]


def record(case: dict[str, Any], root: Path, dry: Any, real: Any) -> dict[str, Any]:
    lay_out(root, case.get("before", {}))
    if "call" in case:
        function, *arguments = case["call"]
        try:
            value = real.functions[f"file.{function}"](
                *arguments, **case.get("with", {})
            )
        except salt.exceptions.CommandExecutionError as error:
            value = f"ERROR: {error}"
        return {"real": value, "after": snapshot(root)}
    states = case.get("states") or [
        {key: value} for key, value in case.items() if key not in CASE_KEYS
    ]
    return {
        "test": run_states(dry, states, root),
        "real": run_states(real, states, root),
        "after": snapshot(root),
        "again": run_states(real, states, root),
    }


def state_runner(folder: Path, pillar: dict[str, Any], *, test: bool) -> Any:
    config = {
        "id": "web1",
        "root_dir": str(folder),
        "file_client": "local",
        "file_roots": {"base": [str(folder / "roots")]},
        "pillar_roots": {"base": []},
        "test": test,
    }
    (folder / "minion").write_text(json.dumps(config))
    opts = salt.config.minion_config(str(folder / "minion"))
    opts["grains"] = {"id": "web1", "kernel": "Linux", "os": "", "os_family": ""}
    Path(opts["cachedir"]).mkdir(parents=True, exist_ok=True)
    return salt.state.State(opts, initial_pillar=pillar)


def main() -> None:
    logging.disable()
    os.umask(0o022)
    data = salt.utils.yaml.safe_load((RECORDED / "file-cases.yaml").read_text())
    lines = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        lay_out(folder / "roots", data["roots"])
        dry = state_runner(folder, data["pillar"], test=True)
        real = state_runner(folder, data["pillar"], test=False)
        for title, case in data["cases"].items():
            root = Path(tempfile.mkdtemp(dir=folder))
            placed = json.loads(re.sub("(?<!E)@", str(root), json.dumps(case)))
            result = {"case": title, **record(placed, root, dry, real)}
            lines.append(json.dumps(result).replace(str(root), "@") + "\n")
    text = re.sub(r"/tmp/__salt\.tmp\.\w+", "TEMPORARY", "".join(lines))
    (RECORDED / "files.jsonl").write_text(text)


if __name__ == "__main__":
    main()
