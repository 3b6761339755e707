"""A kind that an admin describes in the configuration."""

import math
from collections.abc import Iterator
from functools import partial

from hub.api.model import Json
from hub.api.resources import Resource
from hub.config import KindDescription, PodSetDescription, StatusTest
from hub.errors import InvalidObjectError
from hub.jobs.kind import Activity, JobKind, Role
from hub.jobs.paths import drop, find
from hub.jobs.signals import Condition, Phase, Signal, by_signals


def _signal(test: StatusTest) -> Signal:
    return (
        Condition(test.condition) if test.condition else Phase((test.field or "").removeprefix("status."), test.among)
    )


def _roles(descriptions: tuple[PodSetDescription, ...], job: Json) -> Iterator[Role]:
    for each in descriptions:
        found = find(job, each.each, ()) if each.each else {each.name: job}
        members = sorted(found.items()) if isinstance(found, dict) else enumerate(found)
        for key, member in members:
            if (template := find(member, each.template)) is not None:
                name = find(member, each.name_from, "") if each.name_from else key
                name = f"{each.name}-{name}" if each.each and each.name else str(name)
                yield Role(name, math.prod(_factor(member, path) for path in each.count), template)


def _factor(member: Json, path: str) -> int:
    if type(factor := find(member, path, 1)) is not int or factor < 0:
        raise InvalidObjectError(f"{path} must be a whole number, 0 or more")
    return factor


def configured(description: KindDescription) -> JobKind:
    group, version = description.api_version.split("/")
    ready, active = _signal(description.ready), _signal(description.active or description.ready)
    succeeded, failed = (_signal(test) if test else None for test in (description.succeeded, description.failed))

    def activity(job: Json) -> Activity:
        status = job.get("status") or {}
        return Activity(int(active.holds(status)), ready.holds(status))

    ttl = description.time_to_live
    return JobKind(
        Resource(group, version, description.kind, description.plural, namespaced=True),
        find_roles=partial(_roles, description.pod_sets),
        activity=activity,
        outcomes=by_signals(succeeded, failed),
        own_controller=description.own_controller,
        suspend=description.suspend,
        managed_by=description.managed_by,
        localize=lambda copy: drop(copy, *description.strip, *filter(None, [ttl])),
        time_to_live=lambda job: ttl and find(job, ttl),
        is_configured=True,
    )
