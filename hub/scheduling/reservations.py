"""Refuses the Reservations that quota cannot hold. Each is judged beside the older ones, so none displaces those."""

from collections.abc import Sequence
from dataclasses import replace

from hub.api import quantity
from hub.api.conditions import Verdict
from hub.api.meta import timestamp
from hub.scheduling.config.policy import AdvanceReservation, Policy
from hub.scheduling.quota.cohorts import CohortUsage, Forest

_MOST_NAMED = 5


def within_quota(policy: Policy) -> Policy:
    """The step after `resolve`, which cannot do the arithmetic of cohorts."""
    if not policy.reservations:
        return policy
    forest, faults = Forest(policy), dict(policy.reservation_faults)
    granted: list[AdvanceReservation] = []
    for reservation in policy.reservations:
        if shortfall := _beyond_capacity(reservation, forest) or _conflict(reservation, granted, forest):
            faults[reservation.name] = shortfall
        # Quota that follows a fleet dips whenever a worker is away, which is no reason to take back a promise.
        if not shortfall or (reservation.was_granted and _follows_fleet(reservation, policy, forest)):
            granted.append(reservation)
    return replace(policy, reservations=tuple(granted), reservation_faults=faults)


def _follows_fleet(reservation: AdvanceReservation, policy: Policy, forest: Forest) -> bool:
    tree = forest.queues[reservation.cluster_queue].root.queues
    return any(policy.cluster_queues[queue.name].fleet_share for queue in tree)


def _beyond_capacity(reservation: AdvanceReservation, forest: Forest) -> Verdict | None:
    capacity = forest.queues[reservation.cluster_queue].capacity
    for (flavor, resource), amount in reservation.charges.items():
        if amount > (most := capacity[flavor, resource]):
            return Verdict(
                False,
                "ExceedsQuota",
                f"It asks for {quantity.readable(resource, amount)} {resource} in flavor {flavor}, and ClusterQueue "
                f"{reservation.cluster_queue} can use at most {quantity.readable(resource, most, down=True)}",
            )
    return None


def _conflict(reservation: AdvanceReservation, older: Sequence[AdvanceReservation], forest: Forest) -> Verdict | None:
    """Goes through its window, as older ones start and end. At one moment, the ends come first."""
    queue, window = forest.queues[reservation.cluster_queue], reservation.window
    rivals = [
        each
        for each in older
        if each.window.overlaps(window)
        and each.flavor == reservation.flavor
        and forest.queues[each.cluster_queue].root is queue.root
    ]
    changes = [(max(each.window.start, window.start), 1, each) for each in rivals]
    changes += [(each.window.end, -1, each) for each in rivals if each.window.end < window.end]
    changes.sort(key=lambda change: change[:2])
    reserved, wanted = CohortUsage(), reservation.charges
    for index, (moment, sign, rival) in enumerate(changes, 1):
        reserved.add(forest.queues[rival.cluster_queue], rival.charges, sign)
        if index < len(changes) and changes[index][0] == moment:
            continue
        for (flavor, resource), amount in wanted.items():
            if amount > (left := max(0, reserved.available(queue, (flavor, resource)))):
                names = [r.name for r in rivals if r.window.start <= moment < r.window.end and resource in r.amounts]
                more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
                return Verdict(
                    False,
                    "Conflict",
                    f"It asks for {quantity.readable(resource, amount)} {resource} in flavor {flavor}, and at "
                    f"{timestamp(moment)} older Reservations leave {quantity.readable(resource, left, down=True)}: "
                    f"{', '.join(names[:_MOST_NAMED])}{more}",
                )
    return None
