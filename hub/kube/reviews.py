"""Asking a cluster what a user, or the hub itself, may do."""

from typing import NamedTuple, Self

from hub.api.model import Json
from hub.api.resources import ACCESS_REVIEWS, Resource
from hub.errors import ClusterError
from hub.kube.client import Cluster

_OWN_RULES_REVIEWS = Resource(ACCESS_REVIEWS.group, "v1", "SelfSubjectRulesReview", "selfsubjectrulesreviews")
# The review needs a namespace. None can have a dot in its name, so only the rules that hold everywhere are listed.
_NO_NAMESPACE = "no.namespace"


class Rule(NamedTuple):
    verbs: frozenset[str]
    groups: frozenset[str]
    resources: frozenset[str]
    names: frozenset[str]

    @classmethod
    def of(cls, rule: Json) -> Self:
        return cls(
            *(frozenset(rule.get(field) or ()) for field in ("verbs", "apiGroups", "resources", "resourceNames"))
        )

    def allows(self, verb: str, resource: Resource, name: str = "") -> bool:
        """Without a `name`, for all objects."""
        pairs = ((verb, self.verbs), (resource.group, self.groups), (resource.plural, self.resources))
        covers = all(asked in listed or "*" in listed for asked, listed in pairs)
        return covers and (not self.names or name in self.names)


async def own_rules(cluster: Cluster) -> list[Rule]:
    """What the caller may surely do in all namespaces. This one call stands for dozens of access reviews.

    Nothing is sure if the list is incomplete, since the authorizer that is left out may deny what it shows.
    """
    try:
        review = await cluster.call("POST", _OWN_RULES_REVIEWS.path(), {"spec": {"namespace": _NO_NAMESPACE}})
    except ClusterError as error:
        if not error.status or error.is_throttling:
            raise
        return []  # A proxy may not know this call. The access reviews will meet any real trouble.
    status = review.get("status") or {}
    return [] if status.get("incomplete") else [Rule.of(rule) for rule in status.get("resourceRules") or ()]


async def is_allowed(manager: Cluster, caller: Json, attributes: Json) -> bool:
    review = {"metadata": {}, "spec": caller | {"resourceAttributes": attributes}}
    return bool((await manager.create(ACCESS_REVIEWS, review))["status"].get("allowed"))
