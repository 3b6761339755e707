"""What is checked of a submission's manifests before they are sent."""

from hub.api.model import Json
from hub.api.resources import Resource
from hub.cli.backlog.leniency import may_need_tidying, tidied
from hub.cli.backlog.manifests import Manifest, as_json
from hub.cli.user_writes import AS_THE_USER
from hub.errors import ClusterError, ConflictError, InvalidObjectError, RefusalKind
from hub.kube.client import Cluster
from hub.kube.jobs.schemas import Schema

# The hub refuses one above 1 MiB. This is only so that a part can be sent.
_LARGEST = 2 * 2**20


class Checks:
    def __init__(self, manager: Cluster, namespace: str, *, only_there: bool) -> None:
        """Manifests without a namespace get this one."""
        self.namespaces: dict[str, None] = {}
        self._manager = manager
        self._namespace = namespace
        self._only_there = only_there
        self._schemas: dict[tuple[str, str], Schema] = {}
        self._template_decides: dict[tuple[str, str], bool] = {}
        self._last_form = b""

    async def encoded(self, manifest: Manifest) -> bytes:
        content = manifest.content
        kind, metadata = (content["apiVersion"], content["kind"]), content["metadata"]
        if kind not in self._schemas:
            schema = self._schemas[kind] = await Schema.of(self._manager, *kind)
            self._template_decides[kind] = bool(manifest.template and schema.check_template(manifest.template))
        namespace = metadata["namespace"] = str(metadata.get("namespace") or self._namespace)
        if self._only_there and namespace != self._namespace:
            raise InvalidObjectError(f"its namespace is {namespace}, and --namespace says {self._namespace}")
        self.namespaces[namespace] = None
        encoded = as_json(content)
        if len(encoded) > _LARGEST:
            raise InvalidObjectError("it is larger than 1 MiB")
        if self._template_decides[kind]:
            return encoded
        if may_need_tidying(encoded):
            encoded = as_json(content := tidied(content))
        # One that differs from the last only in its digits has the same fields and types.
        if (form := encoded.translate(None, b"0123456789")) != self._last_form:
            self._schemas[kind].check(content)
            self._last_form = form
        return encoded

    async def try_out(self, manifest: Manifest) -> str | None:
        """The submission's one dry run. Gives a warning, if there is one."""
        content = tidied(manifest.content)
        resource = self._schemas[content["apiVersion"], content["kind"]].resource
        try:
            return await dry_run(self._manager, resource, content)
        except ClusterError as error:
            if error.refused or isinstance(error, ConflictError):
                raise InvalidObjectError(f"{manifest.place}: {error}") from None
            raise


async def dry_run(manager: Cluster, resource: Resource, manifest: Json) -> str | None:
    """As the user, so that the manager's own policies have their say. A full ResourceQuota only gives a warning."""
    fresh = manifest | {"metadata": manifest["metadata"] | {"resourceVersion": None, "uid": None}}
    path = resource.path(manifest["metadata"]["namespace"])
    try:
        await manager.call("POST", path, fresh, query=AS_THE_USER | {"dryRun": "All", "fieldValidation": "Strict"})
    except ClusterError as error:
        if error.kind is not RefusalKind.QUOTA_EXCEEDED:
            raise
        return f"its jobs wait for the namespace's ResourceQuota: {error}"
    return None
