"""The kinds of job that one hub queues."""

from collections.abc import Iterator
from dataclasses import replace

from hub.api.meta import Owner
from hub.api.resources import DEPLOYMENTS, LEADER_WORKER_SETS, PODS, STATEFUL_SETS, Resource
from hub.config import Config
from hub.errors import ConfigError
from hub.jobs.kind import JobKind, Runtimes
from hub.jobs.kinds import kubeflow, ray
from hub.jobs.kinds.appwrapper import APP_WRAPPER
from hub.jobs.kinds.batch import BATCH_JOB
from hub.jobs.kinds.configured import configured
from hub.jobs.kinds.jobset import JOB_SET
from hub.jobs.kinds.pod import POD
from hub.jobs.kinds.ray_service import RAY_SERVICE
from hub.jobs.kinds.trainjob import train_job

MOST_ANCESTORS = 10

POD_PARENTS = (DEPLOYMENTS, STATEFUL_SETS, LEADER_WORKER_SETS)
"""Their controllers run on the manager, and what is queued is the Pods that those make."""

OPT_IN = (PODS, *POD_PARENTS, RAY_SERVICE.resource)
"""These are queued only if `integrations.frameworks` names them."""

_FOR_LATER = (*OPT_IN, replace(kubeflow.MPI_JOB.resource, version="v1"))


def _built_in(runtimes: Runtimes) -> tuple[JobKind, ...]:
    trainers = (kubeflow.PYTORCH_JOB, kubeflow.TF_JOB, kubeflow.XGBOOST_JOB, kubeflow.PADDLE_JOB, kubeflow.JAX_JOB)
    others = (kubeflow.MPI_JOB, train_job(runtimes), ray.RAY_JOB, ray.RAY_CLUSTER, RAY_SERVICE, APP_WRAPPER)
    return (BATCH_JOB, JOB_SET, *trainers, *others)


def framework_of(resource: Resource) -> str:
    """As Kueue's configuration names it."""
    has_group = resource.group not in (PODS.group, DEPLOYMENTS.group)
    return f"{resource.group}/{resource.kind.lower()}" if has_group else resource.kind.lower()


def _is_wanted(kind: JobKind, frameworks: tuple[str, ...] | None) -> bool:
    return not kind.is_opt_in if frameworks is None else framework_of(kind.resource) in frameworks


class JobKinds:
    def __init__(self, config: Config, runtimes: Runtimes = lambda resource, key: None) -> None:
        built_in, wanted = _built_in(runtimes), config.integrations.frameworks
        kinds = [kind for kind in built_in if _is_wanted(kind, wanted)]
        self.pod_frameworks = tuple(each for each in (PODS, *POD_PARENTS) if framework_of(each) in (wanted or ()))
        """Those that are switched on. Any of them brings the kind Pod, but only `PODS` lets a bare Pod queue."""
        self.pod_parents = tuple(each for each in self.pod_frameworks if each is not PODS)
        kinds += [POD] if self.pod_frameworks else []
        for kind in map(configured, config.job_kinds):
            if any(framework_of(kind.resource) == framework_of(other.resource) for other in kinds):
                fix = "describe it once, and leave a built-in kind out of integrations.frameworks to replace it"
                raise ConfigError(f"jobKinds: the hub already queues {kind.name}; {fix}")
            kinds.append(kind)
        self._by_name = {kind.name: kind for kind in kinds}
        self._by_group = {(kind.resource.group, kind.resource.kind): kind for kind in kinds}
        self.runtimes = tuple(resource for kind in kinds for resource in kind.runtimes)
        queued = {*self.pod_frameworks, *(kind.resource for kind in kinds if kind is not POD)}
        self.for_later = tuple(each for each in _FOR_LATER if each not in queued)
        known = {framework_of(each) for each in (*queued, *(kind.resource for kind in built_in))}
        self.warnings = [
            f"{name} in integrations.frameworks has no effect: the hub has no such built-in kind; see docs/job-kinds.md"
            for name in wanted or ()
            if name not in known
        ]

    def __iter__(self) -> Iterator[JobKind]:
        return iter(self._by_name.values())

    def get(self, name: str | None) -> JobKind | None:
        """A record may be of a kind that the configuration no longer has."""
        return self._by_name.get(name or "")

    def find(self, group: str, kind: str) -> JobKind | None:
        return self._by_group.get((group, kind))

    def is_called(self, name: str, said: str) -> bool:
        """By its kind or plural in lower case, with or without the group, as kubectl takes them."""
        if (kind := self.get(name)) is None:
            return said in (name.lower(), name.lower().partition(".")[0])
        word, _, group = said.partition(".")
        resource = kind.resource
        groups = ("", resource.group, f"{resource.version}.{resource.group}")
        return word in (resource.kind.lower(), resource.plural) and group in groups

    def queues_pods_of(self, framework: str | None) -> bool:
        return any(framework_of(each) == framework for each in self.pod_frameworks)

    def of(self, owner: Owner | None) -> JobKind | None:
        """Never Pod: what a Pod makes, such as a Spark driver's executors, does not run on that Pod's quota."""
        kind = self.find(owner.api_version.rpartition("/")[0], owner.kind) if owner else None
        return None if kind is POD else kind


DEFAULT_KINDS = JobKinds(Config())


def means_a_workload(said: str) -> bool:
    """Whether the KIND of a user's KIND/NAME, in lower case, is the Workload and not a kind of job."""
    return said.partition(".")[0].removesuffix("s") in ("workload", "wl", "kwl", "kueueworkload")


def why_not_queued(api_version: str, kind: str) -> str:
    why = f"the hub does not queue the kind {kind} of {api_version}"
    for each in OPT_IN:
        if (each.api_version, each.kind) == (api_version, kind):
            return f"{why} until an admin adds {framework_of(each)} to integrations.frameworks"
    return why
