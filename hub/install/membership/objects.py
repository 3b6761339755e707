"""The objects that connect one worker to one manager, and the label by which they are known again."""

import base64
import re
from dataclasses import dataclass
from datetime import timedelta

import yaml

from hub.api import keys, resources
from hub.api.keys import ADDED_BY
from hub.api.meta import new_object
from hub.api.model import DNS_SUBDOMAIN, Json
from hub.api.resources import Key, Resource
from hub.errors import ConfigError
from hub.install.worker_role import worker_role
from hub.jobs.registry import JobKinds

LEADS_TO = f"{keys.HUB}/leads-to"
"""On the Secret and the MultiKueueCluster: the UID of the worker's kube-system."""
ACCOUNT = (resources.SERVICE_ACCOUNTS, resources.CLUSTER_ROLES, resources.CLUSTER_ROLE_BINDINGS, resources.SECRETS)
TOKENS = "serviceaccounts/token"
_LONGEST_NAME = 200

Objects = list[tuple[Resource, Json]]


def require_name(name: str, what: str = "a worker's name") -> None:
    if len(name) > _LONGEST_NAME or not re.fullmatch(DNS_SUBDOMAIN, name):
        rule = f"up to {_LONGEST_NAME} lower-case letters, digits, - and ., with a letter or digit at each end"
        raise ConfigError(f"{name[:_LONGEST_NAME]!r} cannot be {what}; use {rule}")


@dataclass(frozen=True)
class Member:
    name: str
    namespace: str
    """The hub's, on the worker too: a tenant with a namespace of that name could mount the token in a job."""
    manager: str
    """The UID of its kube-system."""

    @property
    def account(self) -> str:
        """Its role is its own too, so that no manager changes or removes what another relies on."""
        return f"federation-hub-{self.manager[:8]}-{self.name}"

    @property
    def user(self) -> str:
        return f"system:serviceaccount:{self.namespace}:{self.account}"

    def key(self, resource: Resource, name: str) -> Key:
        return Key(self.namespace if resource.namespaced else "", name)

    def made(self, found: Json) -> bool:
        return bool(found["metadata"].get("labels", {}).get(ADDED_BY) == self.manager)

    def account_objects(
        self, kinds: JobKinds, *, long_lived: bool, renews: bool = False, allows_exec: bool = False
    ) -> Objects:
        """On the worker."""
        account, rbac = self.account, resources.CLUSTER_ROLES.group
        renewal = {"apiGroups": [""], "resources": [TOKENS], "resourceNames": [account], "verbs": ["create"]}
        rules = worker_role(kinds, allows_exec=allows_exec)["rules"]
        if renews:
            rules.append(renewal)
        objects = [
            (resources.NAMESPACES, new_object(resources.NAMESPACES, self.namespace)),
            self._object(resources.SERVICE_ACCOUNTS, account, automountServiceAccountToken=False),
            self._object(resources.CLUSTER_ROLES, account, rules=rules),
            self._object(
                resources.CLUSTER_ROLE_BINDINGS,
                account,
                roleRef={"apiGroup": rbac, "kind": "ClusterRole", "name": account},
                subjects=[{"kind": "ServiceAccount", "name": account, "namespace": self.namespace}],
            ),
        ]
        if long_lived:
            owner = {"kubernetes.io/service-account.name": account}
            objects.append(self._object(resources.SECRETS, account, owner, type="kubernetes.io/service-account-token"))
        return objects

    def secret(
        self, identity: str, cluster: Json, token: str, renewed_for: timedelta | None = None
    ) -> tuple[Resource, Json]:
        kubeconfig = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": self.name, "cluster": cluster}],
            "users": [{"name": self.account, "user": {"token": token}}],
            "contexts": [{"name": self.name, "context": {"cluster": self.name, "user": self.account}}],
            "current-context": self.name,
        }
        data = {"kubeconfig": base64.b64encode(yaml.safe_dump(kubeconfig).encode()).decode()}
        renewal = {keys.TOKEN_SECONDS: str(int(renewed_for.total_seconds()))} if renewed_for else {}
        return self._object(resources.SECRETS, self.name, {LEADS_TO: identity} | renewal, data=data)

    def cluster(self, identity: str) -> tuple[Resource, Json]:
        spec = {"clusterSource": {"kubeConfig": {"location": self.name, "locationType": "Secret"}}}
        return self._object(resources.MULTIKUEUE_CLUSTERS, self.name, {LEADS_TO: identity}, spec=spec)

    def config(self, name: str) -> tuple[Resource, Json]:
        return self._object(resources.MULTIKUEUE_CONFIGS, name, spec={"clusters": [self.name]})

    def check(self, config: str) -> tuple[Resource, Json]:
        parameters = {"apiGroup": keys.KUEUE, "kind": resources.MULTIKUEUE_CONFIGS.kind, "name": config}
        spec = {"controllerName": keys.MULTIKUEUE, "parameters": parameters}
        return self._object(resources.ADMISSION_CHECKS, config, spec=spec)

    def _object(
        self, resource: Resource, name: str, annotations: dict[str, str] | None = None, /, **fields: object
    ) -> tuple[Resource, Json]:
        manifest = new_object(resource, name, self.key(resource, name).namespace, **fields)
        manifest["metadata"]["labels"] = {ADDED_BY: self.manager}
        if annotations:
            manifest["metadata"]["annotations"] = annotations
        return resource, manifest
