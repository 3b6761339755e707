"""The specs of a BacklogChange and of a JobChange."""

from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from hub.api.aggregated.backlog import FIRST_ACTIONS, JOB_NAME, MOST_NAMES, Action
from hub.api.model import Model, Name
from hub.api.selectors import parse_selector
from hub.lifecycle.model.backlog import is_job_id

LARGEST_JOB_CHANGE = 2**19


class ChangeRequest(Model):
    action: Action
    submission: Name | Literal[""] = ""
    job: Name | Literal[""] = ""
    priority_class: Name | Literal[""] = ""

    @field_validator("action")
    @classmethod
    def _is_of_a_backlog_change(cls, action: Action) -> Action:
        if action not in FIRST_ACTIONS:
            raise ValueError(f"must be one of {', '.join(FIRST_ACTIONS)}")
        return action


class JobChangeRequest(Model):
    # A field that was ignored could be one that narrows the selection.
    model_config = ConfigDict(extra="forbid")

    action: Action
    jobs: Annotated[tuple[Annotated[str, Field(pattern=JOB_NAME)], ...], Field(max_length=MOST_NAMES)] = ()
    selector: Annotated[str, Field(max_length=4096)] = ""
    submission: Name | Literal[""] = ""
    id: Annotated[str, Field(pattern=r"^[-0-9a-f]{0,36}$")] = ""
    """Only the workload that has it."""
    priority_class: Name | Literal[""] = ""
    max_running: Annotated[int, Field(ge=1, lt=2**31)] | None = None
    start: Annotated[str, Field(alias="continue")] = ""

    @model_validator(mode="after")
    def _selects_something(self) -> Self:
        if not (self.jobs or self.selector or self.submission):
            raise ValueError("give jobs, a selector or a submission")
        if self.action is Action.LIMIT and (self.jobs or self.selector):
            raise ValueError("only a whole submission has a cap")
        if self.id and len(self.jobs) != 1:
            raise ValueError("an id goes with the name of one job")
        if self.start and not is_job_id(self.start):
            raise ValueError("continue must be as an earlier answer gave it")
        if self.selector:
            parse_selector(self.selector)
        return self
