"""Defaulting and validation of the served kinds. Neither reads anything but the request."""

from hub.api import keys
from hub.api.model import Json
from hub.api.validation import review as rules
from hub.api.validation.fields import Problems, each
from hub.kube.jobs.pod_template import type_problems
from hub.server.webhooks.admission import Review


async def mutate_workload(review: Review) -> None:
    rules.default_beta_workload(review.new)


async def add_finalizer(review: Review) -> None:
    """Added later, it would conflict with the update of a client that has just created and read the object."""
    metadata = review.new["metadata"]
    if keys.IN_USE not in (finalizers := metadata.get("finalizers") or []):
        metadata["finalizers"] = [*finalizers, keys.IN_USE]


async def validate(review: Review) -> None:
    review.problems += rules.problems(review.new, review.old)
    if review.kind == "Workload":
        known = {*review.problems, *(_mistyped(review.old) if review.old else ())}
        review.problems += [problem for problem in _mistyped(review.new) if problem not in known]
    review.warnings += rules.warnings(review.new, review.old)


def _mistyped(workload: Json) -> Problems:
    for pod_set, path in each(workload["spec"], "podSets", "spec"):
        yield from type_problems(pod_set["template"], f"{path}.template")
