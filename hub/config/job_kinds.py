"""How an admin describes a kind of job."""

from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from hub.config.section import Section


def _path(root: str) -> AfterValidator:
    def check(text: str) -> str:
        if not all(step.replace("-", "_").isidentifier() for step in text.split(".")) or not text.startswith(root):
            raise ValueError(f"{text!r} must be field names joined by dots, such as {root or 'spec.'}name")
        return text

    return AfterValidator(check)


_Path = Annotated[str, _path("")]
_SpecPath = Annotated[str, _path("spec.")]
_ONE_OR_MORE = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else (value,))


class StatusTest(Section):
    condition: Annotated[str, Field(min_length=1)] | None = None
    field: Annotated[str, _path("status.")] | None = None
    among: Annotated[tuple[str | bool | int, ...], _ONE_OR_MORE, Field(alias="is")] = ()

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if bool(self.condition) == bool(self.field) or bool(self.field) != bool(self.among):
            raise ValueError("give either `condition`, or `field` and `is`")
        return self


class PodSetDescription(Section):
    name: Annotated[str, Field(max_length=63, pattern=r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$")] | None = None
    each: _SpecPath | None = None
    name_from: _Path | None = None
    template: _Path
    count: Annotated[tuple[_Path, ...], _ONE_OR_MORE] = ()

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if not self.each and (not self.name or self.name_from):
            raise ValueError("without `each`, give `name` and no `nameFrom`")
        if not self.each and not all(path.startswith("spec.") for path in (self.template, *self.count)):
            raise ValueError("without `each`, `template` and `count` must start with spec.")
        return self


class KindDescription(Section):
    api_version: Annotated[str, Field(pattern=r"^[a-z0-9][-a-z0-9]*(\.[-a-z0-9]+)+/[a-z][a-z0-9]*$")]
    kind: Annotated[str, Field(max_length=63, pattern=r"^[A-Za-z][A-Za-z0-9]*$")]
    plural: Annotated[str, Field(max_length=63, pattern=r"^[a-z][-a-z0-9]*$")]
    suspend: _SpecPath = "spec.suspend"
    managed_by: _SpecPath = "spec.managedBy"
    own_controller: str | None = None
    pod_sets: Annotated[tuple[PodSetDescription, ...], Field(min_length=1)]
    ready: StatusTest
    active: StatusTest | None = None
    succeeded: StatusTest | None = None
    failed: StatusTest | None = None
    time_to_live: _SpecPath | None = None
    strip: Annotated[tuple[_SpecPath, ...], _ONE_OR_MORE] = ()


class Integrations(Section):
    frameworks: tuple[str, ...] | None = None
    label_keys_to_copy: tuple[str, ...] = ()
