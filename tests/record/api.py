"""Records stock salt-api's answers to tests/e2e/api/requests.yaml, into recorded.json beside it.

Run it with the Python of a Salt 3008.4 installation, in a network namespace whose loopback is up. Of each answer it
keeps the status, the media type and the shape: the value with the name of a type in place of each leaf.
"""

import http.client
import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import yaml

PROGRAMS = Path(sys.executable).parent
FOLDER = Path(__file__).resolve().parents[1] / "e2e/api"
PORT = 8000


def shape(value: Any, depth: int) -> Any:
    if depth and isinstance(value, dict):
        return {
            re.sub(r"^\d{20}$", "JID", key): shape(item, depth - 1)
            for key, item in value.items()
        }
    if depth and isinstance(value, list):
        return [shape(item, depth - 1) for item in value]
    return type(value).__name__


def send(case: dict[str, Any], names: dict[str, str]) -> tuple[int, str, str]:
    def fill(text: str) -> str:
        return re.sub(r"\$(JID|TOKEN)", lambda found: names[found[1]], text)

    method = next(name for name in ("get", "post", "delete", "options") if name in case)
    body = json.dumps(case["json"]) if "json" in case else case.get("body")
    headers = {"Accept": case.get("accept", "application/json")}
    if body is not None:
        headers["Content-Type"] = case.get("type", "application/json")
    if case.get("cookie"):
        headers["Cookie"] = "session_id=" + names[case["as"]]
    elif "as" in case:
        headers["X-Auth-Token"] = names[case["as"]]
    connection = http.client.HTTPConnection("127.0.0.1", PORT, timeout=300)
    connection.request(method.upper(), fill(case[method]), body and fill(body), headers)
    answer = connection.getresponse()
    media_type = answer.headers.get_content_type()
    return answer.status, media_type, answer.read().decode(errors="replace")


def log_in(user: str, secret: str) -> str:
    form = {"username": user, "password": secret, "eauth": "sharedsecret"}
    text = send({"post": "/login", "json": form}, {})[2]
    return str(json.loads(text)["return"][0]["token"])


def replay(plan: dict[str, Any]) -> dict[str, Any]:
    users = plan["master"]["external_auth"]["sharedsecret"]
    names = {user: log_in(user, plan["master"]["sharedsecret"]) for user in users}
    recorded: dict[str, dict[str, Any]] = {}
    for name, case in plan["requests"].items():
        status, media_type, text = send(case, names)
        while case.get("await", "") not in text:
            time.sleep(1)
            status, media_type, text = send(case, names)
        print(name, status, text[:900] if "html" not in media_type else "", flush=True)
        recorded[name] = {"status": status}
        if status < 300 and media_type.endswith(("json", "yaml")):
            value = yaml.safe_load(text) if "yaml" in media_type else json.loads(text)
            recorded[name] |= {
                "type": media_type,
                "shape": shape(value, case.get("depth", -1)),
            }
        if found := re.search(r'"jid": "(\d{20})"', text):
            names["JID"] = found[1]
        if name == "token":
            names["TOKEN"] = json.loads(text)[0]["token"]
    return recorded


def main() -> None:
    plan = yaml.safe_load((FOLDER / "requests.yaml").read_text())
    root = Path(tempfile.mkdtemp())
    api = {"host": "127.0.0.1", "port": PORT, "disable_ssl": True}
    own = {"id": "top", "interface": "127.0.0.1", "worker_threads": 3, "timeout": 30}
    master = {"root_dir": str(root), "rest_cherrypy": api, **own, **plan["master"]}
    (root / "master").write_text(json.dumps(master))

    def start(program: str, folder: Path) -> subprocess.Popen[bytes]:
        return subprocess.Popen([PROGRAMS / program, "-c", folder])

    daemons = [start("salt-master", root), start("salt-api", root)]
    try:
        for name in ("new1", "web1", "web2"):
            (root / name).mkdir()
            minion = {"id": name, "master": "127.0.0.1", "acceptance_wait_time": 2}
            minion["root_dir"] = str(root / name)
            (root / name / "minion").write_text(json.dumps(minion))
            daemons.append(start("salt-minion", root / name))
        pending = root / "etc/salt/pki/master/minions_pre"
        while len(list(pending.glob("*"))) < 3:
            time.sleep(1)
        daemons[2].terminate()
        subprocess.check_call([PROGRAMS / "salt-key", "-c", root, "-ya", "web*"])
        ping = [f"{PROGRAMS}/salt", "-c", str(root), "-t5", "web*", "test.ping"]
        while subprocess.call(ping):
            time.sleep(1)
        recorded = replay(plan)
    finally:
        for daemon in daemons:
            daemon.terminate()
            daemon.wait()
    lines = (f" {json.dumps(name)}: {json.dumps(it)}" for name, it in recorded.items())
    (FOLDER / "recorded.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
