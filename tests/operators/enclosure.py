"""Runs a controller in namespaces of its own, where there is no network but loopback and /tmp is its directory.

The training operator has no setting for the address of its webhook or the path of its certificate, and KubeRay dials
whatever a job names. Sockets keep the network in which they were made, so passing a few across is the only way through.
"""

import os
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager, suppress

LOOPBACK = "127.0.0.1"
WEBHOOK_PORT = 9443
_UNSHARE = ("unshare", "--map-root-user", "--net", "--mount", "--pid", "--fork", "--kill-child")


@contextmanager
def enclosed(command, environment, home, webhook, ports):
    """Calls to the listener `webhook` reach the controller, and it can call these `ports` of the host's loopback."""
    with ExitStack() as stack:
        ours, theirs = socket.socketpair()
        with theirs, (home / "log").open("w") as log:
            settings = (str(webhook.fileno()), ",".join(map(str, ports)))
            process = subprocess.Popen(
                [*_UNSHARE, sys.executable, "-IS", __file__, *settings, *command],
                stdin=theirs,
                stdout=log,
                stderr=log,
                cwd=home,
                env=environment | {"PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin"},
                pass_fds=[webhook.fileno()],
            )
        stack.callback(process.wait)
        stack.enter_context(ours)
        descriptors = socket.recv_fds(ours, 1, len(ports))[1]
        assert descriptors, (home / "log").read_text()
        for descriptor, port in zip(descriptors, ports, strict=True):
            listener = stack.enter_context(socket.socket(fileno=descriptor))
            stack.callback(listener.shutdown, socket.SHUT_RDWR)
            _in_the_background(_relay, listener, port)
        yield


def _in_the_background(function, *arguments):
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


def _relay(listener, port):
    with suppress(OSError):
        while True:
            _in_the_background(_connect, listener.accept()[0], port)


def _connect(caller, port):
    with suppress(OSError), caller, socket.create_connection((LOOPBACK, port)) as callee:
        answers = _in_the_background(_copy, callee, caller)
        _copy(caller, callee)
        answers.join()


def _copy(source, target):
    with suppress(OSError):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(65536):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_RDWR)


def _inside(webhook, ports, binary, *arguments):
    """As process 1, so that the controller ends when the test closes its socket or dies."""
    program = os.open(binary, os.O_RDONLY)  # It may be under /tmp.
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    subprocess.run(["mount", "--bind", ".", "/tmp"], check=True)
    listeners = [socket.create_server((LOOPBACK, int(port))) for port in ports.split(",")]
    test = socket.socket(fileno=sys.stdin.fileno())
    socket.send_fds(test, [b"."], [listener.fileno() for listener in listeners])
    _in_the_background(_relay, socket.socket(fileno=int(webhook)), WEBHOOK_PORT)
    subprocess.Popen([binary, *arguments], executable=f"/proc/self/fd/{program}", pass_fds=[program])
    test.recv(1)


if __name__ == "__main__":
    _inside(*sys.argv[1:])
