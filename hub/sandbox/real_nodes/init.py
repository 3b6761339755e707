"""The process that makes a cluster's namespaces, and is process 1 in them.

Its standard input is a socket to its owner. It answers each byte there with a new TCP socket, which stays in the
namespaces' network whoever uses it. When the owner closes the socket or dies, this process ends, and with it the
kernel ends every process, mount and interface inside.
"""

import ctypes
import os
import signal
import socket
from contextlib import suppress

DONE = b"done"
_NEW_NAMESPACES = {
    "user": 0x10000000,
    "network": 0x40000000,
    "mount": 0x00020000,
    "PID": 0x20000000,
    "UTS": 0x04000000,
    "IPC": 0x08000000,
}


def main() -> None:
    owner = socket.socket(fileno=0)
    unshare = ctypes.CDLL(None, use_errno=True).unshare
    for name, flag in _NEW_NAMESPACES.items():
        if unshare(flag):
            owner.send(f"{name} namespaces: {os.strerror(ctypes.get_errno())}".encode())
            return
    owner.send(DONE)
    # Only a process outside can map more than one id.
    if not owner.recv(1):
        return
    os.setgroups([])
    os.setresgid(0, 0, 0)
    os.setresuid(0, 0, 0)
    if os.fork():
        owner.close()
        os.wait()
        os._exit(0)
    # The kernel then reaps the orphans, such as containerd's shims.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with suppress(ConnectionError):
        owner.send(DONE)
        while owner.recv(1):
            with socket.socket() as made:
                socket.send_fds(owner, [DONE], [made.fileno()])
    os._exit(0)


if __name__ == "__main__":
    main()
