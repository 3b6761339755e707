"""An API server in memory, with what the promises rest on. test_contract.py holds it against a real one.

It has resource versions, UID preconditions, merge patches, status subresources, finalizers, graceful and foreground
deletion, selectors and watches. It has no schemas, no webhooks and no pages. Stored objects are never changed in place.
"""

from collections import defaultdict
from datetime import timedelta
from typing import NamedTuple

from hub.api.meta import timestamp

FOREGROUND = "foregroundDeletion"
_FIXED = ("uid", "name", "namespace", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds")


class RefusedError(Exception):
    def __init__(self, code, message):
        super().__init__(message)
        self.code = code


class Change(NamedTuple):
    version: int
    old: dict | None
    new: dict | None


def merged(target, patch):
    if not isinstance(patch, dict):
        return patch
    result = dict(target) if isinstance(target, dict) else {}
    for name, value in patch.items():
        if value is None:
            result.pop(name, None)
        else:
            result[name] = merged(result.get(name), value)
    return result


def key_of(manifest):
    return manifest["metadata"].get("namespace", ""), manifest["metadata"]["name"]


def label(manifest, name):
    return manifest["metadata"].get("labels", {}).get(name)


def is_deleting(manifest):
    return "deletionTimestamp" in manifest["metadata"]


def has_ended(pod):
    return pod["status"]["phase"] in ("Succeeded", "Failed")


def condition(manifest, type_):
    """That condition, if it is true."""
    listed = manifest.get("status", {}).get("conditions", ())
    return next((each for each in listed if (each["type"], each["status"]) == (type_, "True")), None)


def _with_metadata(manifest, **fields):
    return merged(manifest, {"metadata": fields})


class ApiServer:
    def __init__(self, now, new_uid):
        self._now = now
        self._new_uid = new_uid
        self.version = 1
        self.objects = defaultdict(dict)
        """By plural, and then by namespace and name."""
        self.observers = []
        """Each is called with the plural and the change."""
        self._history = defaultdict(list)
        self._compacted_at = 0

    def get(self, plural, key):
        return self.objects[plural].get(key)

    def existing(self, plural, key):
        if (found := self.get(plural, key)) is None:
            raise RefusedError(404, f'{plural} "{key[1]}" not found')
        return found

    def create(self, plural, manifest, *, dry_run=False):
        namespace, name = key = key_of(manifest)
        if namespace:
            self.existing("namespaces", ("", namespace))
        if self.get(plural, key):
            raise RefusedError(409, f'{plural} "{name}" already exists')
        created = _with_metadata(manifest, uid=self._new_uid(), creationTimestamp=timestamp(self._now()), generation=1)
        created.pop("status", None)
        if plural == "pods":
            created["status"] = {"phase": "Pending"}
        return created if dry_run else self._store(plural, None, created)

    def patch(self, plural, key, patch, subresource=""):
        old = self.existing(plural, key)
        return self._update(plural, old, merged(old, patch), subresource)

    def replace_status(self, plural, key, manifest):
        return self._update(plural, self.existing(plural, key), manifest, "status", code_for_other_uid=409)

    def delete(self, plural, key, propagation="Background", uid=None, grace_seconds=None):
        old = self.existing(plural, key)
        if uid not in (None, old["metadata"]["uid"]):
            raise RefusedError(409, "Precondition failed: the UID is another")
        finalizers = [name for name in old["metadata"].get("finalizers", ()) if name != FOREGROUND]
        finalizers += [FOREGROUND] if propagation == "Foreground" else []
        grace = 0
        if plural == "pods" and old["spec"].get("nodeName") and not has_ended(old):
            grace = old["spec"].get("terminationGracePeriodSeconds", 30) if grace_seconds is None else grace_seconds
        new = _with_metadata(old, finalizers=finalizers or None, deletionGracePeriodSeconds=grace)
        if not is_deleting(old):
            due, generation = timestamp(self._now() + timedelta(seconds=grace)), old["metadata"]["generation"] + 1
            new = _with_metadata(new, deletionTimestamp=due, generation=generation)
        return self._store_or_remove(plural, old, new)

    def changes_since(self, plural, version):
        if version < self._compacted_at:
            raise RefusedError(410, f"too old resource version: {version}")
        return [change for change in self._history[plural] if change.version > version]

    def compact(self):
        self._history.clear()
        self._compacted_at = self.version

    def snapshot(self):
        return self.version, {plural: dict(objects) for plural, objects in self.objects.items()}

    def restore(self, snapshot):
        """As from a backup of etcd. No observer hears of it."""
        self.version, objects = snapshot
        self.objects = defaultdict(dict, {plural: dict(each) for plural, each in objects.items()})
        self.compact()

    def _update(self, plural, old, wanted, subresource, code_for_other_uid=422):
        ours, theirs = old["metadata"], wanted["metadata"]
        if theirs["resourceVersion"] != ours["resourceVersion"]:
            raise RefusedError(409, "the object has been modified")
        if theirs["uid"] != ours["uid"]:
            raise RefusedError(code_for_other_uid, "metadata.uid: field is immutable")
        source = wanted if subresource == "status" else old
        new = {name: value for name, value in (old if subresource else wanted).items() if name != "status"}
        new |= {"status": source["status"]} if "status" in source else {}
        new = _with_metadata(
            new,
            **{name: ours.get(name) for name in _FIXED},
            finalizers=new["metadata"].get("finalizers") or None,
            generation=ours["generation"] + (new.get("spec") != old.get("spec")),
        )
        return self._store_or_remove(plural, old, new)

    def _store_or_remove(self, plural, old, new):
        metadata = new["metadata"]
        if is_deleting(new) and not (metadata.get("finalizers") or metadata["deletionGracePeriodSeconds"]):
            del self.objects[plural][key_of(old)]
            self.version += 1
            self._announce(plural, Change(self.version, old, None))
            return new
        return old if new == old else self._store(plural, old, new)

    def _store(self, plural, old, new):
        self.version += 1
        self.objects[plural][key_of(new)] = new = _with_metadata(new, resourceVersion=str(self.version))
        self._announce(plural, Change(self.version, old, new))
        return new

    def _announce(self, plural, change):
        self._history[plural].append(change)
        for observer in self.observers:
            observer(plural, change)
