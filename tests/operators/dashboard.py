"""Stands in for the dashboards of all Ray clusters, as the HTTP proxy through which KubeRay asks about its jobs."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from tests.operators.enclosure import LOOPBACK


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        job = self.path.rpartition("/api/jobs/")[2]
        self._answer({"submission_id": job, "status": self.server.statuses.get(job, "RUNNING")})

    def do_POST(self):
        self._answer({"stopped": True})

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
    """A job runs until `statuses` has another status under its id."""
    with HTTPServer((LOOPBACK, 0), _Handler) as server:
        server.statuses = {}
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
