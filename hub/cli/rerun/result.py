"""What has come of a rerun."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from hub.cli.terminal import figures

_MOST_NAMED = 20


@dataclass
class Skipped:
    """The jobs that were left out for one cause."""

    why: str
    is_error: bool
    jobs: int = 0
    names: list[str] = field(default_factory=list)
    """The first few."""

    @property
    def text(self) -> str:
        more = self.jobs - len(self.names)
        others = f" and {more:,} more" if more else ""
        return f"skipped {', '.join(self.names)}{others}: {self.why}"


@dataclass
class Rerun:
    jobs: int = 0
    """Those that are queued again."""
    skipped: list[Skipped] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def summary(self) -> str:
        return f"Queued {figures.jobs(self.jobs)} again." if self.jobs else "There was nothing to run again."

    def skip(self, why: str, names: Sequence[str], *, is_error: bool = True, jobs: int | None = None) -> None:
        """`jobs` is their number, if not all are named."""
        if (skipped := next((each for each in self.skipped if each.why == why), None)) is None:
            self.skipped.append(skipped := Skipped(why, is_error))
        skipped.jobs += jobs or len(names)
        skipped.names += names[: _MOST_NAMED - len(skipped.names)]

    def warn(self, *warnings: str | None) -> None:
        self.warnings += [each for each in dict.fromkeys(warnings) if each and each not in self.warnings]
