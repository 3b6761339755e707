"""The query for dcgm-exporter's metrics, and what the answer says of each pod's GPUs.

It asks for raw points and not for an average. Only their times tell a pod from an earlier one of that name,
and DCGM now and then reports a utilization in the millions, which would spoil an average.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from statistics import fmean
from typing import Literal, NamedTuple

import msgspec

from hub.api.resources import Key

UTILIZATION = "DCGM_FI_DEV_GPU_UTIL"
ENGINE_ACTIVE = "DCGM_FI_PROF_GR_ENGINE_ACTIVE"
MEMORY_USED = "DCGM_FI_DEV_FB_USED"
# In percent, as a ratio, and in MiB. Anything larger is a fault, or DCGM's mark for a missing value.
_LARGEST = {UTILIZATION: 100, ENGINE_ACTIVE: 1, MEMORY_USED: 2**24}
_INTERVALS_ASKED_FOR = 2
"""A sample then finds a point even if Prometheus scrapes no more often than the hub samples."""


class Labels(msgspec.Struct, frozen=True, gc=False):
    metric: str = msgspec.field(name="__name__", default="")
    namespace: str = ""
    pod: str = ""
    exported_namespace: str = ""
    exported_pod: str = ""
    pod_namespace: str = ""
    pod_name: str = ""
    pod_uid: str = ""
    uuid: str = msgspec.field(name="UUID", default="")
    old_uuid: str = msgspec.field(name="uuid", default="")
    gpu: str = ""
    mig_instance: str = msgspec.field(name="GPU_I_ID", default="")
    vgpu: str = ""

    @property
    def pods(self) -> tuple[Key, Key]:
        """Prometheus renames the labels that its target has too. The second pair is the exporter's older style."""
        renamed = Key(self.exported_namespace or self.namespace, self.exported_pod or self.pod)
        return renamed, Key(self.pod_namespace, self.pod_name)

    @property
    def device(self) -> "Device":
        return Device(self.uuid or self.old_uuid or self.gpu, self.mig_instance, self.vgpu)


class Device(NamedTuple):
    """Series that differ in other labels only are copies, as from a pair of Prometheus servers."""

    gpu: str
    mig_instance: str
    time_slice: str


class Series(msgspec.Struct, frozen=True, gc=False):
    metric: Labels
    values: tuple[tuple[float, str], ...] = ()


class _Matrix(msgspec.Struct, rename="camel"):
    result_type: Literal["matrix"]
    result: list[Series] | None


class _Answer(msgspec.Struct):
    status: Literal["success"]
    data: _Matrix


class Pod(NamedTuple):
    uid: str
    since: datetime
    """When it got its node. Earlier points are of another pod of that name."""
    gpus: int
    """How many it requests."""


class Reading(NamedTuple):
    """Of one GPU, or one MIG instance."""

    utilization: float
    memory_gib: float | None


class Readings(NamedTuple):
    by_pod: dict[Key, list[Reading]]
    gpus: int
    """All that the answer has, whoever uses them."""


_Points = list[tuple[float, float]]


def query(matchers: Iterable[str], interval: timedelta) -> str:
    selector = ",".join([f'__name__=~"{"|".join(_LARGEST)}"', *matchers])
    return f"{{{selector}}}[{_INTERVALS_ASKED_FOR * interval // timedelta(milliseconds=1)}ms]"


def read(answer: bytes, pods: Mapping[Key, Pod], now: datetime, interval: timedelta) -> Readings:
    """A GPU without a sound utilization gets no reading. Raises ValueError unless it is an answer to `query`."""
    try:
        all_series = msgspec.json.decode(answer, type=_Answer).data.result or ()
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(str(error)) from None
    points: dict[tuple[Key, Device], dict[str, _Points]] = defaultdict(lambda: defaultdict(list))
    devices: set[tuple[str, str]] = set()
    oldest = now - _INTERVALS_ASKED_FOR * interval
    for series in all_series:
        labels = series.metric
        if labels.metric not in _LARGEST:
            continue
        devices.add((labels.device.gpu, labels.device.mig_instance))
        key = next((each for each in labels.pods if each in pods), None)
        if key and labels.pod_uid in ("", pods[key].uid):
            points[key, labels.device][labels.metric] += _sound(series, max(oldest, pods[key].since))
    by_pod: dict[Key, list[Reading]] = defaultdict(list)
    for (key, device), by_metric in points.items():
        if reading := _reading(device, by_metric, (now - interval).timestamp()):
            by_pod[key].append(reading)
    return Readings(dict(by_pod), len(devices))


def _sound(series: Series, since: datetime) -> _Points:
    """NaN is in no range."""
    largest, earliest = _LARGEST[series.metric.metric], since.timestamp()
    points = ((at, float(text)) for at, text in series.values if at >= earliest)
    return [(at, value) for at, value in points if 0 <= value <= largest]


def _reading(device: Device, by_metric: Mapping[str, _Points], since: float) -> Reading | None:
    # On MIG the utilization is missing, or 0 however busy the instance is.
    if by_metric[UTILIZATION] and not device.mig_instance:
        utilization = fmean(_recent(by_metric[UTILIZATION], since))
    elif by_metric[ENGINE_ACTIVE]:
        utilization = 100 * fmean(_recent(by_metric[ENGINE_ACTIVE], since))
    else:
        return None
    return Reading(utilization, max(_recent(by_metric[MEMORY_USED], since)) / 1024 if by_metric[MEMORY_USED] else None)


def _recent(points: _Points, since: float) -> list[float]:
    """The values since then, or else the latest one."""
    return [value for at, value in points if at > since] or [max(points)[1]]
