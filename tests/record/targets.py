"""Records which minions stock Salt's own matchers select, for crates/target.

Run it with the Python of a Salt 3008 installation.
"""

import logging
import random
import re
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import salt.config
import salt.loader
import salt.utils.minions
import salt.version
import yaml

OUTPUT = Path(__file__).parents[2] / "crates/target/tests/recorded.yaml"

MINIONS: dict[str, dict[Any, Any]] = {
    "web1": {
        "os": "Ubuntu",
        "osrelease": "22.04",
        "num_cpus": 4,
        "load": 1.5,
        "systemd": True,
        "roles": ["web", "Cache"],
        "ipv4": ["10.0.1.5", "127.0.0.1"],
        "ipv6": ["::1", "2001:db8::5"],
        "hwaddr": {"eth0": "aa:BB:cc:00:11:22"},
        "ec2": {"tags": {"Env": "Prod", "team": "core"}, "zones": ["a", "b"]},
        "a": {"b": {"c": "a"}, "c": ["a", "b"]},
    },
    "web2": {
        "os": "Ubuntu",
        "osrelease": "24.04",
        "num_cpus": 16,
        "systemd": False,
        "roles": "web",
        "ipv4": ["10.0.2.5"],
        "url": "http://example.com:80/x",
        "ec2": {"tags": {"Env": "dev"}},
        "a": "b:c",
    },
    "Web3": {
        "os": "Red Hat",
        "roles": [],
        "ec2": {},
        "owner": None,
        "ports": {80: "http", "443": "https", True: "on"},
        7: "seven",
        "a": [{"b": "a"}, {"b": "c"}, {0: "b"}, "c"],
    },
    "db1.eu": {
        "os": "Debian",
        "roles": [{"db": "primary"}, {"db": "backup"}, ["x", "y"]],
        "ipv4": ["192.0.2.7"],
        "ipv6": ["fe80::1"],
        "city": "Zürich",
        "a": {"b:c": "a", "*": "c", 0: {"a": 0}},
        "b": ["a", ["c", {"a": "b"}]],
    },
    "db-2.us": {"os": "CentOS", "ipv4": [], "b": {"a": {"a": {"b": None}}}},
    "ops@home": {},
    "a[1]": {},
    "ab": {},
    "a-b": {},
    "b]": {},
    "!a": {},
    "é1": {},
    "101": {},
}

NODEGROUPS: dict[str, Any] = {
    "webs": "web*",
    "named": "web1 db1.eu",
    "commas": "web1,web2",
    "listed": ["web2", "Web3", "absent"],
    "pattern": r"web\d",
    "question": "web?",
    "prefixed": "L@web1,ab or G@os:Debian",
    "words": ["G@os:Red Hat", "or", "db*"],
    "nested": "N@webs or N@named",
    "deeper": ["N@nested", "and", "not", "N@commas"],
    "twice": "N@webs and N@webs",
    "negated": "not N@prefixed",
    "globs": ["web*", "db*"],
}

# One target a line.
TARGETS = {
    "glob": r"""
        *
        web1
        WEB1
        web?
        [wW]eb*
        web[!1]
        web[1-2]
        web[2-1]
        web[^1]
        [a!]?
        *.eu
        *.*
        a[1]
        a[[]1]
        a[
        ?1
        ops@home
        web\1
        web1,web2
        web{1,2}
    """,
    "pcre": r"""
        web
        eb
        web1|db
        x|eb
        web\d$
        web\d\Z
        (?i)WEB
        .*\.(eu|us)
        (?!web)
        (?P<d>\d)0(?P=d)
        .*(?<=eu)
        .*(?<!\d)$
        \w1$
        db\-2
        ops\@home
        [a-c]{,2}$
        [\w-]+$
        [\w.]+$
        a\[1]
        [^]]+$
        a[[]
        [a&&w]
        \<web
        (?=eb)
        eb(?=1)
        (e)b\1?
        .*?(?=1)1
        web{
        web(
        *
    """,
    "list": """
        web1
        web1,web2
        web1,absent,db1.eu,web1
        web*
        web
        web1,
    """,
    "grain": """
        os:Ubuntu
        os:ubuntu
        OS:Ubuntu
        os:*
        os:
        os
        os:Red Hat
        os:[cd]e*
        o*:Ubuntu
        osrelease:22.04
        num_cpus:4
        num_cpus:1?
        load:1.5
        systemd:true
        systemd:False
        owner:None
        owner:*
        roles:web
        roles:cache
        roles:*
        roles:0:web
        roles:-1:cache
        roles:5:web
        roles:db
        roles:db:primary
        roles:db:backup
        roles:*'y'*
        hwaddr:eth0:aa:bb:cc:00:11:22
        hwaddr:*:aa:bb:*
        url:http://example.com:80/x
        ec2:*
        ec2:tags
        ec2:ta*
        ec2:tags:Env
        ec2:tags:Env:prod
        ec2:tags:env:prod
        ec2:*:Env:dev
        ec2:*:prod
        ec2:*:b
        ports:80
        ports:80:http
        ports:443:https
        ports:true:on
        7:seven
        city:ZÜRICH
        *:ubuntu
        *:os
        *:*
    """,
    "grain_pcre": r"""
        os:ubu
        os:buntu
        os:(Ubuntu|Debian)$
        os:(?:red|cent)
        os:\S+
        os:(
        os
        osrelease:2[0-3]\.\d+
        roles:c.*e
        ec2:*
        ec2:t.gs
        ec2:tags:Env:(prod|dev)
        ec2:*:pro
        hwaddr:eth0:(..:){5}22
    """,
    "ipcidr": """
        10.0.1.5
        10.0.1.50
        10.0.0.0/8
        10.0.2.0/24
        10.0.2.0/255.255.255.0
        10.0.2.0/0.0.0.255
        10.0.1.5/24
        10.0.1.5/32
        0.0.0.0/0
        10.0.0.0/33
        10.0.1
        010.0.1.5
        2001:DB8:0::5
        2001:db8::/32
        fe80::/10
        ::/0
    """,
    "nodegroup": "\n".join([*NODEGROUPS, "absent"]),
    "compound": r"""
        web* and G@num_cpus:4
        web* or db* and G@os:Debian
        ( web* or db* ) and G@os:Debian
        not web*
        not G@os:Ubuntu
        web* not web1
        * not web1 not web2 or web1
        not ( web* or E@db ) and not L@ab,101
        P@os:(deb|cent) or S@10.0.2.0/24
        G|@url|http://example.com:80/x
        G;@ec2;tags;Env;prod
        P|@hwaddr|eth0|aa:.*
        G|@roles|db|backup
        G|@roles|db:backup
        G@@os@ubuntu
        G@os:Red?Hat
        S@2001:db8::/32
        ops@home
        X@web1
        N@webs and not N@listed
        not N@nested
        web1 web2
        web1 AND web2
        and web1
        web1 or
        not not web1
        ( web1
        web1 )
    """,
}

Case = tuple[str, str, str]


def cases() -> Iterator[Case]:
    """Yields the kind, the target and the grain delimiter."""
    for kind, lines in TARGETS.items():
        for line in lines.strip().splitlines():
            yield kind, line.strip(), ":"
    yield "grain", "url|http://example.com:80/x", "|"
    yield "grain", "ec2::tags::Env::prod", "::"
    yield "grain_pcre", "ec2/tags/Env/d.v", "/"

    rng = random.Random(1)
    for _ in range(150):
        members = "".join(rng.choices("ab-]1[", k=rng.randint(0, 4)))
        members = rng.choice(["", "!"]) + members
        before, after = rng.choices(["", "", "*", "?", "a", "*b"], k=2)
        yield "glob", f"{before}[{members}]{after}", ":"
    for _ in range(250):
        parts = rng.choices(["a", "a", "b", "b", "c", "*", "0"], k=rng.randint(2, 5))
        delimiter = rng.choice(":::|")
        yield rng.choice(["grain", "grain_pcre"]), delimiter.join(parts), delimiter
    for _ in range(100):
        yield "compound", compound(rng, depth=2), ":"


def compound(rng: random.Random, depth: int) -> str:
    def operand() -> str:
        if depth and rng.random() < 0.25:
            return f"( {compound(rng, depth - 1)} )"
        return rng.choice(["web*", "web1", "ab", "G@os:*u*", "E@.*1", "L@web2,ab"])

    words = [rng.choice(["", "not "]) + operand()]
    for _ in range(rng.randint(1, 2)):
        words += [rng.choice(["and", "or", "not", "and not", "or not"]), operand()]
    return " ".join(words)


class Complaints(logging.Handler):
    """Salt matches nothing with a malformed target, and says so only in its log."""

    seen = False

    def emit(self, record: logging.LogRecord) -> None:
        self.seen = True


def matches(matchers: Any, case: Case, minion: str) -> bool:
    kind, target, delimiter = case
    opts = {"id": minion, "grains": MINIONS[minion], "nodegroups": NODEGROUPS}
    if kind == "nodegroup":
        words = salt.utils.minions.nodegroup_comp(target, NODEGROUPS)
        return bool(matchers["compound_match.match"](words, opts=opts))
    extra = {"delimiter": delimiter} if kind.startswith("grain") else {}
    return bool(matchers[f"{kind}_match.match"](target, opts=opts, **extra))


def record(matchers: Any, complaints: Complaints, case: Case) -> list[Any]:
    complaints.seen = False
    try:
        matched = [minion for minion in MINIONS if matches(matchers, case, minion)]
    except re.error:
        matched, complaints.seen = [], True
    return [*case, complaints.seen, " ".join(sorted(matched))]


def main() -> None:
    warnings.simplefilter("ignore")
    complaints = Complaints(logging.ERROR)
    logging.getLogger().handlers = [complaints]
    with tempfile.TemporaryDirectory() as root:
        config = Path(root, "minion")
        config.write_text(f"id: recorder\nroot_dir: {root}\nfile_client: local\n")
        matchers = salt.loader.matchers(salt.config.minion_config(str(config)))
        rows = [record(matchers, complaints, case) for case in dict.fromkeys(cases())]
    data = {"minions": MINIONS, "nodegroups": NODEGROUPS, "cases": rows}
    header = (
        f"# Recorded from Salt {salt.version.__version__} by tests/record/targets.py.\n"
        "# A case is: kind, target, delimiter, whether Salt logged an error, matches.\n"
    )
    body = yaml.safe_dump(
        data, default_flow_style=None, sort_keys=False, allow_unicode=True, width=1000
    )
    OUTPUT.write_text(header + body, encoding="utf-8")


if __name__ == "__main__":
    main()
