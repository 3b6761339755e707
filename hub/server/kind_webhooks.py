"""Defaulting, validation and conversion of the served kinds. None of them reads anything but the request."""

import orjson
from aiohttp import web

from hub.api.conversion import convert
from hub.api.encoding import decode, shallow
from hub.api.model import Json
from hub.api.validation import review as rules
from hub.api.validation.fields import Problems, each
from hub.kube.pod_template import type_problems
from hub.server.admission import Review
from hub.server.aggregated import json_response
from hub.server.limits import LARGEST_CONVERSION, body_of


async def mutate_workload(review: Review) -> None:
    rules.default_beta_workload(review.new)


async def validate(review: Review) -> None:
    review.problems += rules.problems(review.new, review.old)
    if review.kind == "Workload":
        known = {*review.problems, *(_mistyped(review.old) if review.old else ())}
        review.problems += [problem for problem in _mistyped(review.new) if problem not in known]
    review.warnings += rules.warnings(review.new, review.old)


def _mistyped(workload: Json) -> Problems:
    for pod_set, path in each(workload["spec"], "podSets", "spec"):
        yield from type_problems(pod_set["template"], f"{path}.template")


async def conversion(request: web.Request) -> web.Response:
    body = await body_of(request, LARGEST_CONVERSION)
    try:
        try:
            return _converted(body)
        except orjson.JSONEncodeError:
            return _converted(shallow(body))
    except (orjson.JSONDecodeError, KeyError, TypeError, AttributeError):
        raise web.HTTPBadRequest(text="the body is not a ConversionReview") from None


def _converted(body: bytes) -> web.Response:
    asked = decode(body)["request"]
    version = asked["desiredAPIVersion"].rpartition("/")[2]
    objects = [convert(manifest, version) for manifest in asked["objects"]]
    response = {"uid": asked["uid"], "result": {"status": "Success"}, "convertedObjects": objects}
    return json_response({"apiVersion": "apiextensions.k8s.io/v1", "kind": "ConversionReview", "response": response})
