"""An inventory of hosts: a file for each, with a line for each report."""

import json
from pathlib import Path
from typing import Any

__opts__: dict[str, Any]


def _file(host: str) -> Path:
    # A minion's id never has a slash, but anyone who may call the runner could give one.
    return Path(__opts__["root_dir"], "var/lib/inventory", Path(f"{host}.jsonl").name)


def record(host: str, facts: dict[str, Any]) -> bool:
    """Notes what a host has reported."""
    file = _file(host)
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("a") as lines:
        print(json.dumps({"ssh_port": int(facts["ssh_port"])}), file=lines)
    return True


def get(host: str) -> Any:
    """A host's last report, or nothing."""
    file = _file(host)
    return json.loads(file.read_text().splitlines()[-1]) if file.exists() else {}
