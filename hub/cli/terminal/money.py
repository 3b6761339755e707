"""Costs for people. The reports give them as exact decimals in text, and None where there was no price."""

from decimal import ROUND_HALF_UP, Decimal, localcontext

from hub.cli.terminal.output import Report, note


def shown(cost: str | None, *, exact: bool) -> str:
    if cost is None or exact:
        return cost or "unpriced"
    with localcontext(rounding=ROUND_HALF_UP):
        rounded = f"{Decimal(cost):.2f}"
    return "<0.01" if rounded == "0.00" and Decimal(cost) else rounded


def note_unpriced(total: Report) -> None:
    if unpriced := total["unpricedHours"]:
        listed = ", ".join(
            f"{resource} {hours:{'.2f' if hours >= 0.01 else '.6f'}}" for resource, hours in unpriced.items()
        )
        note(f"these hours had no price, and are not in the cost: {listed}")
