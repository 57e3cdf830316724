"""Records the rows that stock Salt writes for a job, and what it reads from them, into tests/e2e/job_history.

Run it with the Python of a Salt 3008.4 installation that has psycopg2, in a network namespace whose loopback is up
and has a PostgreSQL with Salt's default user, password, database and tables.
"""

import importlib
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

PROGRAMS = Path(sys.executable).parent
FOLDER = Path(__file__).resolve().parents[1] / "e2e/job_history"


def rows_of(jid: str) -> str:
    psycopg2 = importlib.import_module("psycopg2")
    cursor = psycopg2.connect("host=127.0.0.1 user=salt password=salt").cursor()
    lines = []
    for table in ("jids", "salt_returns"):
        cursor.execute(
            f"SELECT to_jsonb(it)::text FROM {table} it WHERE jid = %s", [jid]
        )
        insert = f"INSERT INTO {table} SELECT * FROM jsonb_populate_record(NULL::{table}, %s);\n"
        lines += [cursor.mogrify(insert, row).decode() for row in cursor.fetchall()]
    return "".join(lines)


def main() -> None:
    root = Path(tempfile.mkdtemp())
    master = {
        "root_dir": str(root),
        "interface": "127.0.0.1",
        "auto_accept": True,
        "master_job_cache": "pgjsonb",
        "returner.pgjsonb.host": "127.0.0.1",
    }
    (root / "master").write_text(json.dumps(master))
    minion = {"root_dir": str(root), "id": "stock1", "master": "127.0.0.1"}
    (root / "minion").write_text(json.dumps(minion))

    def command(program: str, *words: str) -> list[str]:
        return [f"{PROGRAMS}/{program}", "-c", str(root), *words]

    def run(*words: str) -> Any:
        return json.loads(
            subprocess.check_output(command("salt-run", "--out=json", *words))
        )

    daemons = [subprocess.Popen(command(it)) for it in ("salt-master", "salt-minion")]
    try:
        ping = command("salt", "stock1", "test.ping")
        while (
            b"True" not in subprocess.run(ping, capture_output=True, check=False).stdout
        ):
            time.sleep(1)
        subprocess.check_call(command("salt", "stock*", "test.echo", "hello"))
        listed = run("jobs.list_jobs").items()
        jobs = {jid: job for jid, job in listed if job["Function"] == "test.echo"}
        (jid,) = jobs
        read = {"list_jobs": jobs, "lookup_jid": run("jobs.lookup_jid", jid)}
    finally:
        for daemon in daemons:
            daemon.terminate()
            daemon.wait()
    (FOLDER / "stock.sql").write_text(rows_of(jid))
    (FOLDER / "stock.json").write_text(json.dumps(read, indent=1) + "\n")


if __name__ == "__main__":
    main()
