"""Reading a kubeconfig without the `kubernetes` package, which is slow to import and reads only plain UTF-8."""

import base64
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

from hub.errors import KubeconfigError
from hub.yaml_documents import documents_in

_Entry = dict[str, Any]
_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")

_FILES = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


@dataclass
class UserConfig:
    namespace: str = "default"
    cluster: _Entry = field(default_factory=dict)
    user: _Entry = field(default_factory=dict)
    contexts: tuple[str, ...] = ()
    context: str | None = None


def kubeconfig_document(content: bytes, check: Callable[[bytes], None] = lambda content: None) -> _Entry:
    """Errors name the place of a fault, and never quote the text."""
    try:
        check(content)
        documents = documents_in(content)
    except KubeconfigError:
        raise
    except Exception as error:
        mark = getattr(error, "problem_mark", None)
        raise KubeconfigError("not valid YAML" + (f" at line {mark.line + 1}" if mark else "")) from None
    if len(documents) > 1:
        raise KubeconfigError(f"it has {len(documents)} YAML documents; `kubectl config view --flatten` merges files")
    if documents and not isinstance(documents[0], dict):
        raise KubeconfigError("it is not a YAML mapping")
    return documents[0] if documents else {}


def entries_in(document: _Entry, section: str) -> dict[str, _Entry]:
    listed = document.get(f"{section}s") or []
    if not isinstance(listed, list) or not all(
        isinstance(entry, dict) and isinstance(entry.get(section) or {}, dict) for entry in listed
    ):
        raise KubeconfigError(f"{section}s is not a list of named entries")
    return {str(entry.get("name")): entry.get(section) or {} for entry in listed}


def read_user_config(paths: str, context: str | None) -> UserConfig:
    """As for kubectl, the first of several files to define a name wins."""
    named: dict[tuple[str, str], _Entry] = {}
    for path in (Path(each).expanduser() for each in paths.split(os.pathsep)):
        document = kubeconfig_document(path.read_bytes() if path.is_file() else b"")
        for section in ("cluster", "user", "context"):
            for name, entry in entries_in(document, section).items():
                named.setdefault((section, name), _anchored(entry, path.parent))
        context = context or document.get("current-context")
    contexts = tuple(name for section, name in named if section == "context")
    chosen = named.get(("context", str(context)), {})
    cluster, user = (named.get((section, str(chosen.get(section))), {}) for section in ("cluster", "user"))
    return UserConfig(str(chosen.get("namespace") or "default"), cluster, user, contexts, context)


def user_config(paths: str | None, context: str | None) -> UserConfig:
    """It says nothing of one that is wrong: the full client will."""
    try:
        if not (paths or context) and "KUBERNETES_SERVICE_HOST" in os.environ:
            return UserConfig(_OWN_NAMESPACE.read_text().strip())
        return read_user_config(paths or "~/.kube/config", context)
    except (KubeconfigError, OSError, TypeError, ValueError):
        return UserConfig()


def content_of(entry: _Entry, name: str) -> bytes:
    """Of a field that names a file, or of its twin with the data."""
    if data := entry.get(f"{name}-data"):
        return base64.b64decode(data)
    return Path(entry[name]).read_bytes() if entry.get(name) else b""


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
