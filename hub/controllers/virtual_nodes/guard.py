"""The admission policies that keep everyone else off the virtual Nodes. They hold while the hub is down.

Kubernetes' controllers mark a pod with DisruptionTarget before they delete it for the loss or the taint of its Node,
and give up if they cannot. So refusing that mark is what keeps them from evicting work that runs on a worker.
"""

from hub.api import keys
from hub.api.meta import new_object
from hub.api.model import Json
from hub.api.resources import ADMISSION_POLICIES, ADMISSION_POLICY_BINDINGS, Resource
from hub.controllers.virtual_nodes.node import SUFFIX, TAINT

GUARD = "federation-hub-virtual-nodes"
DAEMON_SET_WARNING = f"{GUARD}-daemonsets"

_NODE = "(request.kind.kind == 'Binding' ? object.target.?name : object.spec.?nodeName).orValue('')"
_IS_THE_HUB = (
    f"has(request.options.fieldManager) && request.options.fieldManager == '{keys.FIELD_MANAGER}'"
    f" && authorizer.group('{keys.HUB}').resource('webhooks').check('skip').allowed()"
)
_PART = "request.?subResource.orValue('')"
_STAND_IN = f"metadata.?labels[?'{keys.STAND_IN}']"
_QUEUED = f"metadata.?labels[?'{keys.MANAGED}']"
_NOTES = [f"metadata.?annotations[?'{key}']" for key in (keys.ATTEMPT, keys.REMOTE_UID)]
_DISRUPTION = "status.?conditions.orValue([]).filter(c, c.type == 'DisruptionTarget')"
_KEEP_OFF = (
    "variables.pod.?nodeSelector.orValue({}).size() > 0"
    " || variables.pod.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.hasValue()"
    " || !variables.pod.?tolerations.orValue([]).exists(t, t.?key.orValue('') == ''"
    f" && t.?effect.orValue('') in ['', '{TAINT['effect']}'])"
)


def _unchanged(*fields: str) -> str:
    return " && ".join(f"object.{field} == oldObject.{field}" for field in fields)


def _rule(group: str, operations: list[str], *resources: str) -> Json:
    return {"apiGroups": [group], "apiVersions": ["v1"], "operations": operations, "resources": list(resources)}


def _validation(expression: str, message: str) -> Json:
    return {"expression": expression, "message": message, "reason": "Forbidden"}


def _bound_policy(name: str, action: str, spec: Json) -> list[tuple[Resource, Json]]:
    specs = {ADMISSION_POLICIES: spec, ADMISSION_POLICY_BINDINGS: {"policyName": name, "validationActions": [action]}}
    objects = [(resource, new_object(resource, name, spec=each)) for resource, each in specs.items()]
    for _, manifest in objects:
        manifest["metadata"]["labels"] = {keys.INSTALLED: "true"}
    return objects


def _guard() -> Json:
    is_create = "request.operation == 'CREATE'"
    rules = [
        _rule("", ["CREATE"], "pods", "pods/binding", "bindings"),
        _rule("", ["UPDATE"], "pods", "pods/status", "pods/ephemeralcontainers"),
    ]
    validations = [
        _validation(
            f"!({is_create})",
            f"this Node stands for a worker, and only the hub puts pods there; use the label {keys.QUEUE_NAME}",
        ),
        _validation(
            f"{_PART} != 'ephemeralcontainers'", "this pod runs on a worker, where it cannot get an ephemeral container"
        ),
        _validation(
            f"{_PART} != 'status' || {_unchanged('status.?phase', _DISRUPTION)}",
            "this pod runs on a worker, whatever becomes of its Node here",
        ),
        _validation(
            f"{is_create} || {_unchanged(_STAND_IN, *_NOTES)}"
            f" && (!oldObject.{_STAND_IN}.hasValue() || {_unchanged(_QUEUED)})",
            "the labels and annotations that tie this pod to its worker are the hub's",
        ),
    ]
    concerned = f"{_NODE}.endsWith('{SUFFIX}') && !({_IS_THE_HUB})"
    return {
        "matchConstraints": {"resourceRules": rules},
        "matchConditions": [{"name": "on-a-virtual-node", "expression": concerned}],
        "validations": validations,
    }


def _daemon_set_warning() -> Json:
    """Refusing its pods would hold up those for real nodes too, since the controller stops at the first refusal."""
    message = (
        "it tolerates every taint, so it gets a pod for each worker's Node, which stays Pending and can hold up a "
        f"rollout; give it the nodeSelector kubernetes.io/os, or a node affinity against the label {keys.VIRTUAL_NODE}"
    )
    return {
        "failurePolicy": "Ignore",
        "matchConstraints": {"resourceRules": [_rule("apps", ["CREATE", "UPDATE"], "daemonsets")]},
        "variables": [{"name": "pod", "expression": "object.spec.template.spec"}],
        "validations": [_validation(_KEEP_OFF, message)],
    }


def policies() -> list[tuple[Resource, Json]]:
    return [*_bound_policy(GUARD, "Deny", _guard()), *_bound_policy(DAEMON_SET_WARNING, "Warn", _daemon_set_warning())]
