"""What adding or removing a worker has to change, given what is there. Nothing here calls a cluster."""

from collections.abc import Sequence
from datetime import timedelta

from hub.api import keys
from hub.api.aggregated.streams import Action
from hub.api.meta import Meta, key_of, new_object
from hub.api.model import Json
from hub.api.resources import ADMISSION_CHECKS, MULTIKUEUE_CONFIGS, NAMESPACES, PODS, Resource
from hub.errors import ConfigError, KubeconfigError
from hub.install.membership.changes import PlannedWrite, Verb
from hub.install.membership.objects import TOKENS, Member, Objects
from hub.install.membership.reading import (
    checks_on,
    identity_in,
    name_of,
    queues_using,
    secret_of,
    workers_in,
)
from hub.jobs.manifest import annotation, positive_integer
from hub.kube.credentials.account_tokens import lifetime_of
from hub.kube.credentials.expiry import claims_of
from hub.kube.credentials.kubeconfig import current_entries, kubeconfig_in

DEFAULT_CONFIG = "fleet"


def change_to(member: Member, resource: Resource, wanted: Json, found: Json | None) -> PlannedWrite:
    if found is None:
        return PlannedWrite(Verb.CREATE, resource, wanted)
    subject = f"{resource.kind} {key_of(found)}"
    if "deletionTimestamp" in found["metadata"]:
        raise ConfigError(f"{subject} is being deleted; try again when it is gone")
    if resource is not NAMESPACES and not member.made(found):
        raise ConfigError(f"{subject} exists, and `hub cluster add` did not make it; choose another name, or remove it")
    patch = {name: value for name, value in wanted.items() if name != "metadata" and found.get(name) != value}
    now, then = (annotation(each, keys.TOKEN_SECONDS) for each in (wanted, found))
    if now != then:
        patch["metadata"] = {"annotations": {keys.TOKEN_SECONDS: now}}
    return PlannedWrite(Verb.CONFIGURE if patch else Verb.KEEP, resource, found, patch)


def require_same_cluster(member: Member, identity: str, worker: Json | None, secret: Json | None) -> None:
    way_out = f"choose another name, or first run `hub cluster remove {member.name}`"
    if any(identity_in(found) not in (None, identity) for found in (worker, secret)):
        raise ConfigError(f"worker {member.name} is another cluster than this context's; {way_out}")
    if worker and member.made(worker) and secret_of(worker) != member.name:
        raise ConfigError(f"worker {member.name} has since been given other credentials; {way_out}")


def entry_in(member: Member, secret: Json | None) -> Json | None:
    """The cluster entry that an earlier run wrote. A kubeconfig that is missing or broken is simply replaced."""
    try:
        cluster, user = current_entries(kubeconfig_in(secret or {}))
    except KubeconfigError:
        return None
    if claims_of(str(user.get("token"))).get("sub") != member.user:
        where = f"Secret {member.namespace}/{member.name}"
        raise ConfigError(f"{where} has since been given other credentials; delete it to have them replaced")
    return cluster if cluster.get("server") else None


def lifetime_in(secret: Json) -> timedelta:
    """What an earlier run asked for; 0 for a token that does not end."""
    if seconds := positive_integer(annotation(secret, keys.TOKEN_SECONDS)):
        return timedelta(seconds=seconds)
    return lifetime_of(str(current_entries(kubeconfig_in(secret))[1].get("token")))


def _named_in(role: Json, verb: str | None = None) -> set[tuple[str, str]]:
    """The groups and resources of its rules, or of those that grant `verb`."""
    rules = [rule for rule in role.get("rules") or () if verb is None or verb in rule.get("verbs", ())]
    return {(g, r) for rule in rules for g in rule.get("apiGroups", ()) for r in rule.get("resources", ())}


def allows_exec(role: Json | None) -> bool:
    return ("", Action.EXEC.resource.plural) in _named_in(role or {})


def require_same_kinds(change: PlannedWrite) -> None:
    """A repeat that forgets --config must not cost the hub its rights over jobs that are running."""
    if "rules" not in change.patch:
        return
    by_flags = {("", TOKENS), *(("", action.resource.plural) for action in Action)}
    lost = _named_in(change.subject) - _named_in(change.patch) - by_flags
    # Every role names pods, but only one for the kind Pod may create them.
    lost |= (_named_in(change.subject, "create") - _named_in(change.patch, "create")) & {("", PODS.plural)}
    if lost:
        listed = ", ".join(sorted(f"{resource}.{group}".rstrip(".") for group, resource in lost))
        raise ConfigError(f"{change} would lose its rights to {listed}; pass the hub's configuration with --config")


def chosen_config(worker: str, asked: str | None, configs: Sequence[Json]) -> str:
    names = [name_of(c) for c in configs if worker in workers_in(c)][:1] or list(map(name_of, configs))
    if not asked and len(names) > 1:
        raise ConfigError(f"there are several MultiKueueConfigs ({', '.join(names)}); choose one with --to")
    return asked or (names[0] if names else DEFAULT_CONFIG)


def joining(member: Member, name: str, configs: Sequence[Json], checks: Sequence[Json]) -> list[PlannedWrite]:
    config = next((each for each in configs if name_of(each) == name), None)
    if config is None:
        entry = PlannedWrite(Verb.CREATE, *member.config(name))
    elif member.name in workers_in(config):
        entry = PlannedWrite(Verb.KEEP, MULTIKUEUE_CONFIGS, config)
    else:
        entry = _listing(config, [*workers_in(config), member.name])
    if config and not member.made(config):
        return [entry]
    if existing := checks_on(name, checks):
        return [entry, *(PlannedWrite(Verb.KEEP, ADMISSION_CHECKS, check) for check in existing if member.made(check))]
    if name in map(name_of, checks):
        raise ConfigError(f"AdmissionCheck {name} exists, and is for something else; choose another name with --to")
    return [entry, PlannedWrite(Verb.CREATE, *member.check(name))]


def leaving(
    member: Member, configs: Sequence[Json], checks: Sequence[Json], queues: Sequence[Json]
) -> tuple[list[PlannedWrite], list[str]]:
    """The changes, and a note on each thing that stays."""
    changes, notes = [], []
    for config in (each for each in configs if member.name in workers_in(each)):
        name, own_checks = name_of(config), checks_on(name_of(config), checks)
        if others := [worker for worker in workers_in(config) if worker != member.name]:
            changes.append(_listing(config, others))
        elif member.made(config):
            # The config goes last, since a repeat finds its checks through it.
            unused = (check for check in own_checks if member.made(check) and not queues_using([check], queues))
            changes += [PlannedWrite(Verb.DELETE, ADMISSION_CHECKS, check) for check in unused]
            changes.append(PlannedWrite(Verb.DELETE, MULTIKUEUE_CONFIGS, config))
        else:
            notes.append(f"MultiKueueConfig {name} still lists it, as its list may not be empty; edit or delete it")
        if not others and (stranded := queues_using(own_checks, queues)):
            notes.append(f"no worker is left for ClusterQueue {', '.join(map(name_of, stranded))}")
    return changes, notes


def as_declared(change: PlannedWrite) -> Json:
    """The object after the change, without what a server adds."""
    if change.verb is Verb.CREATE:
        return change.subject
    seen, spec = Meta.of(change.subject), change.subject.get("spec", {}) | change.patch.get("spec", {})
    manifest = new_object(change.resource, seen.name, spec=spec)
    manifest["metadata"] |= {k: dict(v) for k, v in (("labels", seen.labels), ("annotations", seen.annotations)) if v}
    return manifest


def as_list(objects: Objects) -> Json:
    return {"apiVersion": "v1", "kind": "List", "items": [manifest for _, manifest in objects]}


def _listing(config: Json, workers: list[str]) -> PlannedWrite:
    return PlannedWrite(Verb.CONFIGURE, MULTIKUEUE_CONFIGS, config, {"spec": {"clusters": workers}})
