"""The days that a report covers."""

import re
from calendar import monthrange
from datetime import UTC, date, datetime, timedelta
from typing import Annotated

import typer

from hub.cli.options import DAY_HELP, day_of
from hub.errors import ConfigError

FirstDay = Annotated[str | None, typer.Option("--from", metavar="DAY", help=f"{DAY_HELP} Default: 30 days.")]
LastDay = Annotated[str | None, typer.Option("--to", metavar="DAY", help="It counts too. Default: today.")]
Month = Annotated[
    str | None,
    typer.Option(
        "--month", metavar="MONTH", help="A month in UTC, in place of --from and --to: 2026-01, this or last."
    ),
]


def days_of(first: str | None, last: str | None, month: str | None) -> dict[str, date | None]:
    """As the reports take them."""
    if month is None:
        return {"from": day_of("--from", first), "to": day_of("--to", last)}
    if first or last:
        raise ConfigError("give either --month, or --from and --to")
    start = _start_of(month)
    return {"from": start, "to": start.replace(day=monthrange(start.year, start.month)[1])}


def _start_of(month: str) -> date:
    this = datetime.now(UTC).date().replace(day=1)
    if named := {"this": this, "last": (this - timedelta(days=1)).replace(day=1)}.get(month):
        return named
    if found := re.fullmatch(r"([1-9][0-9]{3})-(0?[1-9]|1[0-2])", month):
        return date(int(found[1]), int(found[2]), 1)
    raise ConfigError(f"--month must be a month, such as 2026-01, or this or last, not {month!r}")
