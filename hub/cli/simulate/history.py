"""The jobs that the fleet has run, as a trace. They are read from the hub with the user's own rights."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import lru_cache

import orjson
from pydantic import TypeAdapter

from hub.cli.reader import Reader
from hub.cli.terminal.figures import jobs
from hub.cli.terminal.output import Report, note
from hub.errors import ConfigError
from hub.jobs.cluster_affinity import ClusterAffinity
from hub.jobs.pods.pod_sets import PodSet
from hub.scheduling.config.policy import Policy
from hub.scheduling.simulator.entries import Entry, queue_named
from hub.scheduling.simulator.trace import MOST_JOBS, Trace

_POD_SETS = TypeAdapter(tuple[PodSet, ...])
_AFFINITY = TypeAdapter(ClusterAffinity)


@dataclass(frozen=True)
class History:
    kubeconfig: str | None
    context: str | None
    namespace: str | None
    everywhere: bool
    first: date | None
    last: date | None

    def fetch(self, policy: Policy) -> Trace:
        """A job goes to its LocalQueue if the policy has that, and else to the ClusterQueue that it had."""
        reader = Reader(self.kubeconfig, self.context, self.namespace)
        entries: list[Entry] = []
        began_at, left_out = None, Counter[str]()
        for count, item in enumerate(self._items(reader), 1):
            if count > MOST_JOBS:
                raise ConfigError(f"those days have more than {MOST_JOBS} jobs, which is the limit; choose fewer")
            names = (f"{item['namespace']}/{item['localQueue']}", item["clusterQueue"] or "")
            if item["runtimeSeconds"] is None:
                left_out["that never ran or have not ended"] += 1
            elif queue := next((name for name in names if queue_named(policy, name)), None):
                submitted_at = datetime.fromisoformat(item["submittedAt"])
                began_at = began_at or submitted_at
                entries.append(_entry(item, queue, submitted_at - began_at))
            else:
                left_out[f"of ClusterQueue {item['clusterQueue']}, which the manifests do not have"] += 1
        for why, count in left_out.items():
            note(f"left out: {jobs(count)} {why}")
        if not entries:
            where = "" if self.everywhere else f" in the namespace {reader.namespace}; -A takes all namespaces"
            raise ConfigError(f"the history of those days has no job to replay{where}")
        return Trace(entries, began_at)

    def _items(self, reader: Reader) -> Iterator[Report]:
        query: dict[str, object] = {"from": self.first, "to": self.last}
        while (page := reader.report("arrivals", everywhere=self.everywhere, **query))["items"]:
            yield from page["items"]
            query = {"from": page["from"], "to": page["to"], "continue": page["continue"]}


def _entry(item: Report, queue: str, start: timedelta) -> Entry:
    return Entry(
        queue,
        _pod_sets(orjson.dumps(item["podSets"])),
        timedelta(seconds=item["runtimeSeconds"]),
        start,
        f"{item['namespace']}/{item['name']}",
        item["priority"],
        item["deadlineSeconds"],
        item["maxSeconds"],
        _AFFINITY.validate_python(item["affinity"]),
    )


@lru_cache(maxsize=1024)
def _pod_sets(text: bytes) -> tuple[PodSet, ...]:
    """Like jobs share one value."""
    return _POD_SETS.validate_json(text)
