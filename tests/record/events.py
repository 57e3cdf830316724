"""Records the events that a stock master sees of a minion's life, into tests/e2e/events/recorded.json.

Run it with the Python of a Salt 3008.4 installation, in a network namespace whose loopback is up. Of each event it
keeps the tag, with JID for the job's id, and the types of its fields.
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import salt.config
import salt.utils.event

PROGRAMS = Path(sys.executable).parent
OUTPUT = Path(__file__).resolve().parents[1] / "e2e/events/recorded.json"
BEFORE_START = ["salt-key -ya web1"]
AFTER_START = [
    "salt web1 test.echo hello",
    "salt web1 event.send app/deployed version=2",
    "salt-call event.send app/called version=2",
    "salt-run manage.versions",
    "salt-run event.send app/own",
    "salt-key -yd web1",
]


def main() -> None:
    root = Path(tempfile.mkdtemp())
    master = {
        "interface": "127.0.0.1",
        "presence_events": True,
        "loop_interval": 2,
        "worker_threads": 3,
    }
    minion = {"id": "web1", "master": "127.0.0.1", "acceptance_wait_time": 1}
    for name, options in {"master": master, "minion": minion}.items():
        (root / name).write_text(json.dumps({"root_dir": str(root), **options}))
    daemons = [subprocess.Popen([PROGRAMS / "salt-master", "-c", root])]
    seen: dict[str, dict[str, str]] = {}
    try:
        options = salt.config.master_config(str(root / "master"))
        bus = salt.utils.event.get_master_event(
            options, options["sock_dir"], listen=False
        )
        while not bus.connect_pub(timeout=1):
            pass

        def take_until(wanted: str) -> None:
            while wanted not in seen:
                event = bus.get_event(wait=120, full=True)
                tag = re.sub(r"\d{20}", "JID", event["tag"])
                print(tag, event["data"], file=sys.stderr)
                seen.setdefault(
                    tag,
                    {key: type(value).__name__ for key, value in event["data"].items()},
                )

        def run(lines: list[str]) -> None:
            for program, *words in map(str.split, lines):
                subprocess.check_call([PROGRAMS / program, "-c", root, *words])

        daemons.append(subprocess.Popen([PROGRAMS / "salt-minion", "-c", root]))
        take_until("salt/auth")
        run(BEFORE_START)
        take_until("salt/minion/web1/start")
        run([*AFTER_START, "salt-run event.send end"])
        take_until("end")
    finally:
        for daemon in daemons:
            daemon.terminate()
            daemon.wait()
    OUTPUT.write_text(json.dumps(seen, indent=1, sort_keys=True) + "\n")


if __name__ == "__main__":
    main()
