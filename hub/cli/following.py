"""`hub logs --follow`: each container as it starts, from one attempt to the next, until the job ends."""

import asyncio

import typer

from hub.cli.logs import Report, Wanted, name_of, why_no_log
from hub.cli.output import note
from hub.cli.reader import explained, relay
from hub.cli.remote import with_manager
from hub.errors import ClusterError
from hub.kube.client import Cluster

_POLL_SECONDS = 1
_MOST_AT_ONCE = 20
_OVERLOAD = (0, 429, 502, 503, 504)


def follow_logs(wanted: Wanted) -> bool:
    """Says whether every log was read to its end."""
    return with_manager(wanted.reader.kubeconfig, wanted.reader.context, _Follower(wanted).run)


class _Follower:
    def __init__(self, wanted: Wanted) -> None:
        self._wanted = wanted
        self._streams: dict[tuple[object, ...], asyncio.Task[bool]] = {}
        self._said: set[str] = set()

    async def run(self, manager: Cluster) -> bool:
        wanted = self._wanted
        report = await self._look(manager, None)
        async with asyncio.TaskGroup() as tasks:
            while True:
                has_all = self._begin(manager, report, tasks)
                ended = (report["attempt"] if wanted.attempt else report["workload"])["endedAt"]
                if ended and has_all:
                    break
                await asyncio.sleep(_POLL_SECONDS)
                try:
                    report = await self._look(manager, report["workload"]["id"])
                except ClusterError as error:
                    if error.status not in _OVERLOAD:
                        raise
                    self._say(f"waiting, since {error}")
        if not self._streams:
            wanted.check(report)
        return bool(self._streams) and all(stream.result() for stream in self._streams.values())

    async def _look(self, manager: Cluster, workload: str | None) -> Report:
        wanted = self._wanted
        path, query = wanted.reader.job_request(wanted.job, "containers", id=workload, attempt=wanted.attempt)
        with explained():
            return await manager.call("GET", path, query=query)

    def _begin(self, manager: Cluster, report: Report, tasks: asyncio.TaskGroup) -> bool:
        """False if some have to wait their turn."""
        workload, attempt = report["workload"], report["attempt"]
        if not workload["endedAt"] and (attempt is None or attempt["endedAt"]) and not self._wanted.attempt:
            self._say(f"waiting, since the job is {workload['state']} ({workload['reason']})")
        elif attempt and attempt["number"] > 1:
            self._say(f"attempt {attempt['number']}, on {attempt['worker']}")
        if report["problem"]:
            self._say(report["problem"])
        for container in self._wanted.among(report):
            run = (attempt["id"], container["pod"], container["name"])
            # What was kept does not count restarts, and a container that waits to restart still has its old log.
            is_new_run = container["reason"] == "Running" and (*run, container["restarts"]) not in self._streams
            if not container["hasLog"]:
                if container["troubled"]:
                    self._say(why_no_log(container))
            elif (is_new_run and not report["kept"]) or not any(key[:3] == run for key in self._streams):
                if sum(not stream.done() for stream in self._streams.values()) >= _MOST_AT_ONCE:
                    self._say(f"following {_MOST_AT_ONCE} containers at a time; choose others with --pod")
                    return False
                self._streams[*run, container["restarts"]] = tasks.create_task(self._copy(manager, report, container))
        return True

    async def _copy(self, manager: Cluster, report: Report, container: Report) -> bool:
        lines = self._wanted.lines(report, container)
        try:
            await relay(manager, *self._wanted.request(report, container), lines.write)
        except ClusterError as error:
            typer.echo(f"error: the log of {name_of(container)} broke off: {error}", err=True)
            return False
        finally:
            lines.close()
        return True

    def _say(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            note(text)
