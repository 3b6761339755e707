import io
from datetime import UTC, datetime, timedelta

import pytest

from hub.errors import ConfigError
from hub.scheduling.simulator import trace
from hub.scheduling.simulator.trace import TraceRules

HEADER = "submission_time,duration,num_gpu"


def parse(text, **rules):
    return trace.parse(io.StringIO(text, newline=""), TraceRules("q", **rules))


def pods_of(entry):
    return [(each.count, each.pod_spec["containers"][0]["resources"]["requests"]) for each in entry.pod_sets]


@pytest.mark.parametrize(
    ("gpus", "pods", "expected"),
    [(3, "", [(1, 3)]), (4, "", [(1, 4)]), (12, "", [(3, 4)]), (10, "", [(2, 4), (1, 2)]), (10, 5, [(5, 2)])],
)
def test_a_large_job_is_several_pods(gpus, pods, expected):
    (entry,) = parse(f"{HEADER},pods\n0,1,{gpus},{pods}", gpu="amd.com/gpu", gpus_per_pod=4).entries
    assert pods_of(entry) == [(count, {"amd.com/gpu": str(each)}) for count, each in expected]


def test_the_optional_columns_and_dates():
    found = parse(
        f"{HEADER},job_id,queue,priority,limit,cpu,memory\n"
        "2027-03-01T14:00:00+02:00,1h30m,0,a,ns/mine,-5,5400.5,500m,1Gi\n"
        "2027-03-01 11:00,0,1\n"
    )
    full, bare = found.entries
    assert found.began_at == datetime(2027, 3, 1, 11, tzinfo=UTC)
    assert (full.name, full.queue, full.priority, full.deadline_seconds) == ("a", "ns/mine", -5, 5401)
    assert (full.start, full.runtime) == (timedelta(hours=1), timedelta(minutes=90))
    assert pods_of(full) == [(1, {"cpu": "500m", "memory": "1Gi"})]
    assert (bare.queue, bare.priority, bare.deadline_seconds, bare.start) == ("q", 0, None, timedelta())


@pytest.mark.parametrize(
    "text",
    [
        f"{HEADER}\r\n10,1265,8\r\n,,\r\n20,0.5,1\r\n\r\n",
        "\n Submission Time ; Duration;NUM-GPU;\n10;1265;8;\n20;0.5;1;",
        'num_gpu\tduration\tsubmission_time\r8.0\t"1265"\t1e1\r1\t.5\t20\r',
    ],
)
def test_a_trace_reads_the_same_however_it_was_saved(text):
    assert parse(text) == parse(f"{HEADER}\n10,1265,8\n20,0.5,1\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "lacks submission_time, duration, num_gpu"),
        (f"My jobs\n{HEADER}\n1,2,3", "first line must name the columns"),
        (HEADER, "it has no jobs"),
        (f"job_id,{HEADER}\na,1,2,3\nTotal,1,2,3", "looks like a sum"),
        (f"{HEADER},duration\n1,2,3,4", "two columns named duration"),
        (f"\n{HEADER}\n\n1,2", "line 4 has no num_gpu"),
        (f"{HEADER}\n1,1,265,3", "line 2 has 4 cells"),
        (f'{HEADER}\n1,"1,265",3', "line 2, duration: '1,265' is not a number of seconds"),
        ("submission_time;duration;num_gpu\n1;1.265;3", "may mark thousands"),
        (f'{HEADER}\n1,"2,3', "line 2 is not valid CSV"),
        (f"{HEADER}\n1,nan,3", "line 2, duration"),
        (f"{HEADER}\n1e999,2,3", "line 2, submission_time"),
        (f"{HEADER}\n1,2,0.5", "line 2, num_gpu: '0.5' is not a whole number"),
        (f"{HEADER}\n2027-01-01,2,3\n5,2,3", "line 3, submission_time: '5' is not a time"),
        (f"{HEADER},pods\n1,2,3,2", "3 GPUs cannot be shared equally by 2 pods"),
        (f"{HEADER},limit\n1,2,3,0", "leave it empty for no limit"),
        (f"{HEADER},memory\n1,2,3,lots", "line 2, memory"),
    ],
)
def test_a_mistake_is_named_with_its_line(text, message):
    with pytest.raises(ConfigError, match=message):
        parse(text)


def test_a_trace_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(trace, "MOST_JOBS", 2)
    assert len(parse(HEADER + "\n1,2,3" * 2).entries) == 2
    with pytest.raises(ConfigError, match="more than 2 jobs"):
        parse(HEADER + "\n1,2,3" * 3)
