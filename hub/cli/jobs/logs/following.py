"""`hub logs --follow`: each container as it starts, from one attempt to the next, until the job ends."""

import asyncio
import math
import time

import typer

from hub.api.text import escaped
from hub.cli.jobs.logs.selection import LogSelection, name_of, none_matches, why_no_log
from hub.cli.jobs.polling import is_outage
from hub.cli.reader import explained, relay
from hub.cli.remote import with_manager
from hub.cli.terminal.output import Report, note
from hub.errors import ClusterError
from hub.kube.client import Cluster
from hub.lifecycle.model.causes import POD_TROUBLES

_POLL_SECONDS = 1
_MOST_AT_ONCE = 20


def follow_logs(selection: LogSelection, workload: str | None = None) -> bool:
    """Says whether every log was read to its end. `workload` is the job's id, if that is known."""
    return with_manager(selection.reader.kubeconfig, selection.reader.context, _Follower(selection, workload).run)


class _Follower:
    def __init__(self, selection: LogSelection, workload: str | None) -> None:
        self._selection = selection
        self._workload = workload
        self._streams: list[asyncio.Task[bool]] = []
        self._restarts: dict[tuple[str, str, str], int] = {}
        """By attempt, pod and container: the latest run that has a stream."""
        self._said: set[str] = set()
        self._has_ended = False

    async def run(self, manager: Cluster) -> bool:
        selection = self._selection
        report = await self._look(manager, self._workload)
        async with asyncio.TaskGroup() as tasks:
            while True:
                has_all = self._begin(manager, report, tasks)
                self._has_ended = bool((report["attempt"] if selection.attempt else report["workload"])["endedAt"])
                if self._has_ended and has_all:
                    break
                await asyncio.sleep(_POLL_SECONDS)
                try:
                    report = await self._look(manager, report["workload"]["id"])
                except ClusterError as error:
                    if not is_outage(error):
                        raise
                    self._say(f"waiting, since {error}")
        if not self._streams:
            selection.check(report)
        return bool(self._streams) and all(stream.result() for stream in self._streams)

    async def _look(self, manager: Cluster, workload: str | None) -> Report:
        selection = self._selection
        path, query = selection.reader.job_request(selection.job, "containers", id=workload, attempt=selection.attempt)
        with explained():
            return await manager.call("GET", path, query=query)

    def _begin(self, manager: Cluster, report: Report, tasks: asyncio.TaskGroup) -> bool:
        """False if some have to wait their turn."""
        workload, attempt = report["workload"], report["attempt"]
        if not workload["endedAt"] and (attempt is None or attempt["endedAt"]) and not self._selection.attempt:
            self._say(f"waiting, since the job is {workload['state']} ({workload['reason']})")
        elif attempt and attempt["number"] > 1:
            self._say(f"attempt {attempt['number']}, on {attempt['worker']}")
        if workload["reason"] in POD_TROUBLES and not report["containers"]:
            self._say(workload["message"])
        if report["problem"]:
            self._say(report["problem"])
        if report["containers"] and not self._selection.among(report) and not workload["endedAt"]:
            self._say(f"waiting, since {none_matches(report)}")
        return all(self._open(manager, report, container, tasks) for container in self._selection.among(report))

    def _open(self, manager: Cluster, report: Report, container: Report, tasks: asyncio.TaskGroup) -> bool:
        key, restarts = (report["attempt"]["id"], container["pod"], container["name"]), container["restarts"]
        followed = self._restarts.get(key)
        # What was kept counts no restarts.
        if followed is not None and restarts <= followed:
            return True
        if not container["hasLog"]:
            if container["troubled"] or report["kept"]:
                self._say(why_no_log(container))
            return True
        if sum(not stream.done() for stream in self._streams) >= _MOST_AT_ONCE:
            self._say(f"following {_MOST_AT_ONCE} containers at a time; choose others with --pod")
            return False
        if report["kept"] and container["message"]:
            self._say(f"{name_of(container)}: {container['message']}")
        if followed is not None and restarts > followed + 1:
            self._say(f"{name_of(container)} restarted too quickly for each run to be shown")
        self._restarts[key] = restarts
        self._streams.append(tasks.create_task(self._copy(manager, report, container)))
        return True

    async def _copy(self, manager: Cluster, report: Report, container: Report) -> bool:
        """A log that breaks off, as when the hub is upgraded, is taken up from about its last line."""
        lines, heard_at = self._selection.lines(report, container), 0.0

        def write(chunk: bytes) -> None:
            nonlocal heard_at
            heard_at = time.time()
            lines.write(chunk)

        while True:
            is_last_try = self._has_ended
            rest = {"tail": None, "seconds": math.ceil(time.time() - heard_at) + 1} if heard_at else {}
            try:
                await relay(manager, *self._selection.request(report, container, **rest), write)
                return True
            except ClusterError as error:
                if is_last_try or not is_outage(error):
                    typer.echo(f"error: the log of {name_of(container)} broke off: {escaped(str(error))}", err=True)
                    return False
                self._say(f"the log of {name_of(container)} broke off, so lines may repeat or be missing: {error}")
            finally:
                lines.close()
            await asyncio.sleep(_POLL_SECONDS)

    def _say(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            note(text)
