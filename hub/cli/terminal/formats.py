"""The values of `-o`."""

from enum import StrEnum


class Format(StrEnum):
    TABLE = "table"
    WIDE = "wide"
    JSON = "json"
    YAML = "yaml"


class RowFormat(StrEnum):
    """For a command whose rows may go into a spreadsheet."""

    TABLE = "table"
    WIDE = "wide"
    JSON = "json"
    YAML = "yaml"
    CSV = "csv"

    @property
    def is_for_people(self) -> bool:
        return self in (RowFormat.TABLE, RowFormat.WIDE)
