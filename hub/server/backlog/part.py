"""One part of a submission, or of a rerun of a submission's jobs, as a client sends it."""

from typing import Annotated, Any, NamedTuple, Self

from pydantic import Field, model_validator

from hub.api.model import Count, Label, Model
from hub.server.viewer import Viewer
from hub.store.backlog import receiving

ID = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
JobId = Annotated[str, Field(pattern=f"^{ID}$")]
_BOUNDED = Field(max_length=5000)


class Part(Model):
    submission: Label
    namespace: Label
    fingerprint: Annotated[str, Field(pattern=r"^[0-9a-f]{8,64}$")]
    """Of all the manifests. It tells a repetition from another submission under the same name."""
    first: Count = 0
    items: Annotated[list[Any], _BOUNDED] = []  # noqa: RUF012
    parameters: Annotated[list[dict[str, str]], _BOUNDED] = []  # noqa: RUF012
    """One row for each item, or none."""
    rerun_of: JobId | None = None
    """The id of the first submission with that name."""
    replaces: Annotated[list[JobId], _BOUNDED] = []  # noqa: RUF012
    """In place of items: the jobs to run again, whose manifests the hub has."""
    max_running: Annotated[Count, Field(ge=1)] | None = None
    """That of the last part counts."""
    last: bool = False
    abandon: bool = False

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.parameters and len(self.parameters) != len(self.items):
            raise ValueError("there must be one row of parameters for each item")
        is_of_a_submission = bool(self.items or self.max_running)
        if (self.rerun_of and is_of_a_submission) or (self.replaces and not self.rerun_of):
            raise ValueError("a rerun has rerunOf and replaces, and a submission has items and maxRunning")
        return self

    @property
    def has_jobs(self) -> bool:
        return bool(self.items or self.replaces)

    def identity(self, viewer: Viewer) -> receiving.Identity:
        identity = receiving.Identity(self.submission, viewer.name, self.namespace)
        return identity.of_rerun(self.fingerprint) if self.rerun_of else identity


class Item(NamedTuple):
    """A job that is not checked yet."""

    manifest: Any
    parameters: str | None = None
    replaces: str | None = None


class RejectionError(Exception):
    """The job with that number is turned down, and with it the whole submission."""

    def __init__(self, number: int, why: str) -> None:
        self.report = {"number": number, "message": why}
