"""`hub logs`."""

import codecs
import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import typer

from hub.api.text import escaped, one_line
from hub.cli.options import Context, Job, Kubeconfig, Namespace, duration_of
from hub.cli.terminal import figures
from hub.cli.terminal.output import Report, note
from hub.errors import ClusterError

if TYPE_CHECKING:
    from hub.cli.reader import Query, Reader

_LONGEST_LINE = 2**20


class Lines:
    """Prints whole lines, so that several containers' never mix."""

    def __init__(self, prefix: str, *, raw: bool) -> None:
        self._prefix = prefix
        self._raw = raw
        self._decode = codecs.getincrementaldecoder("utf-8")("surrogateescape" if raw else "replace").decode
        self._rest = ""

    def write(self, chunk: bytes) -> None:
        text = self._rest + self._decode(chunk)
        # A carriage return at the very end may be the first half of a line's end.
        end = max(text.rfind("\n"), -1 if self._raw else text.rfind("\r", 0, -1)) + 1
        end = len(text) if len(text) - end > _LONGEST_LINE else end
        self._rest = text[end:]
        self._print(text[:end])

    def close(self) -> None:
        rest, self._rest = self._rest, ""
        self._print(rest + self._decode(b"", final=True))

    def _print(self, text: str) -> None:
        if text and (self._prefix or not self._raw):
            lines = (text if self._raw else escaped(text)).removesuffix("\n").split("\n")
            text = "".join(f"{self._prefix}{line}\n" for line in lines)
        sys.stdout.buffer.write(text.encode(errors="surrogateescape"))
        sys.stdout.buffer.flush()


@dataclass(frozen=True)
class Wanted:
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


def logs(
    job: Job,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Wait for it to start, and go on to its end.")] = False,
    pod: Annotated[str | None, typer.Option(metavar="NAME", help="Default: all.")] = None,
    container: Annotated[str | None, typer.Option("--container", "-c", metavar="NAME", help="Default: all.")] = None,
    attempt: Annotated[int | None, typer.Option(min=1, metavar="N", help="Default: the latest.")] = None,
    tail: Annotated[int, typer.Option(min=-1, metavar="LINES", help="Of each container. -1 means all.")] = -1,
    since: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Such as 5m. A kept log is shown whole.")
    ] = None,
    previous: Annotated[bool, typer.Option("--previous", "-p", help="From before a container's restart.")] = False,
    timestamps: Annotated[bool, typer.Option("--timestamps", help="A log that was kept has none.")] = False,
    raw: Annotated[bool, typer.Option("--raw", help="Let control characters through, such as colours.")] = False,
    all_containers: Annotated[bool, typer.Option("--all-containers", hidden=True)] = True,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Print a job's logs from whichever worker has it, or the tails that were kept."""
    from hub.cli.jobs.parents import pod_of_parent
    from hub.cli.reader import Reader

    options = {"tail": None if tail < 0 else tail, "previous": previous, "timestamps": timestamps, "follow": follow}
    if since is not None:
        options["seconds"] = max(1, round(duration_of("--since", since).total_seconds()))
    reader = Reader(kubeconfig, context, namespace)
    job = pod_of_parent(reader, job, pod) or job
    wanted = Wanted(reader, job, pod, container, attempt, dict(options), raw)
    if follow:
        from hub.cli.jobs.following import follow_logs

        is_whole = follow_logs(wanted)
    else:
        is_whole = _print_all(wanted, wanted.reader.on_job(job, "containers", attempt=attempt))
    if not is_whole:
        raise typer.Exit(1)


def _print_all(wanted: Wanted, report: Report) -> bool:
    wanted.check(report)
    printed = failed = 0
    for container in wanted.among(report):
        if not container["hasLog"]:
            note(why_no_log(container))
            continue
        if report["kept"] and container["message"]:
            note(f"{name_of(container)}: {container['message']}")
        lines = wanted.lines(report, container)
        try:
            wanted.reader.read(*wanted.request(report, container), lines.write)
            printed += 1
        except ClusterError as error:
            typer.echo(f"error: {name_of(container)}: {error}", err=True)
            failed += 1
        lines.close()
    return printed > 0 and not failed
