"""What one slow worker, with a queue of its own work, does to the Jobs of the other two.

The hub reaches it through a relay that delays all that it answers. Single Jobs for the others are timed with the
delay and without, in turns, so that the machine's drift falls on both alike.
"""

import asyncio
import base64
import time
from contextlib import closing, suppress
from typing import Annotated

import typer

from benchmarks.harness import footprint
from benchmarks.harness.bench import PLAIN, Bench, Latency, on
from benchmarks.harness.write_count import once_quiet
from hub.api.extensions.annotations import CLUSTERS
from hub.api.meta import Meta
from hub.api.resources import SECRETS, Key
from hub.sandbox.layout import LOOPBACK

_SLOW = "slow"
"""The namespace of the slow worker's Jobs."""
_ROUNDS = 3
_SECONDS_FOR_THE_MANAGER = 5
"""By then it has all the Workloads of the slow worker's Jobs, and they wait only for that worker."""


class Relay:
    def __init__(self, target_port: int) -> None:
        self.delay = 0.0
        self._target_port = target_port

    async def serve(self, from_hub: asyncio.StreamReader, to_hub: asyncio.StreamWriter) -> None:
        from_worker, to_worker = await asyncio.open_connection(LOOPBACK, self._target_port)
        with closing(to_hub), closing(to_worker), suppress(OSError, asyncio.CancelledError):
            await asyncio.gather(self._pass_on(from_hub, to_worker), self._pass_on_late(from_worker, to_hub))

    async def _pass_on(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        while chunk := await reader.read(2**16):
            writer.write(chunk)
        writer.close()

    async def _pass_on_late(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Each chunk is late by the delay, however many are on their way."""
        on_their_way = asyncio.Queue[tuple[float, bytes]]()

        async def deliver() -> None:
            while not writer.is_closing():
                due, chunk = await on_their_way.get()
                await asyncio.sleep(due - time.monotonic())
                if not writer.is_closing():
                    writer.write(chunk)

        delivering = asyncio.create_task(deliver())
        try:
            while chunk := await reader.read(2**16):
                on_their_way.put_nowait((time.monotonic() + self.delay, chunk))
        finally:
            delivering.cancel()


async def _put_behind_a_relay(bench: Bench, worker: str) -> Relay:
    sandbox, relay = bench.sandbox, Relay(bench.sandbox.ports[worker])
    server = await asyncio.start_server(relay.serve, LOOPBACK)
    address = f"https://{LOOPBACK}:{server.sockets[0].getsockname()[1]}"
    kubeconfig = sandbox.hub_kubeconfig(worker).read_text().replace(sandbox.server(worker), address)
    secret = await bench.manager.get(SECRETS, Key("kueue-system", worker))
    assert secret
    changes = {"data": {"kubeconfig": base64.b64encode(kubeconfig.encode()).decode()}}
    await bench.manager.patch(SECRETS, Meta.of(secret), changes)
    return relay


async def _measure(bench: Bench, seconds: float, own_jobs: int, singles: int) -> None:
    *others, slow = bench.sandbox.workers
    relay = await _put_behind_a_relay(bench, slow)
    await bench.add_queue(_SLOW, nodes=100)
    for namespace, workers in ((_SLOW, [slow]), ("default", others)):
        bench.additions[namespace] = {"metadata": {"annotations": {CLUSTERS.key: ",".join(workers)}}}
    alone: dict[str, float] = {}
    beside: dict[str, float] = {}
    for number in range(_ROUNDS):
        await once_quiet(bench.sandbox)
        alone |= await bench.one_at_a_time(f"alone{number}", singles)
        relay.delay = seconds
        own = await bench.submit_all((f"own{number}-{each}" for each in range(own_jobs)), 16, _SLOW)
        await asyncio.sleep(_SECONDS_FOR_THE_MANAGER)
        beside |= await bench.one_at_a_time(f"beside{number}", singles)
        print(f"  {sum(name not in bench.started for name in own)} of its {len(own)} Jobs were still to start")
        relay.delay = 0
        for name in own:
            await bench.stand_in.deleted[name].wait()
    _compare("Submit to start", *(Latency.between(each, bench.started) for each in (alone, beside)))
    ends = ({name: bench.stand_in.ended[name] for name in each} for each in (alone, beside))
    _compare("A Job's end to Complete on the manager", *(Latency.between(each, bench.completed_at) for each in ends))


def _compare(title: str, alone: Latency, beside: Latency) -> None:
    print(f"{title}: {beside.median / alone.median:.2f} times the median")
    print(f"  With no slow worker: {alone}\n  Beside it: {beside}")


def main(
    seconds: Annotated[float, typer.Option(min=0, help="How long the slow worker takes to answer.")] = 2,
    own_jobs: Annotated[int, typer.Option(min=1, help="The slow worker's, in each of three rounds.")] = 200,
    singles: Annotated[int, typer.Option(min=2, help="The others', in each round.")] = 50,
) -> None:
    print(f"A manager, 3 plain workers, Postgres and the hub, all on {footprint.machine()}")
    on(PLAIN, lambda bench: _measure(bench, seconds, own_jobs, singles))


if __name__ == "__main__":
    typer.run(main)
