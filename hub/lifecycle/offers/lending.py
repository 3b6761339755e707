"""The provider's side: an offer as a share of what is free on a worker."""

import math
from fractions import Fraction

from hub.api import quantity
from hub.api.quantity import UNIT, Amounts

_MEGABYTE = 10**6 * UNIT


def share_of(free: Amounts, share: Fraction) -> tuple[dict[str, int], list[str]]:
    """The amounts, rounded down, and the devices of which that would have left none and one is offered instead."""
    if any(amount < 0 for amount in free.values()):
        return dict.fromkeys(free, 0), []
    amounts, raised = {}, []
    for resource, amount in free.items():
        step = _step_of(resource)
        amounts[resource] = math.floor(amount * share / step) * step
        if "/" in resource and amount >= UNIT and not amounts[resource]:
            amounts[resource] = UNIT
            raised.append(resource)
    return amounts, sorted(raised)


def _step_of(resource: str) -> int:
    """A millicore, a megabyte or a whole device."""
    if resource == "cpu":
        return 1
    return _MEGABYTE if quantity.counts_bytes(resource) else UNIT


def has_moved(old: Amounts, new: Amounts, threshold: Fraction) -> bool:
    return old.keys() != new.keys() or any(abs(new[r] - old[r]) > threshold * old[r] for r in old)
