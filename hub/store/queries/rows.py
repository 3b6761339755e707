"""Running a question, within what the asker may see."""

from dataclasses import dataclass

import sqlalchemy as sa
from pydantic.alias_generators import to_camel

from hub.api.model import Json
from hub.store.db.database import Transaction


@dataclass(frozen=True)
class Scope:
    namespace: str | None
    """None for all."""
    kinds: tuple[str, ...] | None = None
    """None for all, and for Workloads without a job."""

    @property
    def condition(self) -> str:
        """For any table or view with a namespace and a job_kind, with `parameters`."""
        namespace = "true" if self.namespace is None else "namespace = :namespace"
        return namespace if self.kinds is None else f"{namespace} AND job_kind = ANY(CAST(:kinds AS text[]))"

    @property
    def parameters(self) -> Json:
        return {"namespace": self.namespace, "kinds": list(self.kinds or ())}


async def rows(transaction: Transaction, statement: str, **parameters: object) -> list[Json]:
    result = await transaction.execute(sa.text(statement), parameters)
    names = [to_camel(name) if "_" in name else name for name in result.keys()]  # noqa: SIM118
    return [dict(zip(names, row, strict=True)) for row in result]


def only_if(is_wanted: object, sql: str) -> str:
    """A part of a statement that is left out unless the question needs it."""
    return sql if is_wanted else ""


def attach(parents: list[Json], field: str, children: list[Json], by: str) -> None:
    """Gives each parent the children that name it."""
    lists = {parent["name"]: parent.setdefault(field, []) for parent in parents}
    for child in children:
        lists.get(child.pop(by), []).append(child)
