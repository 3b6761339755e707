"""A Deployment, a StatefulSet or a LeaderWorkerSet is no job: its Pods are. As in kubectl, its name stands for one."""

from typing import TYPE_CHECKING

from hub.api.resources import DEPLOYMENTS, LEADER_WORKER_SETS, PODS, STATEFUL_SETS, Resource
from hub.cli.terminal.output import Report
from hub.errors import ClusterError

if TYPE_CHECKING:
    from hub.cli.reader import Reader

_SHORT_NAMES = {DEPLOYMENTS: "deploy", STATEFUL_SETS: "sts", LEADER_WORKER_SETS: "lws"}
_OPERATORS = {
    "In": "{key} in ({values})",
    "NotIn": "{key} notin ({values})",
    "Exists": "{key}",
    "DoesNotExist": "!{key}",
}


def pod_of_parent(reader: "Reader", job: str, wanted: str | None = None, *, ready: bool = True) -> str | None:
    """As pod/NAME, or None if `job` is of another kind. One that is as `ready` says comes first, then the oldest."""
    kind, _, name = job.rpartition("/")
    if not name or (resource := _parent_kind(kind.lower())) is None:
        return None
    if resource is LEADER_WORKER_SETS:
        selector = f"leaderworkerset.sigs.k8s.io/name={name}"
    else:
        selector = _as_text(reader.get(resource, name)["spec"]["selector"])
    listed = reader.listed(PODS, reader.namespace, labelSelector=selector)
    pods = [pod for pod in listed if wanted in (None, pod["metadata"]["name"])]
    if not pods:
        raise ClusterError(f'{job} has no pod "{wanted}"' if wanted else f"{job} has no pods")
    chosen = min(pods, key=lambda pod: _rank(pod, ready=ready))
    return f"pod/{chosen['metadata']['name']}"


def _parent_kind(said: str) -> Resource | None:
    word, _, group = said.partition(".")
    for resource, short in _SHORT_NAMES.items():
        if word in (resource.kind.lower(), resource.plural, short) and group in ("", resource.group):
            return resource
    return None


def _as_text(selector: Report) -> str:
    terms = [f"{key}={value}" for key, value in (selector.get("matchLabels") or {}).items()]
    for each in selector.get("matchExpressions") or ():
        terms.append(_OPERATORS[each["operator"]].format(key=each["key"], values=",".join(each.get("values") or ())))
    return ",".join(terms)


def _rank(pod: Report, *, ready: bool) -> tuple[bool, bool, bool, str, str]:
    metadata, status = pod["metadata"], pod.get("status") or {}
    is_ready = any((each["type"], each["status"]) == ("Ready", "True") for each in status.get("conditions") or ())
    is_running, is_deleting = status.get("phase") == "Running", "deletionTimestamp" in metadata
    return is_deleting, is_ready != ready, is_running != ready, metadata["creationTimestamp"], metadata["name"]
