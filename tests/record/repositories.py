"""Records what a masterless Salt minion makes of tests/e2e/git/cases.yaml.

Run it with Salt 3008.4's Python, and GitPython on PYTHONPATH. Arguments name the cases, if not all.
"""

import ast
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

FOLDER = Path(__file__).parent.parent / "e2e/git"
RECORDED = FOLDER / "recorded.json"


def decode_bytes(data: dict[str, object]) -> dict[str, object]:
    """Without a master to decode them, Salt prints bytes as Python writes them."""
    return {
        key: ast.literal_eval(value).decode()
        if isinstance(value, str) and value.startswith("b'")
        else value
        for key, value in data.items()
    }


def record(here: Path, name: str, case: dict[str, object]) -> object:
    root = here / "minions" / name.replace(" ", "-")
    root.mkdir(parents=True)
    config = {
        "id": "web1",
        "root_dir": str(root),
        "file_client": "local",
        "fileserver_backend": ["gitfs" if "gitfs_remotes" in case else "roots"],
        "file_roots": {"base": [f"{here}/roots"]},
        "pillar_roots": {"base": [f"{here}/pillar_roots"]},
    }
    (root / "minion").write_text(json.dumps(config | case))
    program = Path(sys.executable).with_name("salt-call")
    call = ["slsutil.renderer", str(here / "survey")]
    if name.startswith("file_tree"):
        # Its values are bytes, which the survey cannot write.
        call = ["pillar.items", "unmask=True"]
    command = [str(program), "-c", str(root), "--out=json", *call]
    printed = subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout
    return json.loads(printed, object_hook=decode_bytes)["local"]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        here = Path(folder)
        subprocess.run(["sh", str(FOLDER / "repositories.sh"), folder], check=True)
        commit = subprocess.check_output(
            ["git", "-C", f"{here}/one", "rev-parse", "heads/dev"], text=True
        )
        (here / "survey").write_text(
            (FOLDER / "survey.jinja").read_text().replace("COMMIT", commit[:10])
        )
        cases = yaml.safe_load(
            (FOLDER / "cases.yaml").read_text().replace("HERE", folder)
        )
        results = json.loads(RECORDED.read_text()) if sys.argv[1:] else {}
        results |= {
            name: record(here, name, cases[name]) for name in sys.argv[1:] or cases
        }
    lines = [f"{json.dumps(name)}: {json.dumps(results[name])}" for name in cases]
    RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
