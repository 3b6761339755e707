"""A job's past, made short enough to read: when it had to stop, and its transitions with like ones folded."""

from collections.abc import Iterable
from itertools import groupby

from hub.api.model import Json
from hub.lifecycle.model.records import State
from hub.server.viewer import Viewer

# A job that waits can go back and forth between these for hours.
_WAITING = (State.PENDING, State.RESERVED)


def folded(transitions: Iterable[Json]) -> list[Json]:
    """Within one wait, or one stretch in another state, each reason is listed once, with its latest message."""
    timeline: list[Json] = []
    for _, stretch in groupby(transitions, key=lambda step: step["state"] in _WAITING or step["state"]):
        alike: dict[tuple[str, str, str | None], Json] = {}
        for step in stretch:
            key = (step["state"], step["reason"], step["worker"])
            first = alike.get(key, {"at": step["at"], "count": 0})
            alike[key] = step | {"at": first["at"], "lastAt": step["at"], "count": first["count"] + 1}
        timeline += alike.values()
    return timeline


async def as_seen_by(viewer: Viewer, interruption: Json) -> Json:
    """The preemptor is named only to one who may list it."""
    preemptor = interruption["preemptor"]
    scope = preemptor and await viewer.scope(preemptor["namespace"])
    may_list = scope and (scope.kinds is None or preemptor["kind"] in scope.kinds)
    return interruption | {"preemptor": preemptor if may_list else None}
