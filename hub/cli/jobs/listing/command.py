"""`hub jobs`."""

from collections.abc import Mapping
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from hub.cli.changes.selection import Selector, Submission
from hub.cli.jobs.listing.table import name_of, with_reruns_in_place
from hub.cli.jobs.listing.times import FORMS, moment_of
from hub.cli.options import AllNamespaces, Context, Kubeconfig, Namespace
from hub.cli.terminal.formats import RowFormat
from hub.cli.terminal.output import Report, note
from hub.errors import ConfigError

if TYPE_CHECKING:
    from hub.cli.reader import Reader

_USUAL_ROWS = 50
_PAGE = 1000
_WAITING, _STARTED = ("pending", "inadmissible", "suspended", "reserved"), ("admitted", "running", "stopping")
_FINISHED = ("succeeded", "failed", "deleted")
_STATES = {
    **{state: (state,) for state in (*_WAITING, *_STARTED, *_FINISHED, "refused")},
    "cancelled": ("deleted",),
    "waiting": _WAITING,
    "active": (*_WAITING, *_STARTED),
    "finished": _FINISHED,
}


def jobs(
    words: Annotated[
        list[str] | None, typer.Argument(metavar="[WORD]...", help="Part of the name, namespace, user or ClusterQueue.")
    ] = None,
    state: Annotated[
        list[str] | None,
        typer.Option(metavar="STATE,...", help=f"Any of {', '.join(_STATES)}.", autocompletion=lambda: list(_STATES)),
    ] = None,
    submission: Submission = None,
    queue: Annotated[str | None, typer.Option("--queue", "-q", metavar="NAME", help="Local or ClusterQueue.")] = None,
    selector: Selector = None,
    user: Annotated[str | None, typer.Option("--user", "-u", metavar="NAME", help="Who submitted them.")] = None,
    since: Annotated[str | None, typer.Option(metavar="TIME", help=f"Submitted since: {FORMS}.")] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Submitted until. A day counts whole.")] = None,
    limit: Annotated[
        int | None,
        typer.Option(min=0, metavar="N", help=f"0 for all. Default: {_USUAL_ROWS}, or a submission's all as data."),
    ] = None,
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Go on showing what changes.")] = False,
    namespace: Namespace = None,
    everywhere: AllNamespaces = False,
    output: Annotated[RowFormat, typer.Option("--output", "-o")] = RowFormat.TABLE,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """List jobs with their exit codes, the newest first. With -s, a submission's results beside their parameters."""
    from hub.cli.jobs.listing.printing import Printer
    from hub.cli.reader import Reader

    named = {"submission": submission, "queue": queue, "selector": selector, "user": user}
    if empty := [flag for flag, value in named.items() if value is not None and not value.strip()]:
        raise ConfigError(f"--{empty[0]} is empty")
    query = named | {"search": " ".join(words or ()), "state": _states(state or [])} | _period(since, until)
    query["anyQueue"] = query.pop("queue")  # To the report, `queue` is only a ClusterQueue.
    if limit is None:
        limit = _default_limit(output, of_submission=bool(submission), watch=watch)
    reader, printer = Reader(kubeconfig, context, namespace), Printer(output, everywhere, bool(submission))
    fetch = partial(_fetch, everywhere=everywhere, query=query, limit=limit)
    report = fetch(reader)
    if not watch:
        printer.print(report)
    if report["more"]:
        which = f"{'first' if submission else 'newest'} {len(report['items']):,}"
        note(f"these are the {which}, and there are more; narrow the list, or give --limit N, or --limit 0 for all")
    elif not report["items"] and not watch:
        where = "" if everywhere else f" in the namespace {reader.namespace}"
        note(f"no job matches{where}" if any(query.values()) else f"there are no jobs{where}")
    if output.is_for_people and not watch:
        _note_hindrances(report["items"])
    if watch:
        from hub.cli.jobs.polling import Poller

        printer.watch(report, partial(Poller(reader).ask, fetch))


def _default_limit(output: RowFormat, *, of_submission: bool, watch: bool) -> int:
    """A submission's results are whole as data, unless they are asked for again each second."""
    if output.is_for_people or not of_submission:
        return _USUAL_ROWS
    return _PAGE if watch else 0


def _note_hindrances(listed: list[Report]) -> None:
    """Those that the column of reasons does not make plain."""
    if held := next((job for job in listed if job["reason"] in ("BudgetSpent", "InvalidBudget")), None):
        asking = f"hub explain {name_of(held)} -n {held['namespace']}"
        note(f"jobs with the reason {held['reason']} wait for their queue's budget; `{asking}` says until when")
    elif held := next((job for job in listed if (job["state"], job["reason"]) == ("inadmissible", "InBacklog")), None):
        note(f"{name_of(held)} stays in the backlog: {held['message']}")


def _fetch(reader: "Reader", everywhere: bool, query: Mapping[str, object], limit: int) -> Report:
    items: list[Report] = []
    token = None
    while True:
        size = min(_PAGE, limit - len(items)) if limit else _PAGE
        page = reader.report("workloads", everywhere=everywhere, **{**query, "limit": size, "continue": token})
        items += page["items"]
        if not (token := page.pop("continue")) or len(items) == limit:
            return page | {"items": with_reruns_in_place(items) if query["submission"] else items}


def _states(options: list[str]) -> str:
    words = [word.strip().lower() for option in options for word in option.split(",")]
    if unknown := [word for word in words if word not in _STATES]:
        raise ConfigError(f"--state cannot be {unknown[0][:100]!r}; choose from {', '.join(_STATES)}")
    return ",".join(dict.fromkeys(state for word in words for state in _STATES[word]))


def _period(since: str | None, until: str | None) -> dict[str, str | None]:
    now = datetime.now(UTC)
    first = None if since is None else moment_of("--since", since, now)
    last = None if until is None else moment_of("--until", until, now, ends_a_day=True)
    if first and last and first > last:
        raise ConfigError(f"--since {since} is later than --until {until}")
    return {"since": first.isoformat() if first else None, "until": last.isoformat() if last else None}
