"""Which jobs of a namespace a command is about, and the options that say so."""

import re
from dataclasses import dataclass
from typing import Annotated, Self

import typer

from hub.api.aggregated.backlog import JOB_NAME, MOST_NAMES
from hub.cli import suggestions
from hub.errors import ConfigError

_NAME = r"[a-z0-9][-a-z0-9.]{0,252}"

Jobs = Annotated[
    list[str] | None, typer.Argument(metavar="[JOB]...", help="NAME or KIND/NAME.", autocompletion=suggestions.jobs)
]
Selector = Annotated[
    str | None, typer.Option("--selector", "-l", metavar="SELECTOR", help="The jobs with these labels, as for kubectl.")
]
Submission = Annotated[str | None, typer.Option("--submission", "-s", metavar="NAME", help="That submission's jobs.")]


@dataclass(frozen=True)
class Selection:
    """A job must match each part that is given. At least one is, so it never means all jobs."""

    jobs: tuple[str, ...] = ()
    """Each is NAME or KIND/NAME."""
    selector: str = ""
    submission: str = ""
    workload_id: str = ""
    """With one job: only the one that has this id, and no other of its name."""

    def __post_init__(self) -> None:
        if not (self.jobs or self.selector or self.submission):
            raise ConfigError("name a job, or give --selector or --submission")
        if len(self.jobs) > MOST_NAMES:
            raise ConfigError(f"name at most {MOST_NAMES:,} jobs; for more, give --selector or --submission")
        for job in self.jobs:
            if not re.fullmatch(JOB_NAME, job):
                raise ConfigError(f"{job[:100]!r} is not the name of a job; give NAME or KIND/NAME")
        if self.submission and not re.fullmatch(_NAME, self.submission):
            raise ConfigError(f"{self.submission[:100]!r} is not the name of a submission")
        if self.selector:
            _check_selector(self.selector)
        if self.workload_id and len(self.jobs) != 1:
            raise ConfigError("a workload's id goes with the name of one job")

    @classmethod
    def of(cls, jobs: list[str] | None, selector: str | None, submission: str | None) -> Self:
        """From the options. An empty one, as from an unset variable, would widen what the others select."""
        for flag, value in (("--selector", selector), ("--submission", submission)):
            if value is not None and not value.strip():
                raise ConfigError(f"{flag} is empty")
        return cls(tuple(dict.fromkeys(jobs or ())), selector or "", submission or "")


def _check_selector(text: str) -> None:
    from hub.api.selectors import parse_selector

    try:
        parse_selector(text)
    except ValueError as error:
        raise ConfigError(str(error)) from None
