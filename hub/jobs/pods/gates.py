"""A pod's scheduling gates."""

from collections.abc import Iterable

from hub.api.model import Json


def gates_without(gates: Iterable[str], *lifted: str) -> list[Json] | None:
    """The value of `spec.schedulingGates` in a merge patch that lifts those."""
    return [{"name": gate} for gate in gates if gate not in lifted] or None
