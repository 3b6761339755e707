"""The attempts that run on a worker, with the pods that can hold GPUs and the price of one."""

from collections.abc import Mapping
from datetime import datetime
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

from hub.api.resources import Key
from hub.lifecycle.gpu_use.dcgm import Pod
from hub.lifecycle.model.records import Attempt
from hub.lifecycle.model.usage import requests_of
from hub.lifecycle.model.workload import Workload
from hub.lifecycle.objects.attempt_pods import PodReport
from hub.scheduling.budgets.prices import PriceHistory

_VENDOR = "nvidia.com"


class Holder(NamedTuple):
    workload: Workload
    attempt: Attempt
    started_at: datetime
    pods: dict[Key, Pod]


class GpuResources:
    """Those of NVIDIA's device plugin, and those as which the devices of its DRA driver are charged."""

    def __init__(self, device_quotas: Mapping[str, str]) -> None:
        classes = (f"gpu.{_VENDOR}", f"mig.{_VENDOR}")
        self._mapped = {device_quotas[name] for name in classes if name in device_quotas}

    def __contains__(self, resource: str) -> bool:
        return resource.startswith(f"{_VENDOR}/") or resource in self._mapped


def holder_of(workload: Workload, report: PodReport | None, resources: GpuResources) -> Holder | None:
    """Pods that request no GPU are kept too, since they can have one through a claim."""
    attempt = workload.live_attempt
    if attempt is None or attempt.started_at is None or report is None:
        return None
    pods = {
        pod.meta.key: Pod(
            uid=pod.meta.uid,
            since=pod.scheduled_at or pod.meta.created_at,
            gpus=sum(amount for resource, amount in pod.requests if resource in resources) // 1000,
        )
        for pod in report.live
        if pod.node
    }
    return Holder(workload, attempt, attempt.started_at, pods)


def price_of(holder: Holder, resources: GpuResources, prices: PriceHistory, now: datetime) -> Decimal | None:
    """The mean, if its GPUs are of several flavors. None if one of them has no price."""
    total, gpus = Fraction(), 0
    for request in requests_of(holder.workload):
        if request["resource"] in resources:
            holding = prices.between(holder.attempt.worker, request["flavor"], request["resource"], now, now)
            if (price := next((price for price, _, _ in holding), None)) is None:
                return None
            total += price * request["amount"]
            gpus += request["amount"]
    return Decimal(total.numerator) / (total.denominator * gpus) if gpus else None
