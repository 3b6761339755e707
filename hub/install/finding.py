"""What a check reports: a problem, how much it matters, and what to do."""

from dataclasses import dataclass
from enum import StrEnum


class Level(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    UNCHECKED = "unchecked"


@dataclass(frozen=True)
class Finding:
    level: Level
    problem: str
    advice: str

    def to_json(self) -> dict[str, str]:
        return {"level": self.level.value, "problem": self.problem, "advice": self.advice}
