"""Records what stock salt-cloud prints and fires against moto, and how botocore signs requests.

Run it as root with moto's Python, in namespaces of its own, so that it reaches nothing and leaves nothing behind:
    unshare --net --pid --fork --mount-proc MOTO/bin/python tests/record/cloud.py SALT/bin
"""

import importlib
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

REPOSITORY = Path(__file__).resolve().parents[2]
PROVIDERS = """
aws:
  driver: ec2
  id: testing
  key: testing
  location: eu-west-1
  endpoint: 127.0.0.1:5000
  keyname: ops
"""
PROFILES = """
web:
  provider: aws
  image: ami-12c6146b
  size: t3.micro
  deploy: False
  tag: {team: shop}
"""
LINES = [
    "--list-providers",
    "--list-profiles all",
    "-Q",
    "-p web one",
    "-p web one",
    "-Q",
    "-S",
    "-m map -Q",
    "-m map -y",
    "-a stop one -y",
    "-a start one -y",
    "-a reboot one -y",
    "-a stop nobody -y",
    "-d two -y",
]


def serve_moto(folder: Path) -> None:
    """Salt takes an answer's second element, since AWS puts the request's id first, and never alone. moto does neither."""
    moto, serving, wrappers = map(
        importlib.import_module,
        ["moto.moto_server.werkzeug_app", "werkzeug.serving", "werkzeug.wrappers"],
    )
    backend = moto.create_backend_app("ec2")

    def application(environment: dict[str, Any], start_response: object) -> object:
        # Salt leaves out a filter's number and counts tags from 0, which moto does not allow.
        query = environment["QUERY_STRING"].replace(
            "Filter.1.Value=", "Filter.1.Value.1="
        )
        query = re.sub(r"&Tag\.(\d+)", lambda tag: f"&Tag.{int(tag[1]) + 1}", query)
        environment["QUERY_STRING"] = query
        answer = wrappers.Response.from_app(backend, environment)
        text = re.sub(
            rb"<requestId>.*?</requestId>", b"", answer.get_data(), flags=re.IGNORECASE
        )
        text = re.sub(rb"(<\w+Response[^>]*>)(</)", rb"\1<return>true</return>\2", text)
        answer.set_data(
            re.sub(
                rb"<\w+Response[^>]*>", rb"\g<0><requestId>1</requestId>", text, count=1
            )
        )
        return answer(environment, start_response)

    server = serving.make_server(
        "127.0.0.1", 5000, application, ssl_context=(folder / "crt", folder / "key")
    )
    threading.Thread(target=server.serve_forever, daemon=True).start()


def record_commands(salt: Path, folder: Path) -> list[dict[str, Any]]:
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    certificate = "req -x509 -newkey rsa:2048 -nodes -subj /CN=moto -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        ["openssl", *certificate.split(), "-keyout", "key", "-out", "crt"],
        cwd=folder,
        check=True,
    )
    files = {
        "master": f"root_dir: {folder}\ninterface: 127.0.0.1\nworker_threads: 3\n",
        "cloud": f"root_dir: {folder}\nquery.selection: [instanceType, state]\n",
        "cloud.providers": PROVIDERS,
        "cloud.profiles": PROFILES,
        "map": "web: [one, two]\n",
    }
    for name, text in files.items():
        (folder / name).write_text(text)
    serve_moto(folder)
    subprocess.Popen([salt / "salt-master", "-c", folder])
    while socket.socket().connect_ex(("127.0.0.1", 4506)):
        time.sleep(0.2)
    with (folder / "events").open("w") as log:
        subprocess.Popen(
            [salt / "salt-run", "-c", folder, "state.event", "salt/cloud/*"], stdout=log
        )
    environment = os.environ | {"REQUESTS_CA_BUNDLE": str(folder / "crt")}
    recorded = []
    with (folder / "events").open() as events:
        for line in LINES:
            command = [
                str(salt / "salt-cloud"),
                "-c",
                str(folder),
                "--out=json",
                *line.split(),
            ]
            ran = subprocess.run(
                command,
                cwd=folder,
                env=environment,
                stdout=subprocess.PIPE,
                check=False,
            )
            fired = [event.split("\t") for event in events.readlines()]
            recorded.append(
                {
                    "line": line,
                    "code": ran.returncode,
                    "output": json.loads(ran.stdout[ran.stdout.index(b"{") :]),
                    "events": [[tag, json.loads(data)] for tag, data in fired],
                }
            )
    return recorded


def record_signatures() -> list[dict[str, Any]]:
    auth, requests, keys = (
        importlib.import_module(f"botocore.{name}")
        for name in ("auth", "awsrequest", "credentials")
    )
    recorded = []
    for url, region, body, token in [
        (
            "https://ec2.eu-west-1.amazonaws.com/",
            "eu-west-1",
            "Action=DescribeRegions",
            None,
        ),
        (
            "https://ec2.example.com:443/",
            "us-east-1",
            "Action=CreateTags&Tag.1.Value=%C3%A9%20~",
            "a/b+c=",
        ),
        ("http://127.0.0.1:5000/api/ec2", "cn-north-1", "", "token"),
    ]:
        headers = {"Content-Type": "application/x-www-form-urlencoded; charset=utf-8"}
        request = requests.AWSRequest("POST", url, headers, body)
        auth.SigV4Auth(
            keys.Credentials("testing", "dummy/secret+key", token), "ec2", region
        ).add_auth(request)
        recorded.append(
            {
                "url": url,
                "region": region,
                "body": body,
                "token": token,
                "headers": dict(request.headers),
            }
        )
    return recorded


def write(path: str, records: list[dict[str, Any]]) -> None:
    (REPOSITORY / path).write_text(
        "".join(json.dumps(record) + "\n" for record in records)
    )


if __name__ == "__main__":
    write("crates/cloud/tests/cloud/signatures.jsonl", record_signatures())
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        write(
            "tests/e2e/cloud/stock.jsonl",
            record_commands(Path(sys.argv[1]), Path(scratch)),
        )
