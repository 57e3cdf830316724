"""A formula's checkout, and the files that make a masterless minion use it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Formula:
    folder: Path

    @property
    def name(self) -> str:
        return self.folder.name.removesuffix("-formula")

    def sls_names(self) -> list[str]:
        paths = (
            path.relative_to(self.folder) for path in self.folder.glob("*/**/*.sls")
        )
        return sorted(
            ".".join(path.with_suffix("").parts).removesuffix(".init")
            for path in paths
            if path.parts[0] not in ("test", "dev", "docs", "_pillar")
            and "files" not in path.parts
        )

    def pillars(self) -> list[Path]:
        """The example, and then those of the formula's own tests."""
        tests = sorted(
            self.folder.glob("test/**/pillar/*.sls"),
            key=lambda path: (path.stem not in ("default", self.name), path),
        )
        found = [self.folder / "pillar.example", *tests]
        return [path for path in found if path.exists() and path.stem != "top"]

    def minion_files(
        self, pillar: Path, overrides: dict[str, Any], grains: dict[str, Any]
    ) -> dict[str, str]:
        config = {
            "id": "web1",
            "file_client": "local",
            "file_roots": {"base": [str(self.folder), "/srv/salt"]},
            "pillar_roots": {"base": ["/srv/pillar"]},
            "grains": grains,
        }
        return {
            "/etc/salt/minion": json.dumps(config),
            "/srv/pillar/top.sls": "base: {'*': [example, overrides]}",
            "/srv/pillar/example.sls": pillar.read_text(),
            "/srv/pillar/overrides.sls": json.dumps(overrides),
        }


def formulas_in(folder: Path, names: list[str]) -> list[Formula]:
    found = [
        Formula(path) for path in sorted(folder.resolve().iterdir()) if path.is_dir()
    ]
    if missing := set(names) - {formula.name for formula in found}:
        raise SystemExit(f"{folder} lacks {', '.join(sorted(missing))}")
    return [formula for formula in found if not names or formula.name in names]
