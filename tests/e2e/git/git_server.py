"""Serves HTTPS on loopback to `me` with the password `hunter2 /@`, and prints its port.

Below /git it is `git http-backend` for the current folder. Below /echo it describes the request in JSON.
"""

import base64
import json
import os
import ssl
import subprocess
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if (
            self.headers.get("Authorization")
            != "Basic " + base64.b64encode(b"me:hunter2 /@").decode()
        ):
            self.answer(401, b"WWW-Authenticate: Basic realm=test\r\n\r\n")
        elif self.path.startswith("/echo/"):
            self.answer(
                200,
                b"\r\n"
                + json.dumps(
                    {"path": self.path, "team": self.headers["Team"]}
                ).encode(),
            )
        else:
            path, _, query = self.path.removeprefix("/git").partition("?")
            variables = {
                "CONTENT_TYPE": self.headers.get("Content-Type", ""),
                "GIT_HTTP_EXPORT_ALL": "1",
                "GIT_PROJECT_ROOT": os.getcwd(),
                "PATH": os.environ["PATH"],
                "PATH_INFO": path,
                "QUERY_STRING": query,
                "REQUEST_METHOD": self.command,
            }
            self.answer(
                200,
                subprocess.check_output(
                    ["git", "http-backend"], input=body, env=variables
                ),
            )

    def do_POST(self) -> None:
        self.do_GET()

    def answer(self, status: int, rest: bytes) -> None:
        head, _, body = (b"Connection: close\r\n" + rest).partition(b"\r\n\r\n")
        self.wfile.write(
            b"HTTP/1.0 %d -\r\nContent-Length: %d\r\n%b\r\n\r\n%b"
            % (status, len(body), head, body)
        )


context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("web.crt", "web.key")
server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
server.socket = context.wrap_socket(server.socket, server_side=True)
print(server.server_port, flush=True)
server.serve_forever()
