"""Compiles each SLS of some formulas with stock Salt and with Brine, renders their files, and reports what differs.

Run it as root, after tests/run has installed Salt and the Debian root. It fails if anything differs.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from formula import Formula, formulas_in
from products import CLOCK, Products, common_arguments, differences

RENDERED = "/srv/rendered"
# Salt 3008 no longer ships modules such as mysql.
SALTS_LACK = re.compile(r"AliasedLoader object' has no attribute '([\w.]+)'")
# The arguments of a file's state that have no bearing on its text.
PLACEMENT = re.compile(
    r"names?|user|group|(dir_|file_)?mode|makedirs|replace|create|backup|check_cmd|unless|onlyif|creates|order|retry"
    r"|(require|watch|onchanges|onfail|prereq|listen|use)(_in|_any|_all)?|merge_if_exists|failhard"
)


def file_states(high: dict[str, Any]) -> Iterator[tuple[str, list[Any]]]:
    """The function and arguments of each state that writes a file from a template or from data."""
    for body in high.values():
        items = body.get("file", []) if isinstance(body, dict) else []
        function = next((item for item in items if isinstance(item, str)), "")
        arguments = [item for item in items if isinstance(item, dict)]
        keys = {key for item in arguments for key in item}
        if function == "serialize" or (
            function in ("managed", "recurse") and "template" in keys
        ):
            kept = [it for it in arguments if not any(map(PLACEMENT.fullmatch, it))]
            yield f"file.{function}", kept


def rendering_task(files: dict[str, str], highs: list[Any]) -> dict[str, Any]:
    distinct = {json.dumps(state) for high in highs for state in file_states(high)}
    states = {}
    for number, text in enumerate(sorted(distinct)):
        function, arguments = json.loads(text)
        sources = re.findall(r'salt://[^"]*/([^"/]+)', text)
        states[f"{RENDERED}/{number}-{''.join(sources[:1])}"] = {function: arguments}
    sls = "#!yaml\n" + json.dumps(states, ensure_ascii=False, indent=1)
    return {
        "files": files | {"/srv/salt/rendered.sls": sls},
        "setup": f"mkdir {RENDERED}",
        "calls": [["state.apply", "rendered"]],
        "survey": RENDERED,
    }


def comparable(answer: Any) -> Any:
    """Each product has a cache of its own, and the place of a key such as `__sls__` has no effect."""
    text = json.dumps(answer).replace("/var/cache/brine", "/var/cache/salt/minion")
    return json.loads(
        CLOCK.sub("", text),
        object_pairs_hook=lambda pairs: dict(
            sorted(pairs, key=lambda pair: pair[0].startswith("__"))
        ),
    )


def compare(
    products: Products, formula: Formula, pillar: Path, grains: dict[str, Any]
) -> Counter[str] | None:
    """None if Salt cannot render the pillar."""
    files, names = formula.minion_files(pillar, {}, grains), formula.sls_names()
    check = {"files": files, "calls": [["pillar.get", "_errors"]]}
    errors = (products.ask(it, check)["returns"][0] for it in ("salt", "brine"))
    if next(errors):
        if not next(errors):
            raise SystemExit(f"only Brine renders {pillar}")
        return None
    calls = [["state.show_sls", name] for name in names]
    task = {"files": files, "calls": calls, "resident": True}
    salt, brine = (products.ask(product, task) for product in ("salt", "brine"))
    found, tally = [], Counter(sls=len(names))
    for name, theirs, ours in zip(
        names, salt["returns"], brine["returns"], strict=True
    ):
        if isinstance(ours, dict) and (lack := SALTS_LACK.search(str(theirs))):
            found.append(f"{name} compiles only in Brine: Salt has no {lack[1]}")
        elif isinstance(theirs, dict) or isinstance(ours, dict):
            own = list(differences(comparable(theirs), comparable(ours), name))
            found += own
            tally["sls differ"] += bool(own)
        tally["compile"] += isinstance(theirs, dict)
    tally["salt ms"] = round(sum(salt["seconds"]) * 1000)
    tally["brine ms"] = round(sum(brine["seconds"]) * 1000)

    highs = [high for high in salt["returns"] if isinstance(high, dict)]
    salt, brine = (
        products.ask(product, rendering_task(files, highs))
        for product in ("salt", "brine")
    )
    for path in salt["files"] | brine["files"]:
        theirs, ours = (outcome(side, path) for side in (salt, brine))
        own = list(differences(comparable(theirs), comparable(ours), path))
        found += own
        tally.update({"files": 1, "files differ": bool(own)})

    print(row(f"{formula.name} ({pillar.name})", tally), flush=True)
    for difference in found:
        print(f"  {difference}")
    return tally


def outcome(answer: Any, path: str) -> Any:
    """A file's text, or else why there is none."""
    if path in answer["files"]:
        return answer["files"][path]["content"]
    (reports,) = answer["returns"]
    if not isinstance(reports, dict):
        return reports
    return [it["comment"] for it in reports.values() if path.startswith(it["name"])]


COLUMNS = ("sls", "compile", "sls differ", "files", "files differ")
COLUMNS_AND_TIMES = (*COLUMNS, "salt ms", "brine ms")


def row(title: str, tally: Counter[str]) -> str:
    cells = "".join(f"{tally[column]:13}" for column in COLUMNS_AND_TIMES)
    return f"{title:40}{cells}{tally['salt ms'] / max(tally['brine ms'], 1):8.1f}"


def main() -> None:
    parser = common_arguments(__doc__)
    parser.add_argument(
        "--all-pillars",
        action="store_true",
        help="also uses each pillar of the formula's tests",
    )
    parser.add_argument(
        "--grains", type=json.loads, default={}, help="JSON, to pose as another system"
    )
    args = parser.parse_args()
    products = Products(args.brine, args.cache, [args.folder])
    print(" " * 40 + "".join(f"{it:>13}" for it in COLUMNS_AND_TIMES) + "   ratio")
    total: Counter[str] = Counter()
    for formula in formulas_in(args.folder, args.names):
        tallies = (
            compare(products, formula, pillar, args.grains)
            for pillar in [*formula.pillars(), Path("/dev/null")]
        )
        for tally in filter(None, tallies):
            total.update(tally)
            if not args.all_pillars:
                break
    print(row("all", total))
    raise SystemExit(total["sls differ"] + total["files differ"] > 0)


if __name__ == "__main__":
    main()
