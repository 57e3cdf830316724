"""A web server and proxy on loopback. It returns once it listens."""

import hashlib
import os
import socket
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

LOGIN = "Basic YWRhOnNlY3JldA=="  # ada:secret
REDIRECTS = {"/near": "/private/a", "/far": "http://127.0.0.1:8001/a", "/loop": "/loop"}


def relay(source: socket.socket, sink: socket.socket) -> None:
    while chunk := source.recv(65536):
        sink.sendall(chunk)


class Handler(BaseHTTPRequestHandler):
    def note(self) -> None:
        logins = [self.headers[it] for it in ("Authorization", "Proxy-Authorization")]
        with open("/tmp/asked", "a") as log:
            print(self.command, self.path, *filter(None, logins), file=log)

    def answer(self, code: int, headers: dict[str, str], body: bytes = b"") -> None:
        self.send_response(code)
        for name, value in ({"Content-Length": str(len(body))} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self) -> None:
        self.note()
        path = urlsplit(self.path).path
        file = Path("/srv/www" + path.removeprefix("/private"))
        if path in REDIRECTS:
            self.answer(302, {"Location": REDIRECTS[path]})
        elif path == "/cut":
            self.answer(200, {"Content-Length": "100"}, b"short")
        elif path == "/silent":
            self.rfile.read()
        elif path.startswith("/private") and self.headers["Authorization"] != LOGIN:
            self.answer(401, {"WWW-Authenticate": 'Basic realm="test"'})
        elif not file.is_file():
            self.answer(404, {})
        elif self.headers["If-None-Match"] == (
            tag := hashlib.md5(file.read_bytes()).hexdigest()
        ):
            self.answer(304, {})
        else:
            self.answer(200, {"ETag": tag}, file.read_bytes())
            Path("/tmp/sent").touch()

    def do_CONNECT(self) -> None:
        self.note()
        server = socket.create_connection(("127.0.0.1", 8443))
        self.answer(200, {})
        threading.Thread(target=relay, args=(server, self.connection)).start()
        relay(self.connection, server)


servers = [ThreadingHTTPServer(("127.0.0.1", it), Handler) for it in (8000, 8001, 8443)]
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("/tmp/cert.pem", "/tmp/key.pem")
servers[2].socket = tls.wrap_socket(servers[2].socket, server_side=True)
if os.fork() == 0:
    for server in servers[1:]:
        threading.Thread(target=server.serve_forever).start()
    servers[0].serve_forever()
