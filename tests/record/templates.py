"""Record what Salt 3008 renders for each line of crates/render/tests/cases.txt.

In a case, the sign ⏎ stands for a newline.
"""

import json
import logging
import tempfile
from pathlib import Path

import salt.config
import salt.exceptions
import salt.loader
import salt.template
import salt.utils.yaml

TESTS = Path(__file__).resolve().parents[2] / "crates/render/tests"

# Scripts match on these.
LEADING_WORDS = ("Jinja variable", "Jinja syntax error", "Jinja error")


def write(path: Path, text: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def make_renderers(root: Path) -> object:
    fixture = salt.utils.yaml.safe_load((TESTS / "fixture.yaml").read_text())
    for name, text in fixture["files"].items():
        write(root / "states" / name, text)
    config = {
        "id": "recorder",
        "root_dir": str(root),
        "file_client": "local",
        "file_roots": {"base": [str(root / "states")]},
        "pillar_roots": {"base": []},
    }
    opts = salt.config.minion_config(str(write(root / "minion", json.dumps(config))))
    opts["grains"] = fixture["grains"]
    # Ordered, as pillar is when it comes from the YAML renderer.
    opts["pillar"] = salt.loader.render(opts, {})["yaml"](
        (TESTS / "fixture.yaml").read_text()
    )["pillar"]
    functions = salt.loader.minion_mods(opts, utils=salt.loader.utils(opts))
    return salt.loader.render(opts, functions)


def record(template: str, root: Path, renderers: object) -> dict[str, object]:
    path = write(root / "states/web/conf/site.sls", template)
    try:
        result = salt.template.compile_template(
            str(path), renderers, "jinja", [], [], sls="web.conf.site"
        )
    except salt.exceptions.SaltRenderError as error:
        words = (words for words in LEADING_WORDS if str(error).startswith(words))
        return {"template": template, "error": next(words, "")}
    output = result.read() if hasattr(result, "read") else result
    return {"template": template, "output": output}


def main() -> None:
    logging.disable()
    lines = (TESTS / "cases.txt").read_text().splitlines()
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        renderers = make_renderers(root)
        cases = [record(line.replace("⏎", "\n"), root, renderers) for line in lines]
    text = "".join(json.dumps(case) + "\n" for case in cases)
    (TESTS / "recorded/templates.jsonl").write_text(text)


if __name__ == "__main__":
    main()
