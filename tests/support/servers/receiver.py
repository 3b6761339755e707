"""A receiver of notifications on loopback. Its address and its token have a secret that must show nowhere."""

import json
import threading
import uuid
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from hub.api import keys, resources


class Request(NamedTuple):
    path: str
    headers: dict
    body: dict
    status: int | None


class Receiver:
    def __init__(self, status=200, tls=None):
        self.status = status
        """With None it never answers."""
        self.answer_headers = {}
        self.requests = []
        self.secret = uuid.uuid4().hex
        self._closing = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), self._handler())
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.server = f"127.0.0.1:{self._server.server_port}"
        self.url = f"http{'s' * bool(tls)}://{self.server}/hook/{self.secret}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    @property
    def taken(self):
        return [request.body for request in self.requests if request.status == 200]

    def declare(self, team, suffix, **data):
        """Gives its name."""
        name = f"{team.name}-{suffix}"
        data = {"url": f"{self.url}\n", "headers": f"Authorization: Bearer {self.secret}\n", **data}
        team.make(resources.SECRETS, name, namespace="kueue-system", type=keys.RECEIVER, stringData=data)
        return name

    def _handler(self):
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body, status = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), receiver.status
                receiver.requests.append(Request(self.path, dict(self.headers), body, status))
                if status is None:
                    receiver._closing.wait()
                    return
                # Servers do quote the address in their answers. This body also never ends.
                self.send_response(status, self.path)
                for header in receiver.answer_headers.items():
                    self.send_header(*header)
                self.end_headers()
                with suppress(OSError):
                    while not receiver._closing.wait(0.01):
                        self.wfile.write(self.path.encode())

            def log_message(self, *_):
                pass

        return Handler
