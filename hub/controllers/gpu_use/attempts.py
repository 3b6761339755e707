"""The attempts that run on a worker, with the pods that can hold GPUs and the price of one."""

from collections.abc import Iterable
from datetime import datetime
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

from hub.api.resources import Key
from hub.jobs.pods.claims import resource_of
from hub.lifecycle.gpu_use.dcgm import Pod
from hub.lifecycle.model.records import Attempt
from hub.lifecycle.model.usage import requests_of
from hub.lifecycle.model.workload import Workload
from hub.lifecycle.objects.attempt_pods import PodReport
from hub.scheduling.budgets.prices import PriceHistory

_CLAIMED = (resource_of("gpu.nvidia.com"), resource_of("mig.nvidia.com"))


class RunningAttempt(NamedTuple):
    workload: Workload
    attempt: Attempt
    started_at: datetime
    pods: dict[Key, Pod]


def running_attempt_of(workload: Workload, report: PodReport | None) -> RunningAttempt | None:
    """A pod does not say how many GPUs its claims give it, so it is taken to have the fewest that any pod claims."""
    attempt = workload.live_attempt
    if attempt is None or attempt.started_at is None or report is None:
        return None
    claims = (_gpus(each for each in pod_set.requests if each[0] in _CLAIMED) for pod_set in workload.demand.pod_sets)
    claimed = min(filter(None, claims), default=0)
    pods = {
        pod.meta.key: Pod(
            uid=pod.meta.uid,
            since=pod.scheduled_at or pod.meta.created_at,
            gpus=_gpus(pod.requests) + (claimed if pod.has_claims else 0),
        )
        for pod in report.live
        if pod.node
    }
    return RunningAttempt(workload, attempt, attempt.started_at, pods)


def price_of(running: RunningAttempt, prices: PriceHistory, now: datetime) -> Decimal | None:
    """The mean, if its GPUs are of several flavors. None if one of them has no price."""
    total, gpus = Fraction(), 0
    for request in requests_of(running.workload):
        if _is_gpu(request["resource"]):
            holding = prices.between(running.attempt.worker, request["flavor"], request["resource"], now, now)
            if (price := next((price for price, _, _ in holding), None)) is None:
                return None
            total += price * request["amount"]
            gpus += request["amount"]
    return Decimal(total.numerator) / (total.denominator * gpus) if gpus else None


def _is_gpu(resource: str) -> bool:
    """Of NVIDIA's device plugin, or of its DRA driver."""
    return resource.startswith("nvidia.com/") or resource in _CLAIMED


def _gpus(requests: Iterable[tuple[str, int]]) -> int:
    return sum(amount for resource, amount in requests if _is_gpu(resource)) // 1000
