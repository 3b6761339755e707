"""A look into the user's own kubeconfig. It says nothing of one that is wrong: the full client will."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

import yaml

_Entry = dict[str, Any]
_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_FILES = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


@dataclass
class UserConfig:
    namespace: str = "default"
    cluster: _Entry = field(default_factory=dict)
    user: _Entry = field(default_factory=dict)
    contexts: tuple[str, ...] = ()
    context: str | None = None


def user_config(paths: str | None, context: str | None) -> UserConfig:
    """As for kubectl, the first of several files to define a name wins."""
    try:
        if not (paths or context) and "KUBERNETES_SERVICE_HOST" in os.environ:
            return UserConfig(_OWN_NAMESPACE.read_text().strip())
        named: dict[tuple[str, str], _Entry] = {}
        for path in (Path(each).expanduser() for each in (paths or "~/.kube/config").split(os.pathsep)):
            document = yaml.load(path.read_bytes() if path.is_file() else b"", _LOADER) or {}
            for section in ("cluster", "user", "context"):
                for entry in document.get(f"{section}s") or ():
                    named.setdefault((section, str(entry["name"])), _anchored(entry.get(section) or {}, path.parent))
            context = context or document.get("current-context")
        contexts = tuple(name for section, name in named if section == "context")
        chosen = named.get(("context", str(context)), {})
        cluster, user = (named.get((section, str(chosen.get(section))), {}) for section in ("cluster", "user"))
        return UserConfig(str(chosen.get("namespace") or "default"), cluster, user, contexts, context)
    except Exception:  # A tag such as !!bool makes the parser raise errors of any type.
        return UserConfig()


def impersonation(user: _Entry) -> list[tuple[str, str]]:
    """The headers for a user entry's `as`, which the library leaves out."""
    headers = [(f"Impersonate-{name}", user[key]) for name, key in (("User", "as"), ("Uid", "as-uid")) if user.get(key)]
    headers += [("Impersonate-Group", group) for group in user.get("as-groups") or ()]
    extras = (user.get("as-user-extra") or {}).items()
    return headers + [(f"Impersonate-Extra-{quote(key, '')}", value) for key, values in extras for value in values]


def _anchored(entry: _Entry, directory: Path) -> _Entry:
    if isinstance(program := entry.get("exec"), dict) and os.sep in str(program.get("command")):
        entry = entry | {"exec": program | {"command": str(directory.absolute() / program["command"])}}
    return entry | {name: str(directory / entry[name]) for name in _FILES if entry.get(name)}
