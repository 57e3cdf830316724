"""Records stock Salt's pillar, and the functions that templates use, for the cases in pillar-cases.yaml.

Run it with the Python of a Salt 3008.4 installation. It uses a temporary folder and no network.
"""

import json
import logging
import os
import tempfile
from pathlib import Path
from typing import Any

import salt.config
import salt.pillar
import salt.utils.yaml
from functions import OUTPUT, local_minion, record_call

ENVIRONMENTS = ("base", "prod")


def write_files(folder: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def configuration(root: Path, case: dict[str, Any]) -> str:
    config = {
        "root_dir": "ROOT",
        "cachedir": "ROOT/cache",
        "file_roots": {name: [f"ROOT/files/{name}"] for name in ENVIRONMENTS},
        "pillar_roots": {name: [f"ROOT/pillar/{name}"] for name in ENVIRONMENTS},
        **case.get("options", {}),
    }
    return json.dumps(config).replace("ROOT", str(root))


def record_tree(root: Path, case: dict[str, Any], grains: Any) -> dict[str, Any]:
    top = json.dumps({"base": {"*": case.get("top", ["a"])}})
    write_files(root / "pillar", {"base/top.sls": top, **case["files"]})
    write_files(root, {"master": configuration(root, case)})
    compiler = salt.pillar.Pillar(
        salt.config.master_config(str(root / "master")),
        {**grains, "id": "web1"},
        "web1",
        case.get("saltenv"),
        pillarenv=case.get("pillarenv"),
        pillar_override=case.get("overrides"),
    )
    pillar = compiler.compile_pillar()
    # The lines after the first are a renderer's own.
    errors = [error.splitlines()[0] for error in pillar.pop("_errors", [])]
    return {"pillar": json.dumps(pillar), "errors": list(dict.fromkeys(errors))}


def record_calls(root: Path, case: dict[str, Any], grains: Any) -> list[str]:
    write_files(root / "pillar", case["pillar"])
    write_files(root / "files", case["files"])
    write_files(root, {"minion.d/case.conf": configuration(root, case)})
    write_files(root, {"grains": json.dumps(grains)})
    for folder in case["folders"]:
        (root / "files" / folder).mkdir()
    for link, target in case["links"].items():
        (root / "files" / link).symlink_to(target)
    minion = local_minion(root)
    lines = case["calls"].replace("ROOT", str(root)).splitlines()
    answers = [json.dumps(record_call(minion, line)) for line in lines]
    return [answer.replace(str(root), "ROOT") for answer in answers]


def main() -> None:
    logging.disable()
    os.umask(0o022)
    cases = salt.utils.yaml.safe_load((OUTPUT / "pillar-cases.yaml").read_text())
    lines = []
    for name, case in cases["trees"].items():
        with tempfile.TemporaryDirectory() as root:
            answer = record_tree(Path(root), case, cases["grains"])
            lines.append(json.dumps({"tree": name, **answer}))
    with tempfile.TemporaryDirectory() as root:
        lines += record_calls(Path(root), cases["minion"], cases["grains"])
    (OUTPUT / "pillar.jsonl").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
