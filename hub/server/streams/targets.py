"""Choosing the pod and the container that a user means, among those that they may enter."""

from dataclasses import dataclass
from typing import Self

from aiohttp import web

from hub.api.aggregated.streams import Action
from hub.api.meta import Meta
from hub.api.model import Json
from hub.api.resources import PODS
from hub.api.text import one_line
from hub.kube.jobs.pods import untrusted
from hub.lifecycle.objects.containers import Container, containers_of
from hub.server.aggregated import failure
from hub.server.streams.own_pods import Candidates
from hub.server.user_request import UserRequest

_DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"
# Each costs the manager a review, for a user whose rights name single pods.
_MOST_TRIED = 20


@dataclass(frozen=True)
class _Pod:
    meta: Meta
    phase: str
    containers: tuple[Container, ...]
    ports: dict[str, int]
    """Those that have a name."""

    @classmethod
    def of(cls, manifest: Json) -> Self:
        spec = manifest["spec"]
        declared = (port for each in spec["containers"] for port in each.get("ports") or ())
        ports = {str(port["name"]): int(port["containerPort"]) for port in declared if port.get("name")}
        phase = one_line((manifest.get("status") or {}).get("phase")) or "Pending"
        return cls(Meta.of(manifest), phase, tuple(containers_of(manifest)), ports)

    def container(self, name: str) -> Container | None:
        by_name = {each.name: each for each in self.containers}
        first = next((each for each in self.containers if not each.is_init), None)
        return by_name.get(name) if name else by_name.get(self.meta.annotations.get(_DEFAULT_CONTAINER, ""), first)


@dataclass(frozen=True)
class Target:
    pod: str
    container: str | None
    """None for ports, which are the whole pod's."""
    ports: dict[str, int]
    is_one_of_several: bool


async def may_enter(request: UserRequest, action: Action, pod: str = "") -> bool:
    """As for kubectl, which reads the pod first. `get` on the subresource is not enough: read-only roles have it."""
    viewer, namespace = request.viewer, request.namespace
    return await viewer.may("create", action.resource, namespace, pod) and await viewer.may("get", PODS, namespace, pod)


def forbidden(request: UserRequest, action: Action, pod: str = "") -> web.HTTPError:
    what = f'the pod "{pod}"' if pod else "this job's pods"
    why = f'User "{request.viewer.name}" cannot enter {what} in the namespace "{request.namespace}"'
    return failure(web.HTTPForbidden, f"{why}: that takes create on {action.resource.plural}, and get on pods")


async def choose(request: UserRequest, action: Action, candidates: Candidates, wanted: str) -> Target:
    """By default the oldest pod in which it can be done."""
    name = request.text("container") if action is Action.EXEC else ""
    with untrusted():
        pods = [pod for pod in map(_Pod.of, candidates.pods) if wanted in ("", pod.meta.name)]
        pods.sort(key=lambda p: (bool(_obstacle(p, action, name)), p.meta.deleting, p.meta.created_at, p.meta.name))
    is_any_allowed = await may_enter(request, action, wanted)
    for pod in pods[:_MOST_TRIED]:
        if not (is_any_allowed or await may_enter(request, action, pod.meta.name)):
            continue
        if not await candidates.is_own(pod.meta):
            continue
        if obstacle := _obstacle(pod, action, name):
            raise failure(web.HTTPConflict, obstacle)
        container = pod.container(name) if action is Action.EXEC else None
        has_others = len(pods) > 1 or bool(container and not name and len(pod.containers) > 1)
        return Target(pod.meta.name, container.name if container else None, pod.ports, has_others)
    if not is_any_allowed:
        raise forbidden(request, action, wanted)
    if pods:
        which = f'the pod "{wanted}" belongs' if wanted else "any pod there belongs"
        raise failure(web.HTTPNotFound, f"the hub cannot prove that {which} to this job")
    raise failure(web.HTTPNotFound, f'the job has no pod "{wanted}"' if wanted else "the job has no pods yet")


def _obstacle(pod: _Pod, action: Action, name: str) -> str | None:
    subject = f"pod {one_line(pod.meta.name)}"
    if action is Action.PORT_FORWARD:
        return None if pod.phase == "Running" else f"{subject} is not running ({pod.phase})"
    if (container := pod.container(name)) is None:
        return f'{subject} has no container "{name}"; it has {", ".join(each.name for each in pod.containers)}'
    if container.reason != "Running":
        return f"container {container.name} of {subject} is not running ({container.reason})"
    return None
