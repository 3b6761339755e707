"""What a user asks of their jobs, and the record of what came of it."""

from dataclasses import asdict, dataclass, field
from typing import NamedTuple

from hub.api.aggregated.backlog import Action, Why
from hub.api.model import Json
from hub.api.selectors import Selector, parse_selector
from hub.store.backlog.choosing import Selection

_MOST_NAMES_SHOWN = 5


class Amendment(NamedTuple):
    action: Action
    chosen: Selection
    priority_class: str = ""
    priority: int = 0
    max_running: int | None = None
    start: str = ""
    """The id of the job in the backlog at which an earlier order for the same change left off."""
    only_listed: tuple[str, ...] = ()
    """Those of the chosen kinds that the user may see, and may not change in the backlog."""

    @property
    def names(self) -> tuple[str, ...]:
        return (self.chosen.job,) if self.chosen.job else tuple(self.chosen.jobs)

    @property
    def selector(self) -> Selector:
        return parse_selector(self.chosen.selector) if self.chosen.selector else ()


@dataclass
class Remark:
    """On all the jobs of which there is the same to say."""

    why: Why
    detail: str
    jobs: int = 0
    names: list[str] = field(default_factory=list)


@dataclass
class AmendmentResult:
    jobs: int = 0
    """How many were changed in the backlog."""
    remarks: dict[tuple[Why, str], Remark] = field(default_factory=dict)

    def remark(self, why: Why, jobs: int = 1, names: tuple[str, ...] = (), detail: str = "") -> None:
        remark = self.remarks.setdefault((why, detail), Remark(why, detail))
        remark.jobs += jobs
        remark.names = [*remark.names, *names][:_MOST_NAMES_SHOWN]

    def answer(self, on_manager: list[Json]) -> Json:
        return {"jobs": self.jobs, "created": on_manager, "remarks": list(map(asdict, self.remarks.values()))}
