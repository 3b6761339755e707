"""`--per-workload`: a CSV with a row for each workload."""

from collections.abc import Sequence
from datetime import timedelta
from typing import TextIO

from hub.cli.simulate.result import Result
from hub.cli.terminal.spreadsheet import write_csv
from hub.lifecycle.model.records import State
from hub.scheduling.simulator.replay import Story

_COLUMNS = (
    "entry",
    "number",
    "name",
    "policy",
    "queue",
    "outcome",
    "submitted_seconds",
    "started_seconds",
    "ended_seconds",
    "wait_seconds",
    "runs",
    "preemptions",
    "worker",
    "reason",
)
_OUTCOMES = {State.SUCCEEDED: "finished", State.FAILED: "out_of_time"}


def write(results: Sequence[Result], stream: TextIO) -> None:
    write_csv([_COLUMNS], stream)
    for result in results:
        write_csv((_row(story, result.name) for story in result.stories), stream)


def _row(story: Story, policy: str) -> tuple[object, ...]:
    runs, has_ended = story.runs, story.has_ended
    times = (
        story.submitted,
        runs[0].start if runs else None,
        runs[-1].end if has_ended else None,
        story.wait if has_ended else None,
    )
    return (
        story.entry,
        story.number,
        story.stream.name,
        policy,
        story.stream.cluster_queue,
        _OUTCOMES.get(story.state, "never_ran"),
        *map(_seconds, times),
        len(runs),
        story.preemptions,
        runs[-1].worker if runs else None,
        None if has_ended else story.cause.message,
    )


def _seconds(time: timedelta | None) -> str | None:
    return None if time is None else f"{time.total_seconds():.6f}".rstrip("0").removesuffix(".")
