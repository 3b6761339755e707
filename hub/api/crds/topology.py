"""A topology assignment's two forms: v1beta1 lists each domain, and v1beta2 packs them into slices."""

from typing import Any

from hub.api.model import Json


def expanded_size(assignment: Json) -> int:
    """About how many bytes `as_domains` would make. A few bytes of slices can stand for gigabytes."""

    def width(level: Json) -> int:
        parts = level.get("individual") or {}
        return 4 + len(level.get("universal", "")) + len(parts.get("prefix", "")) + len(parts.get("suffix", ""))

    return sum(
        packed["domainCount"] * (24 + sum(map(width, packed["valuesPerLevel"]))) for packed in assignment["slices"]
    )


def as_slices(assignment: Json) -> Json:
    levels, domains = assignment["levels"], assignment["domains"]
    if not domains:
        return {"levels": levels, "slices": []}
    columns = ([[*domain["values"], *[""] * len(levels)][level] for domain in domains] for level in range(len(levels)))
    counts = [domain["count"] for domain in domains]
    packed = {
        "domainCount": len(domains),
        "valuesPerLevel": [_packed(values, {"roots": values}) for values in columns],
        "podCounts": _packed(counts, counts),
    }
    return {"levels": levels, "slices": [packed]}


def _packed(values: list[Any], individual: object) -> Json:
    return {"universal": values[0]} if len(set(values)) == 1 else {"individual": individual}


def as_domains(assignment: Json) -> Json | None:
    """None if the slices do not add up."""
    domains = []
    for packed in assignment["slices"]:
        size, pods = packed["domainCount"], packed["podCounts"]
        columns = [_values(level, size) for level in packed["valuesPerLevel"]]
        counts = pods.get("individual") or [pods.get("universal")] * size
        if any(len(column) != size for column in (counts, *columns)):
            return None
        domains += [{"values": values, "count": count} for count, *values in zip(counts, *columns, strict=True)]
    return {"levels": assignment["levels"], "domains": domains}


def _values(level: Json, size: int) -> list[str]:
    if individual := level.get("individual"):
        return [individual.get("prefix", "") + root + individual.get("suffix", "") for root in individual["roots"]]
    return [level.get("universal", "")] * size
