"""Getting the job of `hub run` onto the manager, with the user's own rights."""

from contextlib import suppress
from itertools import islice

from hub.api import keys
from hub.api.model import Json
from hub.api.resources import LOCAL_QUEUES, Key, Resource
from hub.cli.backlog.files import read_files
from hub.cli.backlog.leniency import tidied
from hub.cli.backlog.manifests import as_json, manifests_in
from hub.cli.reader import Reader, explained
from hub.cli.remote import with_manager
from hub.cli.terminal.output import warn
from hub.cli.user_writes import AS_THE_USER, create_job
from hub.errors import ClusterError, ConfigError, ConflictError, NotFoundError
from hub.jobs.admission.defaults import DEFAULT_QUEUE
from hub.jobs.kind import JobKind
from hub.jobs.kinds.pod import POD
from hub.jobs.manifest import annotation, label
from hub.jobs.paths import descend, drop
from hub.jobs.registry import DEFAULT_KINDS, POD_PARENTS, why_not_queued
from hub.jobs.resubmission.saved import drop_generated_selector
from hub.kube.client import Cluster

_REHEARSAL = AS_THE_USER | {"fieldValidation": "Strict", "dryRun": "All"}
_SET_BY_A_CLUSTER = ("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink")


def manifest_in(path: str) -> Json:
    found = list(islice(manifests_in(read_files([path])), 2))
    if len(found) != 1:
        raise ConfigError(f"{path} has {'several manifests; `hub submit` takes many' if found else 'no manifest'}")
    as_json(found[0].content)  # For its error, as of an alias that contains itself.
    for part in ("labels", "annotations"):
        if not isinstance(found[0].content["metadata"].get(part) or {}, dict):
            raise ConfigError(f"{found[0].place}: metadata.{part} must be a mapping")
    return _as_new(tidied(found[0].content))


def _as_new(manifest: Json) -> Json:
    """Without what a cluster adds, so that a job which was saved with kubectl can be run."""
    drop(manifest, "status", *(f"metadata.{field}" for field in _SET_BY_A_CLUSTER))
    if kind := _known_kind(manifest):
        with suppress(AttributeError, TypeError):  # The manager says which field has the wrong type.
            drop_generated_selector(kind, manifest)
    return manifest


def _known_kind(manifest: Json) -> JobKind | None:
    return DEFAULT_KINDS.find(manifest["apiVersion"].rpartition("/")[0], manifest["kind"])


def choose_queue(reader: Reader, manifest: Json) -> None:
    """The one that it names, which must exist; else the namespace's default, or its only one."""
    named = label(manifest, keys.QUEUE_NAME)
    try:
        queues = sorted(queue["metadata"]["name"] for queue in reader.listed(LOCAL_QUEUES, reader.namespace))
    except ClusterError as error:
        if error.status != 403:
            raise
        if named:
            return
        raise ConfigError(f"give --queue, since the LocalQueues cannot be listed: {error}") from None
    chosen = named or (queues[0] if len(queues) == 1 else DEFAULT_QUEUE)
    if chosen not in queues:
        where = f'the namespace "{reader.namespace}"'
        if not queues:
            raise ConfigError(f"{where} has no LocalQueue; choose another with -n, or ask an admin for one")
        problem = f'{where} has no LocalQueue "{named}"' if named else f"{where} has several LocalQueues"
        raise ConfigError(f"{problem}; give --queue with one of {', '.join(queues)}")
    descend(manifest, "metadata.labels")[keys.QUEUE_NAME] = chosen


def create(reader: Reader, manifest: Json) -> Json:
    as_json(manifest)  # For its error.
    key = Key(reader.namespace, manifest["metadata"]["name"])
    manifest["metadata"]["namespace"] = reader.namespace

    async def send(manager: Cluster) -> Json:
        resource = await _resource_of(manager, manifest)
        path = resource.path(key.namespace)
        try:
            # What the hub does not queue would run at once or never, and nobody could wait for it.
            rehearsed = await manager.call("POST", path, manifest, query=_REHEARSAL)
            if resource in POD_PARENTS or not _is_queued(rehearsed):
                raise ConfigError(f"nothing was created: {_why_not_a_job(resource, key)}")
            manager.on_warning = warn
            return await create_job(manager, resource, key, manifest, strict=True)
        except ConflictError:
            advice = f"give another --name, or run that one again with `hub rerun {key.name}`"
            raise ConfigError(f'{resource.kind} "{key.name}" exists already; {advice}') from None

    async def explaining(manager: Cluster) -> Json:
        with explained():
            return await send(manager)

    return with_manager(reader.kubeconfig, reader.context, explaining)


def _is_queued(rehearsed: Json) -> bool:
    """In a namespace that the hub does not manage, a job gets the submitter's stamp and is not suspended."""
    kind = _known_kind(rehearsed)
    is_kept_back = kind is None or kind is POD or kind.is_suspended(rehearsed)
    return bool(annotation(rehearsed, keys.SUBMITTER)) and is_kept_back


def _why_not_a_job(resource: Resource, key: Key) -> str:
    if resource in POD_PARENTS:
        return f"a {resource.kind} never ends; apply it with kubectl"
    if DEFAULT_KINDS.find(resource.group, resource.kind):
        return f'the hub does not queue this {resource.kind} in the namespace "{key.namespace}"'
    return why_not_queued(resource.api_version, resource.kind)


async def _resource_of(manager: Cluster, manifest: Json) -> Resource:
    """From the manager, since an admin may have described further kinds to the hub."""
    (group, _, version), kind = manifest["apiVersion"].rpartition("/"), manifest["kind"]
    try:
        served = (await manager.call("GET", Resource(group, version, kind, "").root))["resources"]
    except (NotFoundError, KeyError):
        served = []
    for each in served:
        if each["kind"] == kind and each["namespaced"] and "/" not in each["name"]:
            return Resource(group, version, kind, each["name"], namespaced=True)
    raise ConfigError(f"the manager has no kind of job {kind} in {manifest['apiVersion']}")
