"""The paths of the API, and its errors."""

from collections.abc import Awaitable, Callable
from contextlib import nullcontext

from aiohttp import web
from aiohttp.typedefs import Handler

from hub.api.aggregated.reports import JOB_REPORTS, REPORTS
from hub.api.aggregated.streams import Action
from hub.api.model import Json
from hub.controllers.state.config_cache import ConfigCache
from hub.server.aggregated import Authorizer, discovery, json_response, unavailable_on_failure
from hub.server.reports.arrivals import Arrivals
from hub.server.reports.attempt_pods import AttemptPods
from hub.server.reports.backlog import BacklogReports
from hub.server.reports.clusters import Clusters
from hub.server.reports.fleet.idle import Idle
from hub.server.reports.fleet.queues import Queues
from hub.server.reports.fleet.status import Status
from hub.server.reports.fleet.usage import Usage
from hub.server.reports.job_list.new_jobs import NewJobs
from hub.server.reports.job_list.outcomes import Outcomes
from hub.server.reports.job_list.pages import JobList
from hub.server.reports.jobs import JobReports
from hub.server.reports.logs import Logs
from hub.server.reports.lookup import Lookup
from hub.server.streams.job_streams import JobStreams
from hub.server.user_request import UserRequest
from hub.server.viewer import Viewers
from hub.store.db.database import Database

_Report = Callable[[UserRequest], Awaitable[Json | web.StreamResponse]]
_OF_A_JOB = ("explanation", "history", "outcome", "containers", "target", "log", Action.EXEC, Action.PORT_FORWARD)


def routes(
    config_cache: ConfigCache, database: Database, authorizer: Authorizer, clusters: Clusters
) -> list[web.RouteDef]:
    viewers = Viewers(authorizer, config_cache.kinds)
    pods, backlog = AttemptPods(clusters, database, config_cache.kinds), BacklogReports(database)
    status, queues = Status(config_cache, database, clusters), Queues(config_cache, database)
    usage = Usage(config_cache, database)
    lookup = Lookup(database, config_cache.kinds, clusters.manager)
    jobs, logs = JobReports(database, lookup, pods), Logs(database, lookup, pods)
    outcomes = Outcomes(database, lookup, NewJobs(config_cache, clusters.manager))
    streams = JobStreams(database, config_cache.kinds, lookup, clusters)
    lasting: list[_Report] = [logs.log, streams.exec, streams.port_forward]

    def handler(report: _Report, kind: str) -> Handler:
        async def handle(request: web.Request) -> web.StreamResponse:
            viewer = viewers.of(request)
            # A log or a shell can last for days, so each has a share of its own.
            async with nullcontext() if report in lasting else viewer.turn():
                with unavailable_on_failure(request):
                    answer = await report(UserRequest(request, viewer))
            if isinstance(answer, web.StreamResponse):
                return answer
            return json_response({"apiVersion": REPORTS.api_version, "kind": kind, **answer})

        return handle

    everywhere, within = REPORTS.root, f"{REPORTS.root}/namespaces/{{namespace}}"
    listed = [web.get(everywhere, _discovery)]
    by_name: dict[str, _Report] = {
        "status": status.status,
        "trends": queues.trends,
        "line": queues.line,
        "workers": status.workers,
        "workloads": JobList(database, config_cache.kinds).page,
        "outcome": outcomes.of_submission,
        "usage": usage.usage,
        "waste": usage.waste,
        "idle": Idle(config_cache, database).idle,
        "arrivals": Arrivals(database).page,
        "submissions": backlog.submissions,
        "backlog": backlog.jobs,
    }
    for name, report in by_name.items():
        path, handle = f"{REPORTS.plural}/{name}", handler(report, REPORTS.kind)
        listed += [web.get(f"{everywhere}/{path}", handle), web.get(f"{within}/{path}", handle)]
    of_a_job: list[_Report] = [jobs.explanation, jobs.history, outcomes.of_job, jobs.containers, streams.target]
    for name, report in zip(_OF_A_JOB, of_a_job + lasting, strict=True):
        listed.append(web.get(f"{within}/{JOB_REPORTS.plural}/{{name}}/{name}", handler(report, JOB_REPORTS.kind)))
    return listed


async def _discovery(request: web.Request) -> web.Response:
    """Nothing can be listed or deleted, so neither the garbage collector nor a namespace's deletion comes here."""
    entries = [(REPORTS.plural, REPORTS, ["get"]), (JOB_REPORTS.plural, JOB_REPORTS, [])]
    entries += [(f"{JOB_REPORTS.plural}/{name}", JOB_REPORTS, ["get"]) for name in _OF_A_JOB]
    return discovery(REPORTS.api_version, [(name, each.kind, True, verbs) for name, each, verbs in entries])
