"""The load file: the workloads that arrive, and the workers that they run on."""

from collections import Counter
from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from hub.api.model import Int32
from hub.config import Duration, Quantity, Section

MOST_NODES = 100_000
MOST_WORKERS = 1000
LONGEST_LIMIT = timedelta(seconds=2**31 - 1)
_YEARS = range(1970, 2200)


def time_of(value: object) -> datetime:
    """In UTC, unless it says otherwise."""
    try:
        time = datetime.fromisoformat(str(value).strip().upper())
    except ValueError:
        raise ValueError(f"{str(value)[:100]!r} is not a time such as 2027-01-31T18:00:00Z") from None
    if time.year not in _YEARS:
        raise ValueError(f"{str(value)!r} must be in the years {_YEARS[0]} to {_YEARS[-1]}")
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


_Positive = Annotated[int, Field(ge=1, le=10_000_000)]
_Effect = Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]


class Taint(Section):
    key: str
    value: str = ""
    effect: _Effect


class Toleration(Section):
    key: str | None = None
    operator: Literal["Equal", "Exists"] | None = None
    value: str | None = None
    effect: _Effect | None = None


class Described(Section):
    queue: str
    """A LocalQueue, as NAME or NAMESPACE/NAME; else a ClusterQueue."""
    requests: dict[str, Quantity]
    runtime: Annotated[Duration, Field(gt=timedelta())]
    max_runtime: Annotated[Duration, Field(gt=timedelta(), le=LONGEST_LIMIT)] | None = None
    name: str = ""
    count: _Positive = 1
    start: Duration = timedelta()
    every: Duration = timedelta()
    priority: Int32 = 0
    pods: _Positive = 1
    min_pods: _Positive | None = None
    node_selector: dict[str, str] = Field(default_factory=dict)
    tolerations: list[Toleration] = Field(default_factory=list)
    required_topology: str | None = None
    preferred_topology: str | None = None
    annotations: dict[str, str] = Field(default_factory=dict)
    """Of the job, by which it chooses among workers."""


class NodeGroup(Section):
    count: Annotated[int, Field(ge=1, le=MOST_NODES)] = 1
    allocatable: Annotated[dict[str, Quantity], Field(min_length=1)]
    labels: dict[str, str] = Field(default_factory=dict)
    taints: list[Taint] = Field(default_factory=list)
    nodes_per: dict[str, _Positive] = Field(default_factory=dict)
    """For a label such as that of a rack: how many nodes in a row share each value."""


class DescribedWorker(Section):
    name: Annotated[str, Field(max_length=253, pattern=r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$")]
    labels: dict[str, str] = Field(default_factory=dict)
    nodes: Annotated[list[NodeGroup], Field(min_length=1)]


class Load(Section):
    workloads: list[Described] = Field(default_factory=list)
    workers: Annotated[list[DescribedWorker], Field(max_length=MOST_WORKERS)] = Field(default_factory=list)
    time_to_stop: Duration = timedelta()
    start_time: Annotated[datetime, BeforeValidator(time_of)] | None = None

    @model_validator(mode="after")
    def _possible_fleet(self) -> Self:
        if twice := [name for name, times in Counter(each.name for each in self.workers).items() if times > 1]:
            raise ValueError(f"there are two workers named {twice[0]}")
        if (nodes := sum(group.count for each in self.workers for group in each.nodes)) > MOST_NODES:
            raise ValueError(f"its workers have {nodes} nodes, and may have at most {MOST_NODES}")
        return self
