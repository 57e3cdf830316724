"""Record how Salt 3008 reads a function's arguments on the command line."""

import random

import salt.utils.args
from yaml_documents import SCALARS, save

WORDS = [
    *["", " ", " 1", "1 ", " a ", " None", " [1]", " {a: 1}", " 1_0 ", " --- ", "_"],
    *["a=b", "a==b", "a=b=c", "a=", "=a", "1a=2", "_a=1", "a.b-c=1", "a b=1", "é=1"],
    *["-a=1", "a=1\n", "a=1\n2", "a=\n", "a==\n", "a= 1", "a=None", "a=[1, 2]", "a=#"],
    *[
        "#",
        "# a",
        "1 # a",
        "[1] # a",
        "a: b # c",
        "- a # b",
        "~ # a",
        "'#'",
        "{a: '#'}",
    ],
    *["|", "| ", ">", "|-", "| a", "a | b", "- a", "a: b", "a:", "? a", "[", "{", "]"],
    *["a\nb", "1\n", "[1,\n2]", "a\tb", "1\r", "\x1b[0m", "\xa0a", "a\u2028b"],
    *["echo 'a'", '"a" b', "'a' 'b'", "echo $HOME; ls *", "a  b", "&a b", "a && b"],
    *["20240102030405060708", "a=20240102030405060708", "{a: 1, a: 2}", "!!set {a}"],
    *["{__kwarg__: true, a: 1}", "{__kwarg__: false, a: 1}", "raw=[1]", "raw=0644"],
]


def case(words: list[str]) -> dict[str, object]:
    sent = salt.utils.args.parse_input(words, no_parse=["raw"])
    # The minion folds marked dicts into keywords; this does so and leaves other values alone.
    positional: list[object] = []
    keywords: dict[str, object] = {}
    for value in sent:
        if isinstance(value, dict):
            plain, marked = salt.utils.args.parse_input([value], condition=False)
            positional += plain
            keywords |= marked
        else:
            positional.append(value)
    return {"words": words, "positional": repr(positional), "keywords": repr(keywords)}


def main() -> None:
    rng = random.Random(1)
    # Salt makes tuples of ordered maps, which have no form of their own here.
    scalars = [text for text in SCALARS if not text.startswith(("!!omap", "!!pairs"))]
    lines = [[word] for word in WORDS] + [[text, f"k={text}"] for text in scalars]
    lines += [["a=2", "b=3", "{__kwarg__: true, c: 0, a: 1}", "b=4"]]
    lines += [rng.sample(WORDS, 4) for _ in range(40)]
    save("value", "arguments", map(case, lines))


if __name__ == "__main__":
    main()
