import pytest

from hub.cli.changes.selection import Selection
from hub.errors import ConfigError


@pytest.mark.parametrize(
    ("jobs", "selector", "submission", "why"),
    [
        (None, None, None, "name a job"),
        (None, "", "sweep", "--selector is empty"),
        (None, "a=b", " ", "--submission is empty"),
        (None, ",", None, "not a label selector"),
        ([""], None, "sweep", "not the name of a job"),
        (["a/b/c"], None, None, "not the name of a job"),
        ([f"job-{number}" for number in range(1001)], None, None, "at most 1,000"),
    ],
)
def test_a_selection_that_could_mean_more_than_was_meant_is_refused(jobs, selector, submission, why):
    with pytest.raises(ConfigError, match=why):
        Selection.of(jobs, selector, submission)
