"""Asking the manager what a user may do."""

from hub.api.model import Json
from hub.api.resources import ACCESS_REVIEWS
from hub.kube.client import Cluster


async def is_allowed(manager: Cluster, caller: Json, attributes: Json) -> bool:
    review = {"metadata": {}, "spec": caller | {"resourceAttributes": attributes}}
    return bool((await manager.create(ACCESS_REVIEWS, review))["status"].get("allowed"))
