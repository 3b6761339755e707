"""Settings that live in annotations, since the clients of Kueue and Liqo would drop a field that they lack."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from enum import StrEnum
from fractions import Fraction
from typing import Annotated, Any, Generic, TypeVar

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from hub.api import keys, quantity
from hub.api.core import Taint
from hub.api.extensions import budgets, periods, prometheus, subscriptions
from hub.api.extensions.syntax import (
    between_commas,
    is_dns_subdomain,
)
from hub.api.keys import HUB
from hub.api.model import Model, Quantity
from hub.api.selectors import parse_selector
from hub.config import duration
from hub.errors import InvalidObjectError

T = TypeVar("T")
_LONGEST_TIME_LIMIT = 3650 * 86400


class InvalidSettingError(InvalidObjectError):
    def __init__(self, path: str, problem: str) -> None:
        super().__init__(f"{path}: {problem}")
        self.path = path
        self.problem = problem


@dataclass(frozen=True)
class Setting(Generic[T]):
    key: str
    parse: Callable[[str], T]

    def of(self, annotations: Mapping[str, str]) -> T | None:
        try:
            return self.parse(annotations[self.key]) if self.key in annotations else None
        except (ValueError, OverflowError, InvalidObjectError) as error:
            raise InvalidSettingError(f"metadata.annotations[{self.key}]", str(error)) from None


class Strategy(StrEnum):
    SPREAD = "Spread"
    PACK = "Pack"
    LIST_ORDER = "ListOrder"
    CHEAPEST = "Cheapest"


class Hold(StrEnum):
    NONE = "false"
    KEEP_WAITING = "true"
    """The job does not start. If it has started, it runs on."""
    STOP = "stop"


class NodeShape(Model):
    """A kind of node that a worker's autoscaler can add."""

    model_config = ConfigDict(extra="forbid")

    max_count: Annotated[int, Field(ge=0, le=100_000)]
    allocatable: Annotated[dict[str, Quantity], Field(min_length=1)]
    labels: dict[str, str] = {}  # noqa: RUF012 - pydantic copies it.
    taints: list[Taint] = []  # noqa: RUF012


_SHAPES = TypeAdapter(Annotated[tuple[NodeShape, ...], Field(max_length=64)])


def _shapes(text: str) -> tuple[NodeShape, ...]:
    try:
        shapes: tuple[NodeShape, ...] = _SHAPES.validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise ValueError(f"must be a JSON list of node shapes: {where}: {first['msg']}".replace(": :", ":")) from None
    if any(amount < 0 for shape in shapes for amount in quantity.amounts(shape.allocatable).values()):
        raise ValueError("a node shape cannot have a negative amount")
    return shapes


def _strategy(text: str) -> Strategy:
    if text not in tuple(Strategy):
        raise ValueError(f"{text!r} must be one of {', '.join(Strategy)}")
    return Strategy(text)


def _hold(text: str) -> Hold:
    if text not in tuple(Hold):
        raise ValueError(f"{text[:100]!r} must be true, false or stop")
    return Hold(text)


def _boolean(text: str) -> bool:
    if text not in ("true", "false"):
        raise ValueError(f"{text!r} must be true or false")
    return text == "true"


def _backfill(text: str) -> bool:
    if text != "Backfill":
        raise ValueError(f"{text[:100]!r} must be Backfill. Without the annotation, spec.queueingStrategy applies")
    return True


def _time_limit(text: str) -> int:
    """In seconds."""
    if not 1 <= (seconds := duration(text) // timedelta(seconds=1)) <= _LONGEST_TIME_LIMIT:
        raise ValueError(f"{text!r} must be from 1s to 3650d")
    return seconds


def _percentage(text: str) -> Fraction:
    if not re.fullmatch(r"[0-9]{1,3}(\.[0-9]{1,6})?%", text) or not 0 < Fraction(text[:-1]) <= 100:
        raise ValueError(f"{text!r} must be a percentage above 0% and up to 100%, such as 50%")
    return Fraction(text[:-1]) / 100


def _names(text: str) -> tuple[str, ...]:
    names = tuple(between_commas(text))
    if not names or not all(map(is_dns_subdomain, names)):
        raise ValueError(f"{text[:100]!r} must be a comma-separated list of MultiKueueClusters' names")
    return names


def _classes(text: str) -> frozenset[str]:
    """An empty list allows none."""
    names = frozenset(between_commas(text))
    if len(names) > 100 or not all(map(is_dns_subdomain, names)):
        raise ValueError(f"{text[:100]!r} must be a comma-separated list of at most 100 priority classes' names")
    return names


CLUSTERS = Setting(f"{HUB}/clusters", _names)
PREFERRED_CLUSTERS = Setting(f"{HUB}/preferred-clusters", _names)
CLUSTER_SELECTOR = Setting(f"{HUB}/cluster-selector", parse_selector)
PREFERRED_CLUSTER_SELECTOR = Setting(f"{HUB}/preferred-cluster-selector", parse_selector)
HOLD = Setting(keys.HOLD, _hold)
STRATEGY = Setting(f"{HUB}/strategy", _strategy)
PACK_NODES = Setting(f"{HUB}/pack-nodes", _boolean)
FLEET_SHARE = Setting(f"{HUB}/fleet-share", _percentage)
QUEUEING = Setting(f"{HUB}/queueing", _backfill)
DEFAULT_TIME_LIMIT = Setting(f"{HUB}/default-time-limit", _time_limit)
MAX_TIME_LIMIT = Setting(f"{HUB}/max-time-limit", _time_limit)
PRIORITY_CLASSES = Setting(keys.PRIORITY_CLASSES, _classes)
PRICES = Setting(f"{HUB}/prices", budgets.parse_prices)
BUDGET = Setting(keys.BUDGET, budgets.parse_budgets)
ON_BUDGET_SPENT = Setting(keys.ON_BUDGET_SPENT, budgets.parse_action)
NOTIFY = Setting(keys.NOTIFY, subscriptions.parse_receivers)
NOTIFY_ON = Setting(keys.NOTIFY_ON, subscriptions.parse_events)
NOTIFY_JOB_ON = Setting(keys.NOTIFY_ON, subscriptions.parse_events_of_a_job)
NODE_SHAPES = Setting(f"{HUB}/node-shapes", _shapes)
CORDONED = Setting(f"{HUB}/cordoned", _boolean)
DRAIN_BY = Setting(f"{HUB}/drain-by", periods.moment)
MAINTENANCE = Setting(f"{HUB}/maintenance", periods.parse)
COPY_DEPENDENCIES = Setting(f"{HUB}/copy-dependencies", _boolean)
PROMETHEUS = Setting(f"{HUB}/prometheus", prometheus.parse_address)
PROMETHEUS_SELECTOR = Setting(f"{HUB}/prometheus-selector", prometheus.parse_selector)
PROMETHEUS_SECRET = Setting(f"{HUB}/prometheus-secret", prometheus.parse_secret_name)
EXPIRES_AT = Setting(f"{HUB}/expires-at", periods.moment)
DRAIN_TIMEOUT = Setting(f"{HUB}/drain-timeout", duration)
OFFER_SHARE = Setting(f"{HUB}/offer-share", _percentage)

ON_JOBS: tuple[Setting[Any], ...] = (CLUSTERS, PREFERRED_CLUSTERS, CLUSTER_SELECTOR, PREFERRED_CLUSTER_SELECTOR)
_ON_QUEUES: tuple[Setting[Any], ...] = (PRIORITY_CLASSES, BUDGET, ON_BUDGET_SPENT, NOTIFY, NOTIFY_ON)
_FOR_GPU_USE: tuple[Setting[Any], ...] = (PROMETHEUS, PROMETHEUS_SELECTOR, PROMETHEUS_SECRET)
BY_KIND: dict[str, tuple[Setting[Any], ...]] = {
    "ClusterQueue": (FLEET_SHARE, QUEUEING, DEFAULT_TIME_LIMIT, MAX_TIME_LIMIT, *_ON_QUEUES),
    "LocalQueue": _ON_QUEUES,
    "ResourceFlavor": (PRICES,),
    "MultiKueueConfig": (STRATEGY, PACK_NODES),
    "MultiKueueCluster": (NODE_SHAPES, CORDONED, DRAIN_BY, MAINTENANCE, COPY_DEPENDENCIES, *_FOR_GPU_USE, NOTIFY),
    "ResourceOffer": (NODE_SHAPES, EXPIRES_AT, DRAIN_TIMEOUT),
    "ForeignCluster": (OFFER_SHARE,),
}
