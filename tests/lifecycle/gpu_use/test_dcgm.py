import json
from datetime import timedelta

import pytest

from hub.api.resources import Key
from hub.lifecycle.gpu_use.dcgm import ENGINE_ACTIVE, MEMORY_USED, UTILIZATION, Pod, Reading, Readings, query, read
from hub.lifecycle.gpu_use.health import health_of
from tests.support.objects.values import NOW

MINUTE = timedelta(minutes=1)
KEY = Key("vision", "train-0")
POD = Pod("uid-1", NOW - 10 * MINUTE, 1)
OURS = {"namespace": "vision", "pod": "train-0"}
EXPORTER = {"namespace": "gpu-operator", "pod": "dcgm-exporter-x"}


def series(points, metric=UTILIZATION, of=OURS, **labels):
    """`points` has the values by their age in seconds."""
    values = [[NOW.timestamp() - age, str(value)] for age, value in sorted(points.items(), reverse=True)]
    return {"metric": {"__name__": metric, "UUID": "GPU-a", "gpu": "0", **of, **labels}, "values": values}


def readings(*result, pod=POD):
    answer = {"status": "success", "data": {"resultType": "matrix", "result": result}}
    return read(json.dumps(answer).encode(), {KEY: pod}, NOW, MINUTE).by_pod.get(KEY)


@pytest.mark.parametrize(
    "labels",
    [
        OURS,
        EXPORTER | {"exported_namespace": "vision", "exported_pod": "train-0"},
        {"namespace": "gpu-operator", "exported_namespace": "vision", "pod": "train-0"},
        EXPORTER | {"pod_namespace": "vision", "pod_name": "train-0"},
        OURS | {"pod_name": "dcgm-exporter-x", "pod_uid": "uid-1"},
    ],
)
def test_each_style_of_labels_finds_the_pod(labels):
    found = readings(series({5: 80}, of=labels), series({35: 4096, 5: 512}, MEMORY_USED, of=labels))
    assert found == [Reading(80, 4)]


@pytest.mark.parametrize(
    "labels",
    [
        {},
        EXPORTER,
        {"namespace": "speech", "pod": "train-0"},
        OURS | {"exported_namespace": "speech", "exported_pod": "train-0"},
        OURS | {"pod_uid": "uid-0"},
    ],
)
def test_the_gpus_of_other_pods_are_not_its_own(labels):
    assert readings(series({5: 0}, of=labels)) is None


CASES = {
    "the mean of the interval": ([series({90: 100, 45: 10, 15: 30})], [20]),
    "the latest point, if the interval has none": ([series({110: 100, 70: 40})], [40]),
    "nothing from a series that has ended": ([series({121: 0})], None),
    "one GPU from a pair of servers": ([series({5: 60}, replica="a"), series({6: 70}, replica="b")], [65]),
    "each GPU of a pod": ([series({5: 0}), series({5: 90}, UUID="GPU-b")], [0, 90]),
    "nothing from values that are no utilization": ([series({9: "NaN", 8: "+Inf", 7: -1, 6: 4294967295})], None),
    "the sound points beside a fault": ([series({35: 808334905, 5: 2})], [2]),
    "nothing from memory alone": ([series({5: 0}, MEMORY_USED)], None),
    "the engine's activity on MIG": (
        [series({5: 0}, GPU_I_ID="1"), *(series({5: n / 4}, ENGINE_ACTIVE, GPU_I_ID=str(n)) for n in (1, 2))],
        [25, 50],
    ),
    "nothing from MIG's utilization of 0": ([series({5: 0}, GPU_I_ID="1")], None),
    "the utilization before the engine's activity": ([series({5: 0.5}, ENGINE_ACTIVE), series({5: 90})], [90]),
    "the engine's activity if that is all": ([series({5: 0.5}, ENGINE_ACTIVE)], [50]),
}


@pytest.mark.parametrize(("result", "expected"), CASES.values(), ids=CASES)
def test_each_gpu_with_sound_points_gets_one_reading(result, expected):
    found = readings(*result)
    assert (found and [each.utilization for each in found]) == expected


def test_a_pod_gets_no_points_of_an_earlier_one_of_its_name():
    later = POD._replace(since=NOW - timedelta(seconds=20))
    assert readings(series({50: 0, 25: 0}), pod=later) is None
    assert readings(series({50: 0, 25: 0}), series({10: 90}, UUID="GPU-b"), pod=later) == [Reading(90, None)]


@pytest.mark.parametrize(
    "answer",
    [
        b"",
        b"<html>Sign in</html>",
        b'{"status": "error", "error": "too many samples"}',
        b'{"status": "success", "data": {"resultType": "vector", "result": []}}',
        b'{"status": "success", "data": {"resultType": "matrix", "result": [{"metric": {"pod": "\xff"}}]}}',
        b'{"status": "success", "data": {"resultType": "matrix", "result": [{"metric": 1}]}}',
        pytest.param(b'{"deep": ' + b"[" * 100_000, id="deep"),
    ],
)
def test_nonsense_is_an_error_and_not_an_empty_answer(answer):
    with pytest.raises(ValueError, match=r"\w"):
        read(answer, {KEY: POD}, NOW, MINUTE)


def test_the_query_covers_two_intervals_within_the_selector():
    metrics = f"{UTILIZATION}|{ENGINE_ACTIVE}|{MEMORY_USED}"
    assert query(['cluster="east"'], MINUTE) == f'{{__name__=~"{metrics}",cluster="east"}}[120000ms]'


@pytest.mark.parametrize(
    ("pod", "found", "expected"),
    [
        (POD, Readings({KEY: [Reading(0, None)]}, 8), ("Sampling", 0)),
        (POD, Readings({}, 0), ("NoMetrics", 1)),
        (POD, Readings({}, 8), ("NoPodMetrics", 1)),
        (POD._replace(since=NOW), Readings({}, 0), ("Sampling", 0)),
        (POD._replace(gpus=0), Readings({}, 0), ("Sampling", 0)),
    ],
)
def test_missing_metrics_are_trouble_only_once_a_pod_has_held_gpus_for_a_while(pod, found, expected):
    health = health_of({KEY: pod}, found, NOW - 3 * MINUTE)
    assert (health.reason, health.unread_pods) == expected
