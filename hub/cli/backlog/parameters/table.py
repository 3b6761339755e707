"""A sweep's parameters. Every value is text, as it was spelt in the file."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from hub.errors import ConfigError

MOST_COLUMNS = 200
LONGEST_NAME = 200
LONGEST_ROW = 2**16
INDEX = "INDEX"


@dataclass
class Table:
    columns: tuple[str, ...]
    rows: list[Sequence[str]] = field(default_factory=list)
    places: list[int] = field(default_factory=list)
    """Of each row: the line on which it begins."""
    unit: str = "line"
    """What `places` count."""
    is_csv: bool = False
    """If so, a spreadsheet may have formatted its numbers, or added a row of totals."""

    def __post_init__(self) -> None:
        if len(self.columns) > MOST_COLUMNS:
            raise ConfigError(f"it has {len(self.columns):,} columns, and may have {MOST_COLUMNS}")
        for name, count in Counter(self.columns).items():
            if not 0 < len(name) <= LONGEST_NAME:
                raise ConfigError(f"a column's name must have from 1 to {LONGEST_NAME} characters")
            if count > 1:
                raise ConfigError(f"{count} columns are named {name!r}; give each its own name")
        if INDEX in self.columns:
            raise ConfigError(f"$({INDEX}) is the job's number, so give the column {INDEX} another name")

    def add(self, values: Sequence[str], place: int) -> None:
        text = "".join(values)
        if len(text) > LONGEST_ROW:
            raise ConfigError(f"{self.unit} {place}: a row's values may have {LONGEST_ROW:,} characters in all")
        if "\0" in text:
            raise ConfigError(f"{self.unit} {place}: a value cannot hold a NUL character")
        self.rows.append(values)
        self.places.append(place)
