"""The tables of `hub status` about queues: all ClusterQueues, the teams' waits, and the caller's own queues."""

from collections.abc import Iterator

import typer

from hub.cli.terminal import figures
from hub.cli.terminal.output import Cell, Coloured, Report, print_table, shown

_MOST_TEAMS = 10


def print_queues(queues: list[Report], *, wide: bool) -> None:
    """Each flavor has a line of its own, since a sum would hide that one borrows while another is idle."""

    def lines(queue: Report) -> Iterator[list[Cell]]:
        flavors = sorted({entry["flavor"] for entry in queue["usage"]})
        first, *others = [_use_of(queue, flavor, named=len(flavors) > 1, wide=wide) for flavor in flavors] or [None]
        more = [figures.span(queue.get("waitingSince")), queue["message"]] if wide else []
        yield [queue["name"], _state(queue), queue["cohort"], queue["pending"], queue["admitted"], first, *more]
        for use in others:
            yield [*[""] * 5, use, *[""] * len(more)]

    columns = ["queue", "state", "cohort", "pending", "admitted", "used/quota"]
    if wide:
        columns += ["longest wait", "message"]
    print_table(columns, (line for queue in queues for line in lines(queue)))


def _use_of(queue: Report, flavor: str, *, named: bool, wide: bool) -> str | None:
    use = figures.shares([entry for entry in queue["usage"] if entry["flavor"] == flavor], "nominalQuota", wide=wide)
    return f"{flavor}: {use or '-'}" if named else use


def print_teams(teams: list[Report], *, wide: bool) -> None:
    """The longest wait first."""
    rows = (
        [team["namespace"], team["clusterQueue"], team["pending"], team["admitted"], figures.span(team["waitingSince"])]
        for team in (teams if wide else teams[:_MOST_TEAMS])
    )
    print_table(("namespace", "queue", "pending", "admitted", "longest wait"), rows)
    if len(teams) > _MOST_TEAMS and not wide:
        typer.echo(f"and {len(teams) - _MOST_TEAMS} more; see them with -o wide")


def print_own_queues(queues: list[Report]) -> None:
    typer.echo(f"Your queues, in {shown(queues[0]['namespace'])}:")
    columns = ("localqueue", "state", "clusterqueue", "pending", "admitted", "longest wait", "priority classes")
    print_table(columns, map(_own_row, queues), indent="  ")
    # Several LocalQueues can lead to one ClusterQueue.
    usage = {queue["clusterQueue"]: queue["usage"] for queue in queues}
    if rows := [row for name, entries in usage.items() for row in _quota_rows(name, entries)]:
        typer.echo()
        columns = ("clusterqueue", "flavor", "resource", "used/quota", "borrowed", "may borrow", "yours")
        print_table(columns, rows, indent="  ")


def _own_row(queue: Report) -> list[Cell]:
    counts = [
        own if whole in (own, None) else f"{own} of {whole}"
        for own, whole in ((queue["pending"], queue["queuePending"]), (queue["admitted"], queue["queueAdmitted"]))
    ]
    classes = ", ".join(f"{each['name']} ({each['value']})" for each in queue["priorityClasses"]) or None
    return [queue["name"], _state(queue), queue["clusterQueue"], *counts, figures.span(queue["waitingSince"]), classes]


def _quota_rows(queue: str, usage: list[Report]) -> Iterator[list[Cell]]:
    names = figures.short_names(entry["resource"] for entry in usage)
    for entry in sorted(usage, key=lambda each: (each["flavor"], figures.devices_first(each["resource"]))):
        resource = entry["resource"]
        used, quota, borrowed, own = (
            figures.amount(resource, entry[field]) for field in ("used", "nominalQuota", "borrowed", "own")
        )
        may_borrow = _borrowing_limit(resource, entry["borrowingLimit"])
        shares = [f"{used}/{quota}", borrowed if entry["borrowed"] else None, may_borrow, own]
        yield [queue, entry["flavor"], names[resource], *shares]


def _borrowing_limit(resource: str, limit: float | None) -> str | None:
    if limit is None:
        return "any"
    return figures.amount(resource, limit) if limit else None


def _state(queue: Report) -> Coloured:
    return Coloured("Active", "green") if queue["active"] else Coloured(queue["reason"], "red")
