"""The tables of `hub status` about capacity: workers, Reservations and maintenance windows."""

from hub.cli.terminal import figures
from hub.cli.terminal.output import Cell, Coloured, Report, print_table

_PHASE_COLOURS = {"Active": "green", "AtRisk": "yellow", "Refused": "red"}
_WINDOW = ("from (UTC)", "until")


def print_workers(workers: list[Report], *, wide: bool) -> None:
    def row(worker: Report) -> list[Cell]:
        state = Coloured(worker["reason"], "green" if worker["active"] else "red")
        state = Coloured("Closed", "yellow") if worker["active"] and worker["closed"] else state
        limits = [{"usable": _size(each)} | each for each in worker["resources"]]
        cells = [worker["name"], state, worker["kind"], worker["nodes"], worker["jobs"]]
        more = [figures.moment(worker["credentialExpiresAt"]), worker["closed"] or worker["message"]]
        return [*cells, figures.shares(limits, "usable", wide=wide), *(more if wide else ())]

    columns = ("worker", "state", "kind", "nodes", "jobs", "used/usable")
    print_table((*columns, "credential expires", "message") if wide else columns, map(row, workers))


def print_reservations(reservations: list[Report], *, wide: bool) -> None:
    def row(reservation: Report) -> list[Cell]:
        phase = reservation["phase"] and Coloured(reservation["phase"], _PHASE_COLOURS.get(reservation["phase"]))
        amounts = ", ".join(f"{resource} {amount}" for resource, amount in reservation["resources"].items())
        cells = [reservation["name"], phase, reservation["clusterQueue"], reservation["flavor"], amounts]
        cells += _window(reservation)
        return [*cells, reservation["message"]] if wide else cells

    columns = ("reservation", "state", "queue", "flavor", "resources", *_WINDOW)
    print_table((*columns, "message") if wide else columns, map(row, reservations))


def print_maintenance(windows: list[Report]) -> None:
    def row(window: Report) -> list[Cell]:
        state = Coloured("InProgress", "yellow") if window["inProgress"] else "Scheduled"
        return [window["worker"], state, *_window(window)]

    print_table(("maintenance of", "state", *_WINDOW), map(row, windows))


def _window(entry: Report) -> list[Cell]:
    return [figures.moment(entry["start"]), figures.moment(entry["end"])]


def _size(resource: Report) -> float | None:
    """For a hub of an earlier release, which does not say what is usable."""
    return min((resource[field] for field in ("allocatable", "offered") if resource[field] is not None), default=None)
