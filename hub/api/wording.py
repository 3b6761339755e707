"""Numbers as the hub's messages and the commands' tables both write them."""


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def budget_figure(amount: float) -> str:
    """Below 1 it has more decimals, so that a few seconds of a budget in hours do not read as nothing."""
    decimals = 2 if amount >= 1 else 6
    return f"{amount:,.{decimals}f}".rstrip("0").removesuffix(".")
