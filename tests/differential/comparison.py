"""The verdict on each step, and the figures of a run."""

from collections import Counter

from tests.differential.differences import Difference
from tests.differential.explanation import UnexplainedError, explain
from tests.differential.replay import policy_for
from tests.differential.story import story


class Comparison:
    def __init__(self, steps, config):
        self.figures = Counter(worlds=len({step.world.seed for step in steps}), steps=len(steps))
        self.differences = Counter()
        self.unexplained = []
        for step in steps:
            self._count(step)
            if not step.agrees:
                self._judge(step, config)

    def _count(self, step):
        course = step.kueue
        self.figures.update(admissions=course.admissions, preemptions=len(course.preempted))
        self.figures.update(reason for _, reason in course.preempted)
        if step.agrees:
            self.figures.update({"steps that agree": 1, "preemptions in those": len(course.preempted)})

    def _judge(self, step, config):
        try:
            self.differences.update(explain(step, policy_for(step.world, config)))
            self.figures["steps with a stated difference"] += 1
        except UnexplainedError as error:
            self.unexplained.append(f"{story(step)}\nUnexplained: {error}")

    def __str__(self):
        lines = [f"{count:6} {name}" for name, count in self.figures.items()]
        lines += [f"{self.differences[each]:10} {each.value}" for each in Difference]
        return "\n".join([*lines, f"{len(self.unexplained):6} steps with a difference that is not stated"])
