"""The flags of `hub run` that go into a job's metadata, and so suit a job of any kind."""

import secrets
from dataclasses import dataclass

from hub.api import keys
from hub.api.model import Json
from hub.api.text import is_dns_label
from hub.cli.jobs.running.manifest import given, pair
from hub.errors import ConfigError
from hub.jobs.dependencies import AFTER, AFTER_ANY
from hub.jobs.paths import descend

_NAME_LETTERS = "bcdfghjklmnpqrstvwxz2456789"


@dataclass(frozen=True)
class JobFlags:
    name: str | None
    queue: str | None
    priority: str | None
    labels: tuple[str, ...]
    after: tuple[str, ...]
    after_any: tuple[str, ...]
    hold: bool


def apply_flags(manifest: Json, flags: JobFlags) -> None:
    """They take the place of what a file says. The name is made here, so that a create can be repeated safely."""
    metadata = manifest["metadata"]
    if flags.name is not None and not all(map(is_dns_label, flags.name.split("."))):
        raise ConfigError(f"--name: {flags.name[:100]!r} must be at most 63 lower-case letters, digits and '-'")
    if name := flags.name or metadata.get("name"):
        metadata["name"] = name
    elif prefix := metadata.get("generateName"):
        metadata["name"] = str(prefix)[:58] + "".join(secrets.choice(_NAME_LETTERS) for _ in range(5))
    else:
        raise ConfigError("the manifest has no name; give --name")
    metadata.pop("generateName", None)
    labels = dict(pair("--label", "KEY=VALUE", text) for text in flags.labels)
    labels |= given({keys.QUEUE_NAME: flags.queue, keys.PRIORITY_CLASS: flags.priority})
    annotations = {keys.HOLD: "true"} if flags.hold else {}
    for flag, setting, names in (("--after", AFTER, flags.after), ("--after-any", AFTER_ANY, flags.after_any)):
        # As from `--after "$(hub run -d ...)"` when that has failed. The job would start at once.
        if not all(name.strip(", ") for name in names):
            raise ConfigError(f"{flag} is empty")
        annotations |= {setting.key: ",".join(names)} if names else {}
        setting.of(annotations)
    for part, entries in (("labels", labels), ("annotations", annotations)):
        if entries:
            descend(manifest, f"metadata.{part}").update(entries)
