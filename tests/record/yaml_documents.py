"""Record how Salt 3008 reads YAML, and how it writes YAML and JSON.

This file is not named yaml.py, which would hide PyYAML from every recorder.
"""

import json
import math
import random
import struct
from collections.abc import Iterable, Mapping
from pathlib import Path

import salt.utils.json
import salt.utils.yaml

CRATES = Path(__file__).resolve().parents[2] / "crates"

SCALARS = (
    r"""
yes|No|ON|oFF|y|n|true|TRUE|tRue|~|null|Null|nULL|None|none|0|00|-0|+1|0644|-0644|089|0o17
0_7|0_07|0_|1_000|1__|_1|0x1f|0X1f|-0x_F|0x|0x_|0b101|0b2|22:22|80:80|1:2:3|-1:30|01:30
190:20:30.15|1:30.|1:30.5e+3|1.10|1.|.5|-.5|._5|1e3|1.0e3|1.0e+3|1.E-3|1.0e+999|1_0.0_1
0644.0|1.2.3|.inf|-.INF|.NaN|-.nan|inf|nan|.|-|+|?|:|=|<<|2024-01-02|2024-1-2|2024-13-45
2024-01-02T03:04:05Z|2024-1-2 3:04:05.6 -7:00|2024-01-02 03:04|18446744073709551616
-9223372036854775809|192.0.2.1|::1|a:b|a,b|a?|a #b|a#b|-a|--a|---|--- a|...|é|٣|it's|%a|@a
*|*a|&a|!|!a|! 1|! '1'|'1'|"yes"|''|'it''s'|"a\tb\x41\u00e9\U0001F9C2\0\e\N\_"|"C:\dir"
!!str 1|!!int '12'|!!int x|!!float 1|!!float '1e3'|!!bool 'yEs'|!!bool 1|!!null x
!!binary YWI=|!!binary YWI|!!binary Y|!!timestamp 2024-01-02|!!python/unicode 1
!!python/none ''|!!seq [1]|!!map {a: 1}|!!map [1]|!!seq {a: 1}|!!str [1]|!!seq a
!!omap [b: 1, a: 2]|!!pairs [a: 1, a: 2]|!!omap [1]|[]|{}|[a, b,]|[a: 1]|{a}|{a:1}|{"a":1}
[a|{a|{{ a }}|[[1], {b: [~]}]|{1: a, 1.5: b, ~: c, no: d}|{[a]: 1}|{=: 1}|{'<<': 1}
""".strip()
    .replace("\n", "|")
    .split("|")
)

DOCUMENTS = [
    "",
    "# only a comment\n",
    "---\n",
    "%YAML 1.1\n---\na: 1\n...\n",
    "a: 1\n---\nb: 2\n",
    "a: 1\n---\n",
    "\ufeffa: 1\r\nb:\r\n  - 2\r\n",
    "z:\ny:\n- 1\n-\n- - 2\n- k: v\n  j: w\n",
    "a: |\n  one\n   two\n\nb: |-\n  x\nc: |+\n  x\n\nd: |2\n    x\ne: |\n  end",
    "a: >\n  one\n  two\n\n  three\n    four\nb: >-\n  x\n",
    "a: one\n  two\n\n  three\nb: 'x\n  y'\nc: \"x\\\n  y\"\n",
    "a:\n  b: [1,\n2]\n  c: 'x\ny'\n",
    "? a\n: 1\n? b\n",
    "a: 1\na: 2\n",
    "a:\n  - b: 1\n    'b': 2\n",
    "1: a\n'1': b\n",
    "1: a\n01: b\n",
    "a:\n\tb: 1\n",
    "a:\t1\n",
    "a: b: c\n",
    "a: 1\n b: 2\n",
    "a:\n    b: 1\n  c: 2\n",
    "a: 1\nb\nc: 2\n",
    "a: \x01\n",
    "a: x\xa0y\n",
    "a: &x [1, {b: 2}]\nc: *x\nd: &y 1\n*y : e\n",
    "a: &x 1\nb: &x 2\nc: *x\n",
    "a: &x {p: 1, q: 2, r: 3}\nb:\n  z: 0\n  <<: *x\n  q: 9\n",
    "a: &x {p: 1}\nb: &y {q: 2}\nc: {<<: [*x, *y], r: 3}\n",
    "a: &x {p: 1}\nb: &y {<<: *x, q: 2}\nc: {<<: *y, p: 3}\n",
    "<<: {a: 1}\n<<: {b: 2}\n!!merge c: {d: 3}\n",
    "<<: 1\n",
    "<<: [1]\n",
    "<<:\n",
    "<<: []\na: 1\n",
]

WORDS = [
    *["a", "word", "minion", "x" * 30, "0", "7", "é", "日本", "🧂", "e\u0301", "\xa0"],
    *[" "] * 8,
    *"\n\n'\"\\:#-,[{?",
]
CONTROLS = "\t\r\0\x07\x0b\x0c\x1c\x7f\x85\xad\u2028\u200b\ufeff\ue000\uffff"
FLOATS = [0.0, -0.0, 1e15, 1e16, 1e-4, 1e-5, 1.5e300, 5e-324, 2**-25, 0.1 + 0.2]
FLOATS += [math.inf, -math.inf, math.nan]


def random_text(rng: random.Random) -> str:
    if rng.random() < 0.2:
        return rng.choice(SCALARS)
    words = rng.choice([WORDS[:7] + [" "] * 4, WORDS, WORDS + list(CONTROLS)])
    return "".join(rng.choices(words, k=rng.choice([0, 1, 2, 3, 5, 40])))


def random_value(rng: random.Random, depth: int = 3) -> object:
    """Bytes are always UTF-8, since Salt's nested outputter drops any other."""
    kind = rng.randrange(9 if depth else 5)
    size = rng.randrange(4)
    if kind == 0:
        return rng.choice([None, True, False, 0, -17, 2**64, *FLOATS])
    if kind == 1:
        number = struct.unpack("d", rng.randbytes(8))[0]
        return rng.choice([number, rng.random() * 1000, random_text(rng).encode()])
    if kind < 5:
        return random_text(rng)
    if kind < 7:
        return [random_value(rng, depth - 1) for _ in range(size)]
    # Brine reads a bare key that starts with a false space as a mistake.
    texts = [random_text(rng).lstrip("\xa0\u200b") for _ in range(4)]
    keys: list[list[object]] = [[*texts], [*texts], [10, 9, 2.5, True], [3, "b", None]]
    chosen = rng.sample(rng.choice(keys), size)
    return {key: random_value(rng, depth - 1) for key in chosen}


def as_yaml(value: object) -> str:
    """The form in which a case carries its input: JSON has no bytes or integer keys."""
    text = salt.utils.yaml.safe_dump(
        value, default_flow_style=True, sort_keys=False, width=1 << 30
    )
    return str(text).rstrip("\n")


def save(crate: str, name: str, cases: Iterable[Mapping[str, object]]) -> None:
    lines = "".join(json.dumps(case) + "\n" for case in cases)
    (CRATES / crate / "tests/recorded" / f"{name}.jsonl").write_text(lines)


def without_tuples(value: object) -> object:
    if isinstance(value, (list, tuple)):
        return [without_tuples(item) for item in value]
    if isinstance(value, dict):
        return {key: without_tuples(item) for key, item in value.items()}
    return value


def load_case(text: str) -> dict[str, object]:
    try:
        value = salt.utils.yaml.safe_load(text)
    except (salt.utils.yaml.YAMLError, LookupError, ValueError):
        return {"yaml": text, "repr": None}
    return {"yaml": text, "repr": repr(without_tuples(value))}


def dump_case(rng: random.Random, value: object) -> dict[str, object]:
    indent = rng.choice([None, None, 0, 3, 4, 10])
    ensure_ascii = rng.random() < 0.5
    sort_keys = rng.random() < 0.5
    try:
        json.dumps(value, default=repr, sort_keys=True)
    except TypeError:
        sort_keys = False
    style = {"indent": indent, "ensure_ascii": ensure_ascii, "sort_keys": sort_keys}
    dump = salt.utils.yaml.safe_dump
    return {
        "value": as_yaml(value),
        **style,
        "repr": repr(value),
        "block": dump(value, default_flow_style=False, indent=indent),
        "flow": dump(value, default_flow_style=True, indent=indent),
        "json": salt.utils.json.dumps(value, default=repr, **style),
    }


def main() -> None:
    rng = random.Random(1)
    numerals = [
        "".join(rng.choices("00115789_:.-+exb", k=rng.randint(2, 6)))
        for _ in range(200)
    ]
    documents = DOCUMENTS + [f"k: {text}" for text in SCALARS + numerals]
    save("value", "load", map(load_case, documents))

    values: list[object] = [SCALARS, FLOATS, {"k" * 128: 1, "l" * 129: [1]}]
    values += [bytes(range(256)), {"a": b"", "b": [bytes(100)]}]
    values += [random_value(rng) for _ in range(200)]
    save("value", "dump", (dump_case(rng, value) for value in values))


if __name__ == "__main__":
    main()
