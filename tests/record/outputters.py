"""Record what Salt's outputters print.

Run it under Salt 3008, and under 3006 for the two outputters that 3008 left to an extension.
"""

import contextlib
import io
import random
import tempfile
from collections.abc import Iterator
from pathlib import Path

import salt.config
import salt.output
import salt.version
from yaml_documents import as_yaml, random_value, save

RETURNS: list[object] = [
    *[
        None,
        "",
        "text \n\n",
        1.5,
        [],
        {},
        ["a", ["b", "c\nd"], {"e": ""}],
        "word " * 40,
    ],
    {"web1": True},
    {"web2": "up 3 days\r\nload 0.1\n", "web1": "", "db": None},
    {"web1": {"pid": 71, "retcode": 0, "stderr": "", "stdout": "one\n\n  two"}},
    {
        "web1": {
            "ipv4": ["192.0.2.1"],
            "gpus": [{"model": "x"}],
            "dns": {},
            "v": [3008, 4],
        }
    },
    {"web1": "\x1b[31mred\x1b[0m \x1b]0;title\x07"},
    {"web1": b"a\r\nb\rc\n\nd\r", "web2": [b"bytes " * 30]},
]
KEY_LISTS: list[object] = [
    {
        "minions": ["web2", "Web3", "web10"],
        "minions_pre": ["new\x1b[2J"],
        "minions_rejected": [],
        "minions_denied": ["web2"],
    },
    {
        "minions_rejected": {"b": "aa:bb", "a": "cc:dd"},
        "local": {"master.pub": "ee:ff"},
    },
    {"minions": {"a": "-----BEGIN PUBLIC KEY-----\nAAAA\n-----END PUBLIC KEY-----\n"}},
    {"other": ["a"]},
    {},
]


def cases(root: Path) -> Iterator[dict[str, object]]:
    config = root / "minion"
    config.write_text(
        f"root_dir: {root}\nid: a\nfile_client: local\nmaster: 127.0.0.1\n"
    )
    defaults = salt.config.minion_config(str(config))
    rng = random.Random(1)

    def case(out: str, value: object, color: bool) -> dict[str, object]:
        indent = rng.choice([None, None, None, -1, 0, 2, 5])
        failed = rng.random() < 0.3
        opts = {**defaults, "color": color}
        if indent is not None:
            opts["output_indent"] = indent
        with contextlib.redirect_stdout(io.StringIO(newline="")) as printed:
            salt.output.display_output(value, out, opts, _retcode=int(failed))
        return {
            "out": out,
            "color": color,
            "indent": indent,
            "failed": failed,
            "value": as_yaml(value),
            "printed": printed.getvalue(),
        }

    if salt.version.__version_info__[0] == 3006:
        for value in RETURNS:
            yield case("newline_values_only", value, False)
        yield case("quiet", {"web1": True}, False)
        return
    for value in KEY_LISTS:
        yield case("key", value, False)
        yield case("key", value, True)
    for out in ["nested", "nested", "json", "yaml", "txt", "raw", "pprint"]:
        for value in RETURNS + [{"web1": random_value(rng)} for _ in range(40)]:
            yield case(out, value, rng.random() < 0.5)


def main() -> None:
    with tempfile.TemporaryDirectory() as root:
        save("output", str(salt.version.__version_info__[0]), cases(Path(root)))


if __name__ == "__main__":
    main()
