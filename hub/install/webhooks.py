"""How the API server calls the hub: webhooks, conversion and the aggregated API."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from hub.api import keys, resources
from hub.api.aggregated import backlog, operations, reports
from hub.api.crds.kinds import ALL_KINDS, ServedKind, crd
from hub.api.extensions.annotations import BY_KIND
from hub.api.meta import new_object
from hub.api.model import Json
from hub.api.resources import Resource
from hub.install.endpoint import NAME, Endpoint, trusting
from hub.jobs.kinds.pod import POD
from hub.jobs.registry import DEFAULT_KINDS, JobKinds, framework_of

MUTATE_JOB = "/mutate/job"
VALIDATE_JOB = "/validate/job"
MUTATE_POD = "/mutate/pod"
VALIDATE_POD = "/validate/pod"
MUTATE_PARENT = "/mutate/pod-parent"
VALIDATE_PARENT = "/validate/pod-parent"
VALIDATE_SCALE = "/validate/scale"
MUTATE_WORKLOAD = "/mutate/workload"
MUTATE_IN_USE = "/mutate/in-use"
VALIDATE_KIND = "/validate/kind"
CONVERT = "/convert"

VISIBILITY_GROUP = f"visibility.{keys.KUEUE}"
VISIBILITY_VERSIONS = ("v1beta2", "v1beta1")
_AGGREGATED = (
    *((VISIBILITY_GROUP, version) for version in VISIBILITY_VERSIONS),
    (operations.GROUP, operations.VERSION),
    (reports.GROUP, reports.VERSION),
    (backlog.GROUP, backlog.VERSION),
)

# Anyone can claim the hub's field manager, so skipping also takes a permission that no user role has.
_NOT_THE_HUB = (
    f"!(has(request.options.fieldManager) && request.options.fieldManager == '{keys.FIELD_MANAGER}'"
    f" && authorizer.group('{keys.HUB}').resource('webhooks').check('skip').allowed())"
)
# The pods of a queued job may have the label from their template, and nobody would read their warnings.
_NEWLY_LABELLED = (
    "!has(object.metadata.ownerReferences) && "
    f"(request.operation == 'CREATE' || !oldObject.metadata.?labels[?'{keys.QUEUE_NAME}'].hasValue())"
)
# A webhook that was not called in the first round is not called in the second. So when a later one adds the label,
# it falls to the webhook for jobs without one. The first round has then left the job without a stamp.
_NOT_QUEUED_YET = (
    f"!object.metadata.?labels[?'{keys.QUEUE_NAME}'].hasValue() || "
    f"!object.metadata.?annotations[?'{keys.SUBMITTER}'].hasValue()"
)
_HELD_AT_ONCE = (resources.CLUSTER_QUEUES, resources.RESOURCE_FLAVORS)
_WRITES = ["CREATE", "UPDATE"]


def _changing(*fields: str) -> str:
    """Other updates, such as dropping a finalizer, must work while the hub is down."""
    differences = (f"object.{field} != oldObject.{field}" for field in fields)
    return " || ".join(["request.operation != 'UPDATE'", *differences])


def _has(manifest: str, part: str, key: str) -> str:
    return f"{manifest}.metadata.?{part}[?'{key}'].hasValue()"


_EDITED = _changing("spec", "metadata.?labels", "metadata.?annotations")
# Others may have the queue's label from a job's template. Their controllers must not need the hub to update them.
_CONCERNS_A_QUEUED_POD = (
    f"request.operation == 'CREATE' ? {_has('object', 'labels', keys.QUEUE_NAME)} || "
    f"{_has('object', 'annotations', keys.SUSPENDING_PARENT)} : "
    f"{_has('oldObject', 'labels', keys.QUEUE_NAME)} && {_has('oldObject', 'labels', keys.MANAGED)} ? {_EDITED} || "
    "!has(oldObject.metadata.deletionTimestamp) && object.metadata.?finalizers != oldObject.metadata.?finalizers : "
    f"{_has('object', 'labels', keys.QUEUE_NAME)} && "
    f"({_has('object', 'labels', keys.MANAGED)} || !{_has('oldObject', 'labels', keys.QUEUE_NAME)})"
)


def _rule(resource: Resource, versions: Iterable[str], verbs: list[str]) -> Json:
    names = [resource.plural, f"{resource.plural}/status"]
    return {"apiGroups": [resource.group], "apiVersions": list(versions), "resources": names, "operations": verbs}


def _exact_rule(resource: Resource, verbs: list[str], *parts: str) -> Json:
    """Each part is a subresource, or empty for the object itself."""
    names = [f"{resource.plural}/{part}".removesuffix("/") for part in parts]
    return _rule(resource, [resource.version], verbs) | {"resources": names}


def _job_rules(kinds: JobKinds, verbs: list[str]) -> list[Json]:
    """With `status`, through which labels and annotations can be changed too."""
    return [_rule(kind.resource, [kind.resource.version], verbs) for kind in kinds if kind is not POD]


def _with_queue_label() -> Json:
    return {"matchExpressions": [{"key": keys.QUEUE_NAME, "operator": "Exists"}]}


def _configuration(resource: Resource, webhooks: list[Json]) -> tuple[Resource, Json]:
    manifest = new_object(resource, NAME, webhooks=webhooks)
    # AKS would add to each namespaceSelector, and the next upgrade would conflict with that.
    manifest["metadata"]["annotations"] = {"admissions.enforcer/disabled": "true"}
    return resource, manifest


def _webhook(
    endpoint: Endpoint,
    authority: bytes | None,
    name: str,
    path: str,
    rules: list[Json],
    *conditions: str,
    **fields: object,
) -> Json:
    # As one expression, since the server evaluates every condition even when the first is false.
    concerns_us = " && ".join(f"({expression})" for expression in (_NOT_THE_HUB, *conditions))
    return {
        "name": f"{name}.{keys.HUB}",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": endpoint.client_config(path, authority),
        "rules": rules,
        "matchConditions": [{"name": "relevant", "expression": concerns_us}],
        "failurePolicy": "Fail",
        **fields,
    }


def _outside_the_system(endpoint: Endpoint) -> Json:
    system = {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["kube-system", endpoint.namespace]}
    return {"matchExpressions": [system]}


def _for_pods(endpoint: Endpoint, authority: bytes | None, kinds: JobKinds, *, mutating: bool) -> Iterator[Json]:
    """None is called in the hub's namespace or in kube-system, and only what asks for a queue has to wait for it."""
    webhook = partial(_webhook, endpoint, authority, namespaceSelector=_outside_the_system(endpoint))
    if mutating:
        webhook = partial(webhook, reinvocationPolicy="IfNeeded")
    optional = partial(webhook, failurePolicy="Ignore", timeoutSeconds=3)
    parents = sorted(kinds.pod_parents, key=framework_of)  # As the chart has them.
    if kinds.pod_frameworks:
        parts = ["status"] if mutating else ["status", "resize", "ephemeralcontainers"]
        rules = [_exact_rule(resources.PODS, _WRITES, "", *parts)]
        yield webhook("queued-pods", MUTATE_POD if mutating else VALIDATE_POD, rules, _CONCERNS_A_QUEUED_POD)
    if mutating and resources.PODS in kinds.pod_frameworks:
        rules = [_exact_rule(resources.PODS, ["CREATE"], "")]
        yield optional("other-pods", MUTATE_POD, rules, _NOT_QUEUED_YET)
    if parents:
        rules = [_exact_rule(each, _WRITES, "") for each in parents]
        path = MUTATE_PARENT if mutating else VALIDATE_PARENT
        yield webhook("queued-parents", path, rules, _EDITED, objectSelector=_with_queue_label())
    if mutating and parents:
        rules = [_exact_rule(each, ["CREATE"], "") for each in parents]
        yield optional("other-parents", MUTATE_PARENT, rules, _NOT_QUEUED_YET)
    if not mutating and resources.STATEFUL_SETS in parents:
        yield optional("scaling", VALIDATE_SCALE, [_exact_rule(resources.STATEFUL_SETS, ["UPDATE"], "scale")])


def calls_to_the_hub(
    endpoint: Endpoint,
    authority: bytes | None,
    job_kinds: JobKinds = DEFAULT_KINDS,
    served: Sequence[ServedKind] = ALL_KINDS,
) -> list[tuple[Resource, Json]]:
    """Every object that tells the API server to trust the hub's certificate."""

    webhook = partial(_webhook, endpoint, authority)

    def for_queued_jobs(path: str) -> Json:
        """It fails closed: let through unchanged, a job would start on the manager and outside any quota."""
        rules = _job_rules(job_kinds, _WRITES)
        return webhook("queued-jobs", path, rules, _EDITED, objectSelector=_with_queue_label())

    mutating = [
        for_queued_jobs(MUTATE_JOB) | {"reinvocationPolicy": "IfNeeded"},
        webhook(
            "other-jobs",
            MUTATE_JOB,
            _job_rules(job_kinds, ["CREATE"]),
            _NOT_QUEUED_YET,
            # Spelt out, so that an upgrade takes away that of an earlier release.
            objectSelector={},
            reinvocationPolicy="IfNeeded",
            namespaceSelector=_outside_the_system(endpoint),
            failurePolicy="Ignore",
            timeoutSeconds=3,
        ),
        webhook(
            "beta-workloads",
            MUTATE_WORKLOAD,
            [_rule(resources.WORKLOADS, ["v1beta1"], _WRITES)],
            _changing("?spec"),
            matchPolicy="Exact",
        ),
        # If it fails, the leader adds the finalizer.
        webhook(
            "in-use",
            MUTATE_IN_USE,
            [_exact_rule(each, ["CREATE"], "") for each in _HELD_AT_ONCE],
            failurePolicy="Ignore",
            timeoutSeconds=3,
        ),
        *_for_pods(endpoint, authority, job_kinds, mutating=True),
    ]
    kinds = [_rule(kind.resource, kind.versions, _WRITES) for kind in served]
    of_kinds = (each.key for listed in BY_KIND.values() for each in listed)
    settings = sorted({keys.ADMISSION_GATED_BY, *keys.QUEUE_SETTINGS, *of_kinds})
    relevant = _changing("?spec", *(f"metadata.?annotations[?'{key}']" for key in settings))
    relevant += " || request.kind.kind == 'Workload' && request.?subResource.orValue('') == 'status'"
    unqueued = webhook(
        "unqueued-kinds",
        VALIDATE_JOB,
        [_exact_rule(each, _WRITES, "") for each in job_kinds.for_later],
        _NEWLY_LABELLED,
        matchPolicy="Exact",
        objectSelector=_with_queue_label(),
        failurePolicy="Ignore",
        timeoutSeconds=3,
    )
    validating = [for_queued_jobs(VALIDATE_JOB), webhook("kinds", VALIDATE_KIND, kinds, relevant), unqueued]
    validating += _for_pods(endpoint, authority, job_kinds, mutating=False)
    return [
        *((resources.CRDS, crd(kind, endpoint.client_config(CONVERT, authority))) for kind in served),
        _configuration(resources.MUTATING_WEBHOOKS, mutating),
        _configuration(resources.VALIDATING_WEBHOOKS, validating),
        *((resources.API_SERVICES, _api_service(endpoint, *api, authority)) for api in _AGGREGATED),
    ]


def _api_service(endpoint: Endpoint, group: str, version: str, authority: bytes | None) -> Json:
    spec = {
        "group": group,
        "version": version,
        # Below the CRDs' 1000, so that `kubectl get clusterqueues` still means the real ones.
        "groupPriorityMinimum": 100,
        "versionPriority": 100,
        "service": endpoint.service,
        # Spelt out, since Kueue's APIServices of the same names have it on, which rules out a caBundle.
        "insecureSkipTLSVerify": False,
        **trusting(authority),
    }
    return new_object(resources.API_SERVICES, f"{version}.{group}", spec=spec)
