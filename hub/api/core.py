"""Pieces of Kubernetes' own API that the served kinds embed."""

from typing import Annotated, Literal

from pydantic import Field

from hub.api.model import ATOMIC, Int64, Model, Time, keyed_by, object_rules, rule


class Condition(Model):
    """One fact about the object's current state."""

    type: Annotated[str, Field(max_length=316)]
    """What the fact is about."""
    status: Literal["True", "False", "Unknown"]
    """Whether it holds."""
    reason: Annotated[str, Field(min_length=1, max_length=1024)]
    """The cause, as one word for programs."""
    message: Annotated[str, Field(max_length=32768)]
    """The cause, for people."""
    last_transition_time: Time
    """When the status last changed."""
    observed_generation: Annotated[Int64, Field(ge=0)] | None = None
    """The metadata.generation that the fact was derived from."""


Conditions = Annotated[list[Annotated[Condition, ATOMIC]], Field(max_length=16), keyed_by("type")]


class LabelRequirement(Model):
    """A test of one label."""

    key: str
    """The label's key."""
    operator: str
    """In, NotIn, Exists or DoesNotExist."""
    values: list[str] | None = None
    """The values for In and NotIn."""


class LabelSelector(Model):
    """Selects objects whose labels pass every test. An empty selector selects all."""

    match_labels: dict[str, str] | None = None
    """Labels that must have exactly these values."""
    match_expressions: list[LabelRequirement] | None = None
    """Further tests."""


_EFFECTS = "['NoSchedule', 'PreferNoSchedule', 'NoExecute']"


class Taint(Model):
    """Keeps away pods that do not tolerate it."""

    model_config = object_rules(
        rule(f"self.effect in {_EFFECTS}", "must be NoSchedule, PreferNoSchedule or NoExecute", ".effect")
    )

    key: str
    """The taint's key."""
    value: str | None = None
    """The taint's value."""
    effect: str
    """NoSchedule, PreferNoSchedule or NoExecute."""
    time_added: Time | None = None
    """When the taint was added."""


_EXISTS = "has(self.operator) && self.operator == 'Exists'"


class Toleration(Model):
    """Lets pods onto nodes that have a matching taint."""

    model_config = object_rules(
        rule(
            "!has(self.operator) || self.operator in ['', 'Equal', 'Exists']",
            "must be Equal or Exists",
            ".operator",
        ),
        rule(
            f"has(self.key) && self.key != '' || {_EXISTS}",
            "must be Exists when the key is empty",
            ".operator",
        ),
        rule(
            f"!({_EXISTS}) || !has(self.value) || self.value == ''",
            "must be empty when the operator is Exists",
            ".value",
        ),
        rule(
            f"!has(self.effect) || self.effect == '' || self.effect in {_EFFECTS}",
            "must be NoSchedule, PreferNoSchedule or NoExecute",
            ".effect",
        ),
        rule(
            "!has(self.tolerationSeconds) || has(self.effect) && self.effect == 'NoExecute'",
            "must be NoExecute when tolerationSeconds is set",
            ".effect",
        ),
    )

    key: str | None = None
    """The taint's key. Empty matches every key."""
    operator: str | None = None
    """Equal (the default) compares the value; Exists does not."""
    value: str | None = None
    """The taint's value."""
    effect: str | None = None
    """The taint's effect. Empty matches every effect."""
    toleration_seconds: Int64 | None = None
    """How long a pod stays after a NoExecute taint appears."""


Tolerations = Annotated[list[Toleration], Field(max_length=8)]
