"""A real Prometheus, a stand-in for dcgm-exporter, and a server that answers as a test tells it. All on loopback."""

import base64
import re
import ssl
import subprocess
import threading
import urllib.request
from contextlib import contextmanager, suppress
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil
import yaml

from hub.install.certificates import issue, new_authority
from hub.sandbox import programs
from hub.sandbox.layout import LOOPBACK
from tests.support.waiting import eventually

USERNAME, PASSWORD = "hub", "pass-9f3c1e"
_PASSWORD_HASH = "$2b$04$TFhlGQyBvvL9nq0ku8Hkuu/oSLevsAZ7EwN8aqd1sZV2QNQaGwdGm"
"""bcrypt, at its lowest cost."""


@contextmanager
def serving(answer):
    """Yields its address. `answer` gets each request, and returns the status, the headers and the body."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, headers, body = answer(self)
            with suppress(ConnectionError):  # The caller may have had enough.
                self.send_response(status)
                for name, value in {"Content-Length": len(body), **headers}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer((LOOPBACK, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://{LOOPBACK}:{server.server_port}"
        finally:
            server.shutdown()


class Exporter:
    """Its page has the metrics and labels of dcgm-exporter with --kubernetes."""

    def __init__(self):
        self._lines = {}

    def show(self, namespace, pod, *utilizations, mig=False):
        """One GPU for each utilization, in percent. Each has 2 GiB in use."""
        lines = []
        for number, percent in enumerate(utilizations):
            labels = f'gpu="{number}",UUID="GPU-{pod}-{number}",Hostname="node",container="main"'
            labels += f',namespace="{namespace}",pod="{pod}"' + ',GPU_I_PROFILE="1g.10gb",GPU_I_ID="7"' * mig
            lines += [f"DCGM_FI_DEV_GPU_UTIL{{{labels}}} {0 if mig else percent}"]
            lines += [f"DCGM_FI_DEV_FB_USED{{{labels}}} 2048"]
            lines += [f"DCGM_FI_PROF_GR_ENGINE_ACTIVE{{{labels}}} {percent / 100}"] * mig
        self._lines = self._lines | {(namespace, pod): lines}

    def answer(self, request):
        page = "".join(f"{line}\n" for lines in self._lines.values() for line in lines)
        return 200, {"Content-Type": "text/plain; version=0.0.4"}, page.encode()


class Prometheus:
    """It serves under a path prefix, with TLS and a password. `targets` are pairs of an address and its labels."""

    def __init__(self, directory, targets):
        authority = new_authority("monitoring", timedelta(days=1))
        identity = issue(authority, "prometheus", timedelta(days=1), [LOOPBACK])
        self.authority = authority.certificate.decode()
        (directory / "tls.crt").write_bytes(identity.certificate)
        (directory / "tls.key").write_bytes(identity.key)
        tls = {"cert_file": "tls.crt", "key_file": "tls.key"}
        web = {"tls_server_config": tls, "basic_auth_users": {USERNAME: _PASSWORD_HASH}}
        (directory / "web.yaml").write_text(yaml.safe_dump(web))
        static = [{"targets": [re.sub("^http://", "", address)], "labels": labels} for address, labels in targets]
        scraping = {"job_name": "dcgm-exporter", "scrape_interval": "500ms", "static_configs": static}
        (directory / "prometheus.yaml").write_text(yaml.safe_dump({"scrape_configs": [scraping]}))
        program = programs.fetch(("prometheus",), "Prometheus") / "prometheus"
        flags = ["--config.file=prometheus.yaml", "--web.config.file=web.yaml", "--web.route-prefix=/metrics/fleet"]
        with (directory / "log").open("w") as log:
            command = [program, *flags, f"--web.listen-address={LOOPBACK}:0"]
            self._process = subprocess.Popen(command, cwd=directory, stderr=log)

    def __enter__(self):
        try:
            self.address = f"https://{LOOPBACK}:{eventually(self._port)}/metrics/fleet"
            eventually(self._is_ready)
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self._process.kill()
        self._process.wait()

    @property
    def secret(self):
        return {"address": self.address, "username": USERNAME, "password": f"{PASSWORD}\n", "ca.crt": self.authority}

    def _port(self):
        sockets = psutil.Process(self._process.pid).net_connections()
        return next((each.laddr.port for each in sockets if each.status == psutil.CONN_LISTEN), None)

    def _is_ready(self):
        login = {"Authorization": f"Basic {base64.b64encode(f'{USERNAME}:{PASSWORD}'.encode()).decode()}"}
        request = urllib.request.Request(f"{self.address}/-/ready", headers=login)
        try:
            with urllib.request.urlopen(request, context=ssl.create_default_context(cadata=self.authority)):
                return True
        except urllib.error.HTTPError as error:
            error.close()
            return False
