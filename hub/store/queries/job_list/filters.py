"""Which jobs a list is of, and that as conditions in SQL."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from hub.api.model import Json
from hub.api.selectors import Requirement, Selector
from hub.store.queries.rows import Scope
from hub.store.schema.backlog_labels import ADDED_LABELS, labels_of
from hub.store.schema.tables import SEARCHED_WORDS

REFUSED = "refused"
"""A state that only a job in the backlog can have."""


@dataclass(frozen=True)
class JobFilter:
    """A job must match each part that is given."""

    scope: Scope
    words: tuple[str, ...] = ()
    """Each must be part of the name, namespace, submitter or ClusterQueue, in any case."""
    states: tuple[str, ...] = ()
    cluster_queue: str = ""
    any_queue: str = ""
    """A LocalQueue or a ClusterQueue."""
    selector: Selector = ()
    submitter: str = ""
    since: datetime | None = None
    until: datetime | None = None
    only_backlog: bool = False

    @property
    def is_by_label_or_queue(self) -> bool:
        """The index of the history by age has all that the other parts need."""
        return bool(self.selector or self.cluster_queue or self.any_queue)


class Columns(NamedTuple):
    """The expressions that differ between a workload and a job in the backlog."""

    state: str
    words: str
    labels: str


OF_WORKLOAD = Columns("state", SEARCHED_WORDS, "labels")
# For hub.submitted_lots as l, and hub.backlog as b.
IN_BACKLOG = Columns(
    state=f"""CASE l.state WHEN 'cancelled' THEN 'deleted' WHEN 'refused' THEN '{REFUSED}'
                           WHEN 'suspended' THEN 'suspended'
              ELSE CASE WHEN l.state = 'waiting' AND l.message = '' THEN 'pending' ELSE 'inadmissible' END END""",
    words="b.name || ' ' || l.namespace || ' ' || lower(l.submitter) || ' ' || coalesce(l.cluster_queue, '')",
    labels=labels_of("b", "l", "l.submission"),
)


class Conditions:
    """Users' text goes only into `parameters`."""

    def __init__(self, wanted: JobFilter) -> None:
        self._wanted = wanted
        self.parameters: Json = dict(wanted.scope.parameters)

    def bound(self, value: object) -> str:
        name = f"value{len(self.parameters)}"
        self.parameters[name] = value
        return f":{name}"

    def on_workload(self) -> str:
        return " AND ".join([self.on_group(OF_WORKLOAD), self._on_job(OF_WORKLOAD)])

    def on_backlog_row(self) -> str:
        """Looking for a label's value in the text spares most manifests from being parsed."""
        tests = [
            "(" + " OR ".join(f"strpos(b.manifest, {self.bound(json.dumps(value))}) > 0" for value in term.values) + ")"
            for term in self._wanted.selector
            if term.operator == "In" and term.key not in ADDED_LABELS
        ]
        return " AND ".join([*tests, self._on_job(IN_BACKLOG)])

    def on_group(self, columns: Columns) -> str:
        """What the like jobs of a submission have in common."""
        wanted, tests = self._wanted, [self._wanted.scope.condition]
        if wanted.states:
            tests.append(f"{columns.state} = ANY(CAST({self.bound(list(wanted.states))} AS text[]))")
        if queues := [queue for queue in (wanted.cluster_queue, wanted.any_queue) if queue]:
            # The one index of queues has both kinds.
            tests.append(f"ARRAY[local_queue, cluster_queue] @> CAST({self.bound(queues)} AS text[])")
        if wanted.cluster_queue:
            tests.append(f"cluster_queue = {self.bound(wanted.cluster_queue)}")
        if wanted.submitter and wanted.is_by_label_or_queue:
            # In the form that their index has.
            tests.append(f"ARRAY[submitter] @> CAST({self.bound([wanted.submitter])} AS text[])")
        elif wanted.submitter:
            tests.append(f"submitter = {self.bound(wanted.submitter)}")
        if wanted.since:
            tests.append(f"submitted_at >= {self.bound(wanted.since)}")
        if wanted.until:
            tests.append(f"submitted_at < {self.bound(wanted.until)}")
        return " AND ".join(tests)

    def _on_job(self, columns: Columns) -> str:
        return " AND ".join(self._tests_on_job(columns)) or "true"

    def _tests_on_job(self, columns: Columns) -> Iterator[str]:
        for word in self._wanted.words:
            literal = word.lower().replace("\\", "\\\\").replace("%", "\\%").replace("_", "\\_")
            yield f"{columns.words} LIKE {self.bound(f'%{literal}%')}"
        for term in self._wanted.selector:
            negation = "NOT " if term.operator in ("NotIn", "DoesNotExist") else ""
            yield f"{negation}({self._has_label(columns.labels, term)})"

    def _has_label(self, labels: str, term: Requirement) -> str:
        if not term.values:
            return f"{labels} ? {self.bound(term.key)}"
        pairs = (self.bound(json.dumps({term.key: value})) for value in term.values)
        return " OR ".join(f"{labels} @> CAST({pair} AS jsonb)" for pair in pairs)
