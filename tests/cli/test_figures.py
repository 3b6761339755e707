from datetime import UTC, datetime

import pytest

from hub.api import quantity
from hub.cli.terminal import figures


@pytest.mark.parametrize(
    ("resource", "given", "up", "down"),
    [
        ("memory", "294812Mi", "287.91Gi", "287.9Gi"),
        ("memory", "192Gi", "192Gi", "192Gi"),
        ("memory", "2Ti", "2048Gi", "2048Gi"),
        ("memory", "10241Mi", "10.01Gi", "10Gi"),
        ("memory", "100M", "95.37Mi", "95.36Mi"),
        ("memory", "0", "0", "0"),
        ("cpu", "1500m", "1.5", "1.5"),
        ("cpu", "500m", "500m", "500m"),
        ("nvidia.com/gpu", "5k", "5000", "5000"),
    ],
)
def test_U_25_amounts_keep_to_one_unit(resource, given, up, down):
    amount = quantity.amount(resource, given)
    assert (quantity.readable(resource, amount), quantity.readable(resource, amount, down=True)) == (up, down)


def test_U_25_states_and_times_read_as_sentences():
    said = [f"{figures.verb(state)} {state}" for state in ("failed", "succeeded", "deleted", "running")]
    assert said == ["has failed", "has succeeded", "was deleted", "is running"]
    assert figures.from_now(datetime.now(UTC).isoformat()) != "due for 0s"


def test_U_6_resources_that_differ_only_in_their_domain_keep_it():
    entries = [
        {"resource": name, "used": 1, "quota": 2.5} for name in ("cpu", "nvidia.com/gpu", "amd.com/gpu", "a.b/tpu")
    ]
    assert (
        figures.shares(entries, "quota", wide=False) == "tpu 1/2.5, amd.com/gpu 1/2.5, nvidia.com/gpu 1/2.5, cpu 1/2.5"
    )
