"""The credential program in a user's own kubeconfig. It keeps the terminal, on which it may ask them to log in."""

import base64
import json
import os
import subprocess
import sys
from typing import Any

from hub.errors import ConfigError
from hub.kube.credentials.user_config import UserConfig, content_of

_TOLD = ("server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url")
_EXTENSION = "client.authentication.k8s.io/exec"


def run_program(config: UserConfig) -> dict[str, str]:
    """Gives the status of its ExecCredential."""
    program = config.user["exec"]
    spec: dict[str, Any] = {"interactive": sys.stdin.isatty()}
    if program.get("provideClusterInfo"):
        spec["cluster"] = _cluster_info(config.cluster)
    asking = {"apiVersion": program.get("apiVersion"), "kind": "ExecCredential", "spec": spec}
    failure = f"the kubeconfig's program {program.get('command')} gave no credentials"
    try:
        variables = {each["name"]: each["value"] for each in program.get("env") or ()}
        variables = os.environ | variables | {"KUBERNETES_EXEC_INFO": json.dumps(asking)}
        ran = subprocess.run([program["command"], *(program.get("args") or ())], env=variables, stdout=subprocess.PIPE)
        status = {} if ran.returncode else dict(json.loads(ran.stdout)["status"])
    except OSError as error:
        raise ConfigError(f"{failure}: {error.strerror}") from None
    except (LookupError, TypeError, ValueError):
        raise ConfigError(f"{failure}: its entry or its answer is not that of an ExecCredential") from None
    if not (status.get("token") or status.get("clientCertificateData")):
        raise ConfigError(f"{failure}: it ended with status {ran.returncode}")
    return status


def _cluster_info(cluster: dict[str, Any]) -> dict[str, Any]:
    info = {field: cluster[field] for field in _TOLD if cluster.get(field)}
    if authority := content_of(cluster, "certificate-authority"):
        info["certificate-authority-data"] = base64.b64encode(authority).decode()
    extensions = {each.get("name"): each.get("extension") for each in cluster.get("extensions") or ()}
    return info | {"config": extensions.get(_EXTENSION)}
