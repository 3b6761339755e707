"""The cluster entry of the hub's kubeconfig: where the hub calls a worker, through what, and whom it trusts there."""

import base64

from hub.api.model import Json
from hub.api.resources import CONFIG_MAPS, KUBE_SYSTEM, Key
from hub.errors import ClusterError, ConfigError, KubeconfigError
from hub.kube.client import Cluster
from hub.kube.credentials.kubeconfig import configuration_for
from hub.kube.credentials.own_kubeconfig import public_entry

NO_PROXY = "none"
_AUTHORITY = "certificate-authority-data"
_PUBLISHED = Key(KUBE_SYSTEM.name, "kube-root-ca.crt")
_PROBE_SECONDS = 3


def admins_entry(worker: Cluster, server: str | None, proxy: str | None) -> Json:
    """It checks the options too, before any call, which would carry the admin's credentials."""
    try:
        entry = public_entry(worker)
    except KubeconfigError as error:
        raise ConfigError(f"the worker's context is not secure: {error}") from None
    for option, field, value in (("--server", "server", server), ("--proxy-url", "proxy-url", proxy)):
        try:
            if value and value != NO_PROXY:
                configuration_for(entry | {field: value})
        except KubeconfigError as error:
            raise ConfigError(f"{option}: {error}") from None
    return entry


async def hubs_entry(worker: Cluster, admins: Json, earlier: Json, server: str | None, proxy: str | None) -> Json:
    """What no option gives stays as an earlier run wrote it."""
    entry = admins | {"server": server or earlier.get("server") or admins["server"]}
    if (proxy := proxy or earlier.get("proxy-url")) and proxy != NO_PROXY:
        entry["proxy-url"] = proxy
    # The admin may come through a proxy with an authority of its own, such as Rancher's.
    if entry["server"].rstrip("/") != admins["server"] and (own := await _own_authority(worker)):
        if trusted := base64.b64decode(entry.get(_AUTHORITY, "")):
            entry[_AUTHORITY] = base64.b64encode(trusted if own.strip() in trusted else trusted + own).decode()
        elif not await _is_public(entry):
            entry[_AUTHORITY] = base64.b64encode(own).decode()
    return entry


async def _own_authority(worker: Cluster) -> bytes:
    published = await worker.get(CONFIG_MAPS, _PUBLISHED) or {}
    return str(published.get("data", {}).get("ca.crt", "")).encode()


async def _is_public(entry: Json) -> bool:
    """Whether it answers from here, with a certificate of a public authority. Naming another would rule those out."""
    anonymous = Cluster(configuration_for(entry))
    try:
        await anonymous.call_once("GET", "/version", seconds=_PROBE_SECONDS)
    except ClusterError as error:
        return bool(error.status)
    finally:
        await anonymous.close()
    return True
