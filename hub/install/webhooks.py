"""The webhook configurations."""

from hub.api import keys
from hub.api.meta import new_object
from hub.api.model import Json
from hub.api.resources import MUTATING_WEBHOOKS
from hub.install.endpoint import NAME, Endpoint
from hub.jobs.registry import JOB_KINDS

JOB_PATH = "/mutate/job"

# Anyone can claim the hub's field manager, so skipping also takes a permission that no user role has.
_NOT_THE_HUB = (
    f"!(has(request.options.fieldManager) && request.options.fieldManager == '{keys.FIELD_MANAGER}'"
    f" && authorizer.group('{keys.HUB}').resource('webhooks').check('skip').allowed())"
)
# Dropping a finalizer must work while the hub is down, or deletions would hang.
_NOT_ONLY_FINALIZERS = (
    "request.operation != 'UPDATE' || object.spec != oldObject.spec"
    " || object.metadata.?labels != oldObject.metadata.?labels"
    " || object.metadata.?annotations != oldObject.metadata.?annotations"
)


def mutating_webhooks(endpoint: Endpoint, authority: bytes) -> Json:
    rules = [
        {
            "apiGroups": [kind.resource.group],
            "apiVersions": [kind.resource.version],
            "resources": [kind.resource.plural],
            "operations": ["CREATE", "UPDATE"],
        }
        for kind in JOB_KINDS.values()
    ]
    queued_jobs = {
        "name": f"queued-jobs.{keys.HUB}",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": endpoint.client_config(JOB_PATH, authority),
        "rules": rules,
        "objectSelector": {"matchExpressions": [{"key": keys.QUEUE_NAME, "operator": "Exists"}]},
        "matchConditions": [
            {"name": "not-the-hub", "expression": _NOT_THE_HUB},
            {"name": "not-only-finalizers", "expression": _NOT_ONLY_FINALIZERS},
        ],
        # Let through unchanged, a job would start on the manager and outside any quota.
        "failurePolicy": "Fail",
    }
    return new_object(MUTATING_WEBHOOKS, NAME, webhooks=[queued_jobs])
