"""Which of a job's logs are asked for, and why there may be none."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from hub.api.text import one_line
from hub.cli.jobs.logs.lines import Lines
from hub.cli.terminal import figures
from hub.cli.terminal.output import Report
from hub.errors import ClusterError

if TYPE_CHECKING:
    from hub.cli.reader import Query, Reader


@dataclass(frozen=True)
class LogSelection:
    reader: "Reader"
    job: str
    pod: str | None
    container: str | None
    attempt: int | None
    options: dict[str, object]
    raw: bool

    def among(self, report: Report) -> list[Report]:
        return [c for c in report["containers"] if self.pod in (None, c["pod"]) and self.container in (None, c["name"])]

    def request(self, report: Report, container: Report, **instead: object) -> tuple[str, "Query"]:
        """By the workload's id, which a new job of the same name does not have."""
        of = {"id": report["workload"]["id"], "attempt": report["attempt"]["number"]}
        where = {"pod": container["pod"], "container": container["name"]}
        return self.reader.job_request(self.job, "log", **of, **where, **(self.options | instead))

    def lines(self, report: Report, container: Report) -> Lines:
        is_one = len(self.among(report)) == 1 and (self.pod or report["workload"]["pods"] <= 1 or report["kept"])
        return Lines("" if is_one else f"[{name_of(container)}] ", raw=self.raw)

    def check(self, report: Report) -> None:
        """Raises with the reason if there is nothing to read."""
        workload, attempt = report["workload"], report["attempt"]
        if attempt is None:
            state = f"{figures.verb(workload['state'])} {workload['state']}"
            raise ClusterError(f"the job has not run, and {state}: {one_line(workload['message'])}")
        if not report["containers"]:
            gone = f"nothing was kept of attempt {attempt['number']}; see `hub history`"
            raise ClusterError(report["problem"] or (gone if attempt["endedAt"] else "the job has no pods yet"))
        if not self.among(report):
            raise ClusterError(none_matches(report))


def name_of(container: Report) -> str:
    return one_line(f"{container['pod']}/{container['name']}")


def none_matches(report: Report) -> str:
    names = ", ".join(map(name_of, report["containers"][:20]))
    return f"attempt {report['attempt']['number']} has no such pod or container; it has {names}"


def why_no_log(container: Report) -> str:
    return ": ".join(filter(None, (f"{name_of(container)} has no log ({container['reason']})", container["message"])))
