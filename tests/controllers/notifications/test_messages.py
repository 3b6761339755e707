import pytest

from hub.controllers.notifications.messages import outcome_of
from hub.store.notifications.submissions import Ended
from tests.support.objects.values import NOW


@pytest.mark.parametrize(
    ("counts", "was_cancelled", "outcome"),
    [
        pytest.param({"succeeded": 3}, False, "succeeded", id="all succeeded"),
        pytest.param({"succeeded": 3, "cancelled": 0}, True, "succeeded", id="cancelled too late"),
        pytest.param({"succeeded": 2, "cancelled": 1}, True, "deleted", id="one cancelled"),
        pytest.param({"succeeded": 2, "cancelled": 0}, True, "deleted", id="one cancelled long ago"),
        pytest.param({"succeeded": 2, "deleted": 1}, False, "deleted", id="one deleted"),
        pytest.param({"succeeded": 2}, False, "failed", id="one forgotten"),
        pytest.param({"succeeded": 1, "refused": 1, "cancelled": 1}, True, "failed", id="one refused"),
    ],
)
def test_the_outcome_of_a_submission_of_three_jobs(counts, was_cancelled, outcome):
    assert outcome_of(Ended("id", "ns", "sweep", "ada", NOW, "Job", 3, counts, was_cancelled, NOW, [])) == outcome
