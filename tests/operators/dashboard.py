"""Stands in for all Ray dashboards, as the HTTP proxy through which KubeRay asks about its jobs and apps."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from tests.operators.enclosure import LOOPBACK


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if "/api/serve/" in self.path:
            self._answer({"applications": {"app": {"name": "app", "status": "RUNNING"}}})
            return
        job = self.path.rpartition("/api/jobs/")[2]
        self._answer({"submission_id": job, "status": self.server.statuses.get(job, "RUNNING")})

    def do_POST(self):
        self._answer({"stopped": True})

    def do_PUT(self):
        self.server.serve_configs.append(self.rfile.read(int(self.headers["Content-Length"])).decode())
        self._answer({})

    def _answer(self, content):
        body = json.dumps(content).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def serving():
    """A job runs until `statuses` has another status under its id. `serve_configs` has what Ray Serve was sent."""
    with HTTPServer((LOOPBACK, 0), _Handler) as server:
        server.statuses, server.serve_configs = {}, []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
