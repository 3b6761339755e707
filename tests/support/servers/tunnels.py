"""Ways through to a port on loopback: a relay that can be cut, an HTTP proxy, and OpenSSH's reverse tunnel."""

import select
import socket
import socketserver
import subprocess
import threading
from contextlib import contextmanager, suppress

from hub.sandbox import programs
from hub.sandbox.control import free_ports
from hub.sandbox.layout import LOOPBACK
from tests.support.servers.postgres import AS_USER, home_of_that_user
from tests.support.waiting import eventually


class Relay(socketserver.ThreadingTCPServer):
    """To `target`, or without one to the port that an HTTP CONNECT names."""

    def __init__(self, target=None):
        super().__init__((LOOPBACK, 0), None)
        self.port = self.server_address[1]
        self.asked_for = []
        self.is_cut = False
        self.target = target

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.05]).start()
        return self

    def __exit__(self, *_):
        self.is_cut = True
        self.shutdown()
        self.server_close()

    def finish_request(self, caller, address):
        with suppress(OSError), socket.create_connection((LOOPBACK, self.target or self._connect(caller))) as callee:
            other = {caller: callee, callee: caller}
            while not self.is_cut:
                for source in select.select(list(other), [], [], 0.1)[0]:
                    if not (data := source.recv(2**16)):
                        return
                    other[source].sendall(data)

    def _connect(self, caller):
        self.asked_for.append(caller.recv(2**16).split()[1].decode())
        caller.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        return int(self.asked_for[-1].rpartition(":")[2])


def _listens(port):
    with suppress(OSError), socket.create_connection((LOOPBACK, port)):
        return True


@contextmanager
def reverse_tunnel(sandbox, target):
    """As docs/workers.md has it. Yields the port of the SOCKS proxy, which leads only to `target` on localhost."""
    tools = programs.fetch(("openssh", "nss_wrapper"), "OpenSSH")
    home, (port,) = home_of_that_user(sandbox), free_ports(1)
    # Both ends see only a made-up account, so that none of the machine's matters.
    (home / "passwd").write_text(f"tunnel:*:{home.stat().st_uid}:{home.stat().st_gid}::{home}:/bin/sh\n")
    (home / "group").write_text(f"tunnel:*:{home.stat().st_gid}:\n")
    variables = {f"NSS_WRAPPER_{name.upper()}": home / name for name in ("passwd", "group")}
    variables |= {"LD_PRELOAD": tools.parent / "lib/libnss_wrapper.so", "SHELL": "/bin/sh"}
    as_tunnel = {"env": variables, "cwd": home, "stdin": subprocess.DEVNULL, **AS_USER}
    subprocess.run([tools / "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "key"], check=True, **as_tunnel)
    settings = f"-o AuthorizedKeysFile={home}/key.pub -o StrictModes=no -o GatewayPorts=no"
    options = {
        "ProxyCommand": f"{tools / 'sshd'} -i -f /dev/null -h {home}/key {settings}",
        "StrictHostKeyChecking": "no",
        "UserKnownHostsFile": "/dev/null",
        "ExitOnForwardFailure": "yes",
        "PermitRemoteOpen": f"localhost:{target}",
    }
    command = [tools / "ssh", "-F", "/dev/null", "-i", home / "key", *(f"-o{k}={v}" for k, v in options.items())]
    command += ["-N", "-R", f"{LOOPBACK}:{port}", "tunnel@bastion.invalid"]
    with subprocess.Popen(command, **as_tunnel) as tunnel:
        try:
            eventually(lambda: _listens(port))
            yield port
        finally:
            tunnel.terminate()
