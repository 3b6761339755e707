"""Kubernetes' Pod Security Standards, applied to a pod template.

An API server enforces them on pods, and a job that runs on a worker never has a pod on the manager.
A test compares these rules with a real server's.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Self

from hub.api.model import Json
from hub.jobs.kind import Role
from hub.jobs.paths import find

PREFIX = "pod-security.kubernetes.io/"
ENFORCE = f"{PREFIX}enforce"
LEVELS = ("privileged", "baseline", "restricted")
_LATEST = 10**6
_APP_ARMOR = "container.apparmor.security.beta.kubernetes.io/"
_CONFINED = ("RuntimeDefault", "Localhost")
_CAPABILITIES = (
    *("AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE"),
    *("SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"),
)
_VOLUME_FIELDS = (
    *("name", "configMap", "csi", "downwardAPI", "emptyDir", "ephemeral", "image", "persistentVolumeClaim"),
    *("projected", "secret"),
)
# Each with the minor version of Kubernetes from which it is allowed.
_SELINUX_TYPES = dict.fromkeys(("", "container_t", "container_init_t", "container_kvm_t"), 0) | {
    "container_engine_t": 31
}
_SYSCTLS = {
    "kernel.shm_rmid_forced": 0,
    "net.ipv4.ip_local_port_range": 0,
    "net.ipv4.ip_unprivileged_port_start": 0,
    "net.ipv4.ping_group_range": 0,
    "net.ipv4.tcp_syncookies": 0,
    "net.ipv4.ip_local_reserved_ports": 27,
    "net.ipv4.tcp_fin_timeout": 29,
    "net.ipv4.tcp_keepalive_intvl": 29,
    "net.ipv4.tcp_keepalive_probes": 29,
    "net.ipv4.tcp_keepalive_time": 29,
    "net.ipv4.tcp_rmem": 32,
    "net.ipv4.tcp_wmem": 32,
}
_HANDLERS = ("livenessProbe", "readinessProbe", "startupProbe", "lifecycle.postStart", "lifecycle.preStop")


class Standard(NamedTuple):
    level: str
    version: int = _LATEST

    @classmethod
    def of(cls, namespace_labels: Mapping[str, str], default: str = "privileged") -> Self:
        """As for an API server, a level that is misspelt is the strictest."""
        level = namespace_labels.get(ENFORCE, default)
        pinned = re.fullmatch(r"v1\.([0-9]{1,4})", namespace_labels.get(f"{ENFORCE}-version", ""))
        return cls(level if level in LEVELS else "restricted", int(pinned[1]) if pinned else _LATEST)

    @property
    def strictness(self) -> int:
        return LEVELS.index(self.level)

    def rejection(self, roles: Iterable[Role]) -> str | None:
        for role in roles:
            if found := ", ".join(self.violations(role.template)):
                return f"its namespace enforces Pod Security {self.level}, and pod set {role.name} has {found}"
        return None

    def violations(self, template: Json) -> list[str]:
        try:
            pod = _Pod(template, self.version)
            baseline = pod.beyond_baseline() if self.strictness else ()
            return list(dict.fromkeys([*baseline, *(pod.beyond_restricted() if self.level == "restricted" else ())]))
        except (AttributeError, TypeError):
            return ["a template that is not that of a pod"]


class _Pod:
    def __init__(self, template: Json, version: int) -> None:
        self._version = version
        self._spec: Json = template.get("spec") or {}
        self._annotations: Json = find(template, "metadata.annotations", {})
        groups = ("initContainers", "containers", "ephemeralContainers")
        self._containers = [each for group in groups for each in self._spec.get(group) or ()]

    def beyond_baseline(self) -> Iterator[str]:
        spec = self._spec
        yield from (field for field in ("hostNetwork", "hostPID", "hostIPC") if spec.get(field))
        sysctls = (each.get("name") for each in find(spec, "securityContext.sysctls", ()))
        ports = (port for each in self._containers for port in each.get("ports") or ())
        profiles = (value for key, value in self._annotations.items() if key.startswith(_APP_ARMOR))
        callers = (f"{handler}.{how}.host" for handler in _HANDLERS for how in ("httpGet", "tcpSocket"))
        broken = {
            "a privileged container": any(self._of_containers("privileged")),
            "a hostPath volume": any(each.get("hostPath") is not None for each in spec.get("volumes") or ()),
            "a hostPort": any(port.get("hostPort") for port in ports),
            "an added capability": any(each not in _CAPABILITIES for each in self._added_capabilities()),
            "a Windows host process": any(self._anywhere("windowsOptions.hostProcess")),
            "an unmasked /proc": any(each not in (None, "Default") for each in self._of_containers("procMount")),
            "an unsafe sysctl": any(_SYSCTLS.get(name, _LATEST + 1) > self._version for name in sysctls),
            "an unconfined seccomp profile": self._version >= 19 and self._is_unconfined("seccompProfile"),
            "an unconfined AppArmor profile": self._is_unconfined("appArmorProfile")
            or any(each not in ("", "runtime/default") and not each.startswith("localhost/") for each in profiles),
            "a custom SELinux option": any(map(self._is_custom, filter(None, self._anywhere("seLinuxOptions")))),
            "a host in a probe or hook": self._version >= 34
            and any(find(each, path) for path in callers for each in self._containers),
        }
        yield from (what for what, is_broken in broken.items() if is_broken)

    def beyond_restricted(self) -> Iterator[str]:
        version, volumes = self._version, self._spec.get("volumes") or ()
        is_linux = version < 25 or find(self._spec, "os.name") != "windows"
        sources = (field for each in volumes for field, value in each.items() if value is not None)
        drops_all = all("ALL" in (each or ()) for each in self._of_containers("capabilities.drop"))
        adds_more = any(each != "NET_BIND_SERVICE" for each in self._added_capabilities())
        broken = {
            "a restricted type of volume": any(field not in _VOLUME_FIELDS for field in sources),
            "no runAsNonRoot: true": not self._holds_for_all("runAsNonRoot", (True,)),
            "runAsUser: 0": version >= 23 and 0 in self._anywhere("runAsUser"),
            "no allowPrivilegeEscalation: false": version >= 8
            and is_linux
            and any(each is not False for each in self._of_containers("allowPrivilegeEscalation")),
            "no seccomp profile": version >= 19
            and is_linux
            and not self._holds_for_all("seccompProfile.type", _CONFINED),
            "capabilities that are not dropped": version >= 22 and is_linux and (adds_more or not drops_all),
        }
        yield from (what for what, is_broken in broken.items() if is_broken)

    def _of_containers(self, field: str) -> list[Any]:
        return [find(each, f"securityContext.{field}") for each in self._containers]

    def _anywhere(self, field: str) -> list[Any]:
        return [find(self._spec, f"securityContext.{field}"), *self._of_containers(field)]

    def _holds_for_all(self, field: str, allowed: tuple[object, ...]) -> bool:
        """A container that says nothing takes the pod's value."""
        shared, *own = self._anywhere(field)
        return shared in (None, *allowed) and all((shared if each is None else each) in allowed for each in own)

    def _added_capabilities(self) -> list[Any]:
        return [each for added in self._of_containers("capabilities.add") for each in added or ()]

    def _is_unconfined(self, profile: str) -> bool:
        return any(each not in (None, *_CONFINED) for each in self._anywhere(f"{profile}.type"))

    def _is_custom(self, options: Json) -> bool:
        is_known = _SELINUX_TYPES.get(options.get("type") or "", _LATEST + 1) <= self._version
        return bool(options.get("user") or options.get("role") or not is_known)
