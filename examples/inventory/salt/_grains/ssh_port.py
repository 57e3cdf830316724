"""The port on which this host's SSH server listens."""

from pathlib import Path
from typing import Any

__opts__: dict[str, Any]


def ssh_port() -> dict[str, int]:
    config = Path(__opts__["root_dir"], "etc/ssh/sshd_config")
    lines = config.read_text().splitlines() if config.exists() else []
    ports = [
        words[1]
        for words in map(str.split, lines)
        if len(words) > 1 and words[0].lower() == "port"
    ]
    return {"ssh_port": int(ports[0]) if ports else 22}
