"""Records what a stock minion's returners write, into tests/e2e/returners/recorded.json.

Run it as root with the Python of a Salt 3006.29 installation, which has all the returners, and with PyMySQL and
redis on PYTHONPATH. It needs target/servers, and a private network and /dev: `unshare --net --mount`, with the
loopback up and a tmpfs on /dev that has null and urandom. JID stands for a job's id, and TIME for the time.
"""

import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PROGRAMS = Path(sys.executable).parent
REPOSITORY = Path(__file__).resolve().parents[2]
SERVERS = REPOSITORY / "target/servers"
OUTPUT = REPOSITORY / "tests/e2e/returners/recorded.json"
JOB = ["web1", "test.echo", 'é "x"', "--return", "mysql,redis,syslog,rawfile_json"]
COLUMNS = (
    "SELECT table_name, column_name, data_type, character_maximum_length, is_nullable, column_key "
    "FROM information_schema.columns WHERE table_schema = 'salt' ORDER BY 1, ordinal_position"
)
ROWS = "SELECT fun, jid, `return`, id, success, full_ret FROM salt_returns"


def output(*words: object) -> str:
    ran = subprocess.run(
        [str(it) for it in words], capture_output=True, text=True, check=False
    )
    return ran.stdout.strip()


def sql(query: str) -> str:
    client = [SERVERS / "usr/bin/mariadb", "--no-defaults", "-h127.0.0.1", "-NBr"]
    return output(*client, "--default-character-set=utf8mb4", "-e", query)


def redis(*words: str) -> str:
    return output(SERVERS / "usr/bin/redis-cli", "--raw", *words)


def documented_tables() -> str:
    module = next(PROGRAMS.parent.glob("lib/*/site-packages/salt/returners/mysql.py"))
    text = module.read_text()
    return text[text.index("CREATE DATABASE") : text.index("Required python")]


def record(folder: Path, syslog: socket.socket) -> dict[str, object]:
    salt = [PROGRAMS / "salt", "-c", folder, "-t", "20"]
    while "True" not in output(*salt, "web1", "test.ping"):
        time.sleep(1)
    sql(documented_tables())
    output(*salt, *JOB)
    message = syslog.recv(65536).decode()
    time.sleep(3)
    keys = sorted(redis("KEYS", "*").split())
    read = {"hash": "HGETALL", "string": "GET", "set": "SMEMBERS"}
    events = (folder / "events").read_text().splitlines()
    return {
        "mysql columns": sql(COLUMNS),
        "mysql": sql(f"USE salt; {ROWS}"),
        "redis": {
            key: [
                redis(read[redis("TYPE", key)], key),
                round(int(redis("TTL", key)) / 3600),
            ]
            for key in keys
        },
        "syslog": re.sub(r"\w{3} [ \d]\d \d\d:\d\d:\d\d", "TIME", message),
        "rawfile_json": (folder / "returns").read_text(),
        "event keys": list(json.loads(events[0])),
    }


def main() -> None:
    os.environ["LD_LIBRARY_PATH"] = ":".join(
        map(str, SERVERS.glob("**/lib/*-linux-gnu"))
    )
    with (
        tempfile.TemporaryDirectory() as name,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as syslog,
    ):
        folder = Path(name)
        syslog.bind("/dev/log")
        syslog.settimeout(60)
        shared = {"root_dir": name, "interface": "127.0.0.1"}
        master = {
            "auto_accept": True,
            "worker_threads": 3,
            "event_return": "rawfile_json",
        }
        master["rawfile_json.filename"] = f"{name}/events"
        minion = {
            "id": "web1",
            "master": "127.0.0.1",
            "mysql.host": "127.0.0.1",
            "redis.host": "127.0.0.1",
            "syslog.level": "LOG_NOTICE",
            "syslog.facility": "LOG_LOCAL3",
            "rawfile_json.filename": f"{name}/returns",
            "enable_fqdns_grains": False,
        }
        (folder / "master").write_text(json.dumps(shared | master))
        (folder / "minion").write_text(json.dumps(shared | minion))
        (folder / "data").mkdir()
        mariadb = [
            "--no-defaults",
            "--user=root",
            "--skip-grant-tables",
            f"--socket={name}/sock",
        ]
        commands: list[list[str | Path]] = [
            [SERVERS / "usr/sbin/mariadbd", *mariadb, f"--datadir={name}/data"],
            [SERVERS / "usr/bin/redis-server", "--save", ""],
            [PROGRAMS / "salt-master", "-c", name],
            [PROGRAMS / "salt-minion", "-c", name],
        ]
        daemons = [subprocess.Popen(command) for command in commands]
        try:
            text = json.dumps(record(folder, syslog), indent=2, ensure_ascii=False)
        finally:
            for daemon in daemons:
                daemon.terminate()
                daemon.wait()
    OUTPUT.write_text(re.sub(r"\d{20}", "JID", text) + "\n")


if __name__ == "__main__":
    main()
