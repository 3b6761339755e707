"""`hub migrate check`: reads a Kueue manager's objects, and says what carries over."""

from collections import Counter, defaultdict
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from hub.api.crds.kinds import KINDS
from hub.api.meta import key_of
from hub.api.model import Json
from hub.api.resources import API_SERVICES, CRDS, MULTIKUEUE_CLUSTERS, SECRETS, WORKLOADS, Key
from hub.controllers.dispatch.kueue_adoption import unfinished
from hub.errors import ClusterError, ForbiddenError, KubeconfigError
from hub.install.finding import Finding, Level
from hub.install.from_kueue import findings
from hub.install.from_kueue.configuration import TakeoverConfig
from hub.install.membership.reading import holds, secret_of
from hub.install.webhooks import VISIBILITY_GROUP, VISIBILITY_VERSIONS
from hub.jobs.registry import JobKinds
from hub.kube import kueue
from hub.kube.client import Cluster
from hub.kube.credentials.kubeconfig import connect_worker, kubeconfig_in
from hub.lifecycle.model.records import MANAGER


@dataclass
class Survey:
    origin: str
    sign_of_life: str | None
    objects: Counter[str] = field(default_factory=Counter)
    """By kind, apart from Workloads."""
    waiting: int = 0
    running: Counter[str] = field(default_factory=Counter)
    """By worker."""
    findings: dict[Finding, list[str]] = field(default_factory=lambda: defaultdict(list))
    """Each with all that it is about."""

    @property
    def is_ok(self) -> bool:
        return all(finding.level is not Level.ERROR for finding in self.findings)


async def require_v1beta2(manager: Cluster) -> None:
    if not await manager.serves(WORKLOADS):
        raise ClusterError(
            f"{manager.server} does not serve {WORKLOADS.api_version}; check the context, or upgrade Kueue to v0.19"
        )


async def survey(manager: Cluster, takeover: TakeoverConfig) -> Survey:
    settings = takeover.settings
    found = Survey(str(settings.multi_kueue.origin), await kueue.sign_of_life(manager, settings.namespace))
    for warning in takeover.warnings:
        found.findings[Finding(Level.WARNING, warning, "`hub migrate config` leaves it out")].append(takeover.source)
    async for subject, finding in _of_objects(manager, settings.namespace, found.objects):
        found.findings[finding].append(subject)
    for each in await unfinished(manager, JobKinds(settings)):
        own = list(findings.of_workload(each))
        for finding in own:
            found.findings[finding].append(f"Workload {each.seen.meta.key}")
        if all(finding.level is not Level.ERROR for finding in own):
            is_here = each.job and each.seen.has_admission and not each.job.suspended
            if place := each.seen.worker or (MANAGER if is_here else None):
                found.running[place] += 1
            else:
                found.waiting += 1
    return found


async def _of_objects(manager: Cluster, namespace: str, counts: Counter[str]) -> AsyncIterator[tuple[str, Finding]]:
    for name in (f"{version}.{VISIBILITY_GROUP}" for version in VISIBILITY_VERSIONS):
        if service := await manager.get(API_SERVICES, Key("", name)):
            for finding in findings.of_injection(service):
                yield f"APIService {name}", finding
    for kind in KINDS:
        resource = kind.resource
        if (crd := await manager.get(CRDS, Key("", kind.crd_name))) is None:
            continue
        for finding in findings.of_crd(kind, crd):
            yield f"CRD {kind.crd_name}", finding
        async for manifest in manager.each(resource):
            if resource is WORKLOADS and holds(manifest, "Finished"):
                continue
            own = list(findings.of_object(kind, manifest))
            if resource is MULTIKUEUE_CLUSTERS:
                own += [each async for each in _of_worker(manager, namespace, manifest)]
            if resource is not WORKLOADS and all(finding.level is not Level.ERROR for finding in own):
                counts[resource.kind] += 1
            for finding in own:
                yield f"{resource.kind} {key_of(manifest)}", finding


async def _of_worker(manager: Cluster, namespace: str, worker: Json) -> AsyncIterator[Finding]:
    if not holds(worker, "Active"):
        advice = "Mend that first: after multiKueue.workerLostTimeout the hub would start its jobs elsewhere"
        yield Finding(Level.WARNING, "Kueue is not connected to it", advice)
    if (name := secret_of(worker)) is None:
        problem = "its credentials come from a file or a program in Kueue's pod"
        yield Finding(Level.WARNING, problem, "Give the hub's pod the same, with the chart's extraVolumes")
        return
    try:
        if (secret := await manager.get(SECRETS, Key(namespace, name))) is None:
            yield Finding(Level.ERROR, f"its Secret {namespace}/{name} is missing", "Create it")
        else:
            await connect_worker(kubeconfig_in(secret)).close()
    except ForbiddenError:
        yield Finding(Level.UNCHECKED, f"its kubeconfig: you may not read Secrets in {namespace}", "Ask for that right")
    except KubeconfigError as error:
        yield Finding(Level.ERROR, f"the hub would refuse its kubeconfig: {error}", "Give it another")
