import pytest

from hub.cli.fleet.reservations import amounts_of, flavor_for, with_gpus
from hub.errors import ConfigError

QUOTAS = {"a100": ["cpu", "nvidia.com/gpu"], "mi300": ["cpu", "amd.com/gpu"], "disk": ["ephemeral-storage"]}


def test_the_flavor_and_the_kind_of_gpu_follow_from_each_other():
    assert with_gpus(amounts_of(["cpu = 4,"]), 8, QUOTAS, "mi300") == {"amd.com/gpu": "8", "cpu": "4"}
    assert flavor_for(amounts_of(["cpu=4,nvidia.com/gpu=1"]), QUOTAS) == "a100"


@pytest.mark.parametrize(
    ("choose", "words"),
    [
        (lambda: with_gpus({}, 8, QUOTAS, None), "several kinds of GPU, amd.com/gpu, nvidia.com/gpu"),
        (lambda: with_gpus({}, 8, QUOTAS, "disk"), "no quota for GPUs"),
        (lambda: with_gpus({"amd.com/gpu": "1"}, 8, QUOTAS, "mi300"), "both give amd.com/gpu"),
        (lambda: flavor_for({"cpu": "1"}, QUOTAS), "choose one of a100, mi300 with --flavor"),
        (lambda: flavor_for({"memory": "1"}, QUOTAS), "no flavor of the queue has quota for memory"),
        (lambda: amounts_of(["cpu"]), "must be NAME=AMOUNT"),
        (lambda: amounts_of(["cpu=1", "cpu=2"]), "cpu is given twice"),
    ],
)
def test_what_is_not_obvious_is_asked_for(choose, words):
    with pytest.raises(ConfigError, match=words):
        choose()
