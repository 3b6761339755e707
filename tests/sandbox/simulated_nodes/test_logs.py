import itertools
import math

import pytest

from hub.sandbox.simulated_nodes.logs import NOTICE, lines
from hub.sandbox.simulated_nodes.scripts import Script

SCRIPT = Script.of({"command": ["echo one; sleep 2; echo two; sleep 1.5; exit 3"]})


def test_lines_come_in_the_order_of_the_script():
    log = list(lines(SCRIPT, "pod"))
    assert log[0] == (0, NOTICE)
    expected = [(0, "one"), (1, "step"), (2, "step"), (2, "two"), (3, "step"), (3.5, "ERROR:")]
    assert [(at, text.split()[0]) for at, text in log[1:]] == expected
    assert log[-1].text.endswith("exit status 3")


def test_the_loss_falls_and_depends_only_on_the_seed():
    first, again, other = (list(lines(Script(100, 0), seed)) for seed in ("a", "a", "b"))
    assert first == again != other
    losses = [float(line.text.split()[3]) for line in first[1::33]]
    assert losses == sorted(set(losses), reverse=True)


@pytest.mark.parametrize("now", [0, 2, 3.2, 50])
def test_a_tail_is_the_end_of_the_log_so_far_and_all_that_follows(now):
    log = list(lines(SCRIPT, "pod"))
    printed = sum(line.at <= now for line in log)
    for tail in range(9):
        assert list(lines(SCRIPT, "pod", now, tail)) == log[max(0, printed - tail) :]


def test_the_tail_of_an_old_container_skips_its_past():
    tail = itertools.islice(lines(Script(math.inf, 0), "pod", 10**9, 2), 3)
    assert [line.at - 10**9 for line in tail] == [-1, 0, 1]
