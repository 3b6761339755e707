"""Asking a cluster for a ServiceAccount's token."""

from datetime import timedelta

from hub.api.resources import SERVICE_ACCOUNTS, Key
from hub.errors import ClusterError
from hub.kube.client import Cluster
from hub.kube.credentials.expiry import claims_of


async def request_token(cluster: Cluster, account: Key, lifetime: timedelta) -> str:
    """The cluster may grant a shorter one."""
    body = {"spec": {"expirationSeconds": int(lifetime.total_seconds())}}
    match await cluster.call("POST", SERVICE_ACCOUNTS.path(*account, "token"), body):
        case {"status": {"token": str(token)}}:
            return token
    raise ClusterError("the answer to a request for a token has no token")


def lifetime_of(token: str) -> timedelta:
    """0 if it does not end."""
    claims = claims_of(token)
    return timedelta(seconds=claims["exp"] - claims["iat"] if claims.keys() >= {"exp", "iat"} else 0)
