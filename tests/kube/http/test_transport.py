import asyncio
import ssl
from contextlib import suppress
from datetime import timedelta

import psutil
import pytest
import uvloop
from kubernetes.aio.client.configuration import Configuration

from hub.install.certificates import issue, new_authority
from hub.kube.client import Cluster


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
@pytest.mark.parametrize("answer", [b"", b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n{"], ids=["unanswered", "half"])
def test_closing_the_client_closes_the_socket_of_a_cancelled_call(tmp_path, run, answer):
    """The server stops reading, so it never takes part in ending TLS."""
    hour = timedelta(hours=1)
    identity = issue(new_authority("authority", hour), "server", hour)
    (tmp_path / "pem").write_bytes(identity.certificate + identity.key)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "pem")

    async def scenario():
        asked = asyncio.get_running_loop().create_future()

        async def stall(reader, writer):
            await reader.readuntil(b"\r\n\r\n")
            writer.write(answer)
            writer.transport.pause_reading()
            asked.set_result(writer)

        async with await asyncio.start_server(stall, "127.0.0.1", ssl=tls) as server:
            port = server.sockets[0].getsockname()[1]
            configuration = Configuration(f"https://127.0.0.1:{port}")
            configuration.verify_ssl = False
            cluster = Cluster(configuration)
            call = asyncio.create_task(cluster.call("GET", "/version"))
            writer = await asked
            before = sockets_to(port)
            call.cancel()
            await asyncio.wait([call])
            await cluster.close()
            after = sockets_to(port)
            writer.transport.abort()
            with suppress(OSError):
                await writer.wait_closed()
        return before, after

    assert run(scenario()) == (1, 0)


def sockets_to(port):
    return sum(bool(each.raddr) and each.raddr.port == port for each in psutil.Process().net_connections("tcp"))
