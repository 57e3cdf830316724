"""Has Salt or Brine do a task in a throwaway Debian root, and compares their answers."""

import argparse
import difflib
import hashlib
import json
import os
import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
INSIDE = HERE / "inside.py"
REPOSITORY = HERE.parents[1]
ENTER = REPOSITORY / "crates/modules/tests/debian-root/enter"
SALT_VENVS = Path(os.environ.get("SALT_VENVS", REPOSITORY / "target/salt")).resolve()
SALT = SALT_VENVS / "3008.4/bin"
MAX_SHOWN_LINES = 20
# The postgres formula names its backups by the time.
CLOCK = re.compile(r"(?<=backup@)[-_:\d]+")


def common_arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path, help="holds a NAME-formula for each")
    parser.add_argument("names", nargs="*", help="only these formulas")
    parser.add_argument(
        "--brine", type=Path, default=REPOSITORY / "target/release/brine"
    )
    parser.add_argument(
        "--cache",
        type=Path,
        help="keeps Salt's answers and times here, and reuses them",
    )
    return parser


@dataclass(frozen=True)
class Products:
    brine: Path
    cache: Path | None
    shared: list[Path]

    def ask(self, product: str, task: dict[str, Any]) -> Any:
        """`task` is for inside.py."""
        program = SALT / "salt-call" if product == "salt" else self.brine.resolve()
        request = json.dumps(task | {"program": str(program)})
        if product != "salt" or not self.cache:
            return json.loads(self.run(request, program))
        key = request.encode() + INSIDE.read_bytes()
        kept = self.cache / hashlib.sha256(key).hexdigest()
        if not kept.exists():
            self.cache.mkdir(parents=True, exist_ok=True)
            kept.write_text(self.run(request, program))
        return json.loads(kept.read_text())

    def run(self, request: str, program: Path) -> str:
        shared = [program.parent, *(path.resolve() for path in self.shared)]
        return subprocess.check_output(
            [
                ENTER,
                SALT / "python",
                "-Wignore",
                INSIDE,
            ],
            input=request,
            text=True,
            env=os.environ
            | {"SALT_VENVS": str(SALT_VENVS), "SHARE": " ".join(map(str, shared))},
        )


def differences(salt: Any, brine: Any, place: str) -> Iterator[str]:
    """Types count, and so does the order of keys."""
    if isinstance(salt, dict) and isinstance(brine, dict):
        for key in salt | brine:
            theirs, ours = (side.get(key, "<nothing>") for side in (salt, brine))
            yield from differences(theirs, ours, f"{place} > {key}")
        if salt.keys() == brine.keys() and list(salt) != list(brine):
            yield from differences(" ".join(salt), " ".join(brine), f"{place} (keys)")
    elif isinstance(salt, list) and isinstance(brine, list) and len(salt) == len(brine):
        for index, (theirs, ours) in enumerate(zip(salt, brine, strict=True)):
            yield from differences(theirs, ours, f"{place} > {index}")
    elif type(salt) is not type(brine) or salt != brine:
        texts = (
            side if isinstance(salt, str) and isinstance(brine, str) else repr(side)
            for side in (salt, brine)
        )
        old, new = (text.split("\n") for text in texts)
        lines = difflib.unified_diff(old, new, "Salt", "Brine", n=0, lineterm="")
        shown = [line[:300] for line in lines if not line.startswith("@@")]
        yield "\n    ".join([place, *shown[2 : 2 + MAX_SHOWN_LINES]])
