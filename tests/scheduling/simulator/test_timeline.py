from datetime import timedelta

import pytest

from hub.lifecycle.model.records import Demand, State
from hub.scheduling.simulator.replay import Run, Story, Stream
from hub.scheduling.simulator.timeline import Timeline

SECOND = timedelta(seconds=1)


def story(submitted, *runs, state=State.SUCCEEDED):
    held = {("f", "cpu"): 6, ("g", "cpu"): 4, ("f", "memory"): 99}
    stream = Stream("cq", "ns", Demand("queue"), 1, SECOND)
    return Story(0, 0, stream, submitted * SECOND, [Run(a * SECOND, b * SECOND, None, held) for a, b in runs], 0, state)


def test_each_step_has_the_mean_of_its_span():
    timeline = Timeline(40 * SECOND, 4)
    stories = [story(0, (5, 12), (30, 40)), story(21, (22, 24)), story(25, state=State.PENDING)]

    assert timeline.use(stories, "cpu") == {"cq": pytest.approx([5, 2, 2, 10])}
    assert timeline.waiting(stories) == {"cq": pytest.approx([0.5, 0.8, 1.6, 1])}
    assert timeline.waits(stories) == [[23], [], [1], []]
