"""Costs as the reports give them: text, since readers of JSON turn numbers into floats, or None where unpriced."""

from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import reduce

from hub.api.model import Json

# As many decimals as a price may have. The stored 18 end in what rounding has left of thirds and sevenths.
_SMALLEST = Decimal("1e-9")
_EXACT = Context(prec=200, rounding=ROUND_HALF_UP)


def with_text(items: Iterable[Json]) -> list[Json]:
    return [{name: _text(v) if isinstance(v, Decimal) else v for name, v in item.items()} for item in items]


def total(items: Sequence[Json], costs: Iterable[str]) -> Json:
    """Those fields added up before any is rounded, and the hours of each resource that they leave out."""
    unpriced: Counter[str] = Counter()
    for item in items:
        unpriced[item["resource"]] += item["unpricedHours"]
    priced = {name: [item[name] for item in items if item[name] is not None] for name in costs}
    sums = {name: _text(reduce(_EXACT.add, parts)) if parts else None for name, parts in priced.items()}
    return sums | {"unpricedHours": dict(sorted((+unpriced).items()))}


def _text(cost: Decimal) -> str:
    return f"{_EXACT.normalize(_EXACT.quantize(cost, _SMALLEST)):f}"
