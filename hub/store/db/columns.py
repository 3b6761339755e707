"""The schema of the private tables, and the kinds of column that they share."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import JSONB

SCHEMA = "hub"
metadata = sa.MetaData(schema=SCHEMA)

Id = sa.Uuid(as_uuid=False)
Time = sa.DateTime(timezone=True)
Json = JSONB(none_as_null=True)


class AnyText(sa.TypeDecorator[str]):
    """Users and workers can put NUL in a message. Postgres would refuse it, and with it the batch."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and value.replace("\0", "\ufffd")


def required(name: str, type_: Any, *extras: Any, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, type_, *extras, nullable=False, **options)


def serial() -> sa.Column[int]:
    return sa.Column("id", sa.BigInteger, sa.Identity(), primary_key=True)


def workload_id() -> sa.Column[str]:
    return required("workload_id", Id, sa.ForeignKey("workloads.id", ondelete="CASCADE"), index=True)


def attempt_key() -> sa.Column[str]:
    return sa.Column("attempt_id", AnyText, sa.ForeignKey("attempts.id", ondelete="CASCADE"), primary_key=True)


def key_columns(**types: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, type_, primary_key=True) for name, type_ in types.items()]
