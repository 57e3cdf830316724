"""Applies some formulas twice with stock Salt and twice with Brine, each in a fresh root, and reports what differs.

Run it as root, after tests/run has installed Salt and the Debian root. It downloads the formulas' packages first,
since that root has no network. It fails if a state fails, anything differs, or a second run changes more than Salt's.
"""

import hashlib
import json
import re
import shutil
import subprocess
from pathlib import Path
from typing import Any

from formula import Formula, formulas_in
from plans import PLANS, Plan
from products import CLOCK, REPOSITORY, Products, common_arguments, differences

DOWNLOADS = REPOSITORY / "target/formula-debs"
# These hold keys, process ids or times, so only their owners and modes are compared.
UNREPEATABLE = re.compile(
    r"/etc/nginx/ssl/mydhparam2.pem|/etc/ssl/.*/ssl-cert-snakeoil\..*|/var/lib/snmp/snmpd.conf"
)
# What Salt leaves behind of its own, the account tools' backups, and the data of running servers.
IGNORED = re.compile(
    r"(/etc/salt|/root/\.npm|/etc/[a-z]+-|/var/lib/postgresql/.*/main|.*/PG_[\d_]+)(/.*)?"
)
COLUMNS = ("states", "changed", "again", "failed", "files", "differ")


def download(packages: str) -> Path:
    """Makes a repository of the packages, and of those that they need and the Debian root lacks."""
    folder = DOWNLOADS / hashlib.sha256(packages.encode()).hexdigest()[:16]
    if not folder.exists():
        unfinished = DOWNLOADS / "unfinished"
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir(parents=True)
        status = REPOSITORY / "target/debian-root/var/lib/dpkg/status"
        script = f"""
            plan=$(apt-get -o Dir::State::status="$0" install --simulate --no-install-recommends {packages})
            echo "$plan" | awk '$1 == "Inst" {{ print $2 }}' | xargs -r apt-get download -qq -o APT::Sandbox::User=root
        """
        subprocess.run(["sh", "-ec", script, status], cwd=unfinished, check=True)
        unfinished.rename(folder)
    return folder


def task_for(plan: Plan, formula: Formula) -> dict[str, Any]:
    setup = f"""
        cp -r {download(plan.packages)} /run/repo && cd /run/repo
        dpkg-scanpackages . >Packages 2>/dev/null
        echo 'deb [trusted=yes] file:/run/repo ./' >/etc/apt/sources.list
        apt-get update -qq
        {plan.setup}
    """
    return {
        "files": formula.minion_files(formula.folder / plan.pillar, plan.overrides, {}),
        "setup": setup,
        "calls": [["state.apply", plan.sls]] * 2,
        "survey": "/",
    }


def outcomes(run: Any, with_words: bool) -> dict[str, Any]:
    """By state, in running order."""
    if not isinstance(run, dict):
        return {"compiler": {"result": False, "changed": False, "comment": run}}
    return {
        key: {"result": report["result"], "changed": bool(report["changes"])}
        | (
            {"comment": report["comment"], "changes": unordered(report["changes"])}
            if with_words or not report["result"]
            else {}
        )
        for key, report in sorted(run.items(), key=lambda it: it[1]["__run_num__"])
    }


def unordered(changes: dict[str, Any]) -> Any:
    return json.loads(json.dumps(changes | {"pid": None}, sort_keys=True))


def comparable(files: dict[str, Any]) -> dict[str, Any]:
    return {
        CLOCK.sub("", path): file["access"] if UNREPEATABLE.fullmatch(path) else file
        for path, file in files.items()
        if not IGNORED.fullmatch(path)
    }


def compare(
    products: Products, plan: Plan, formula: Formula, with_words: bool
) -> tuple[list[int], list[float]]:
    """The counts of COLUMNS, and the seconds of each product's first and second run."""
    salt, brine = (
        products.ask(product, task_for(plan, formula)) for product in ("salt", "brine")
    )
    theirs, ours = (
        {
            "first run": outcomes(side["returns"][0], with_words),
            "second run": outcomes(side["returns"][1], with_words),
            "files": comparable(side["files"]),
        }
        for side in (salt, brine)
    )
    found = list(differences(theirs, ours, plan.formula))
    first, second = ours["first run"], ours["second run"]
    again = [key for key, it in second.items() if it["changed"]]
    failed = [key for key, it in (second | first).items() if not it["result"]]
    changed = sum(it["changed"] for it in first.values())
    counts = [
        len(first),
        changed,
        len(again),
        len(failed),
        len(ours["files"]),
        len(found),
    ]
    seconds = [side["seconds"][run] for run in (0, 1) for side in (salt, brine)]

    print(row(plan.formula, counts, seconds), flush=True)
    if plan.note:
        print(f"  with {plan.note}")
    for key in again:
        print(f"  changes again: {key}")
    for key in failed:
        print(f"  fails: {key}: {(second | first)[key]['comment']}")
    for difference in found:
        print(f"  {difference}")
    return counts, seconds


def row(title: str, counts: list[int], seconds: list[float]) -> str:
    times = (
        f"{salt:12.2f}{brine:8.2f}{salt / brine:7.1f}"
        for salt, brine in (seconds[:2], seconds[2:])
    )
    return f"{title:12}" + "".join(f"{count:8}" for count in counts) + "".join(times)


def main() -> None:
    parser = common_arguments(__doc__)
    parser.add_argument(
        "--words",
        action="store_true",
        help="also compares each state's comment and changes",
    )
    args = parser.parse_args()
    products = Products(args.brine, args.cache, [args.folder])
    plans = [plan for plan in PLANS if not args.names or plan.formula in args.names]
    if unplanned := set(args.names) - {plan.formula for plan in plans}:
        parser.error(f"plans.py has nothing for {', '.join(sorted(unplanned))}")
    times = "".join(f"{run + ': Salt':>12}   Brine  ratio" for run in ("1st", "2nd"))
    print(" " * 12 + "".join(f"{column:>8}" for column in COLUMNS) + times)
    names = [plan.formula for plan in plans]
    formulas = {it.name: it for it in formulas_in(args.folder, names)}
    results = [compare(products, it, formulas[it.formula], args.words) for it in plans]
    counts = [sum(column) for column in zip(*(it[0] for it in results), strict=True)]
    seconds = [sum(column) for column in zip(*(it[1] for it in results), strict=True)]
    print(row("all", counts, seconds))
    raise SystemExit(any(counts[COLUMNS.index(it)] for it in ("failed", "differ")))


if __name__ == "__main__":
    main()
