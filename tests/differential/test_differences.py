from pathlib import Path

import pytest

from tests.differential.differences import Difference

COMPATIBILITY = Path(__file__).parents[2] / "docs" / "compatibility.md"


@pytest.mark.parametrize("difference", Difference)
def test_each_tolerated_difference_has_a_row_with_a_reason(difference):
    (row,) = (line for line in COMPATIBILITY.read_text().splitlines() if line.startswith(f"| {difference.value} |"))
    _subject, kueue, hub, why = (cell.strip() for cell in row.strip("|").split("|"))
    assert kueue and hub and why
