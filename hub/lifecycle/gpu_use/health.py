"""How the sampling of one worker stands."""

from collections.abc import Mapping
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from hub.api.resources import Key
from hub.errors import HubError
from hub.lifecycle.gpu_use.dcgm import Pod, Readings


class SamplingReason(StrEnum):
    SAMPLING = "Sampling"
    BAD_CONFIG = "BadConfig"
    UNREACHABLE = "Unreachable"
    TIMED_OUT = "TimedOut"
    REFUSED = "Refused"
    TOO_LARGE = "TooLarge"
    BAD_ANSWER = "BadAnswer"
    PODS_HIDDEN = "PodsHidden"
    NO_METRICS = "NoMetrics"
    NO_POD_METRICS = "NoPodMetrics"
    INTERNAL_ERROR = "InternalError"


class SamplingError(HubError):
    """Its message repeats nothing of a Secret or of an answer, which could echo a credential."""

    def __init__(self, reason: SamplingReason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class Health(NamedTuple):
    reason: SamplingReason
    message: str
    gpus: int | None = None
    pods: int | None = None
    """Those with GPUs that have had the time to show in the metrics."""
    unread_pods: int | None = None


def health_of(pods: Mapping[Key, Pod], readings: Readings, settled_before: datetime) -> Health:
    """No metrics are no fault while no GPU job runs, since the worker may have scaled its GPU nodes to zero."""
    expected = [key for key, pod in pods.items() if pod.gpus and pod.since < settled_before]
    unread = sum(key not in readings.by_pod for key in expected)
    reason, message = SamplingReason.SAMPLING, "Its Prometheus answers"
    if expected and not readings.gpus:
        reason = SamplingReason.NO_METRICS
        message = (
            "Its Prometheus has no recent metrics of DCGM, although jobs hold GPUs there. "
            "Check the selector, and that dcgm-exporter is scraped at least once in each gpuUse.interval"
        )
    elif expected and not readings.by_pod:
        reason = SamplingReason.NO_POD_METRICS
        message = (
            "Its Prometheus has metrics of DCGM, but no utilization for any job's pod. Check the selector, "
            "that dcgm-exporter runs with --kubernetes, and on MIG that it exports DCGM_FI_PROF_GR_ENGINE_ACTIVE"
        )
    return Health(reason, message, readings.gpus, len(expected), unread)
