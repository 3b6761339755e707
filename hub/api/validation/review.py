"""Defaults, problems and warnings for a write to any served kind, in any version."""

from collections.abc import Callable

from hub.api.crds.conversion import STORED, convert
from hub.api.extensions.annotations import BY_KIND
from hub.api.model import Json
from hub.api.validation import fields, offer, quota, reservation, unused, workload
from hub.api.validation.fields import Problem, Problems

_RULES: dict[str, Callable[[Json], Problems]] = {
    "Workload": workload.workload,
    "ClusterQueue": quota.cluster_queue,
    "Cohort": quota.cohort,
    "LocalQueue": quota.local_queue,
    "ResourceFlavor": quota.resource_flavor,
    "ResourceOffer": offer.resource_offer,
    "Reservation": reservation.reservation,
}


def default_beta_workload(manifest: Json) -> None:
    """Old Go clients send an empty name for none, which a schema's default does not replace."""
    spec = manifest.get("spec")
    pod_sets = spec.get("podSets") if isinstance(spec, dict) else None
    match pod_sets:
        case [{"name": ""} as only]:
            only["name"] = "main"


def problems(new: Json, old: Json | None) -> list[Problem]:
    """What the object already had is let pass, or a faulty object could never be mended bit by bit, or stopped."""
    kind, stored_new, stored_old = new["kind"], convert(new, STORED), old and convert(old, STORED)
    tolerated = set(fields.settings(old, BY_KIND.get(kind, ()))) if old else set()
    found = [problem for problem in fields.settings(new, BY_KIND.get(kind, ())) if problem not in tolerated]
    if rules := _RULES.get(kind):
        known = set(rules(stored_old)) if stored_old else set()
        found += [problem for problem in rules(stored_new) if problem not in known]
    if kind == "Workload" and stored_old:
        found += workload.workload_update(stored_new, stored_old)
    if _is_beta_workload(new):
        found += workload.beta_workload(new, old)
    return found


def warnings(new: Json, old: Json | None) -> list[str]:
    known = set(unused.warnings(convert(old, STORED))) if old else set()
    found = [warning for warning in unused.warnings(convert(new, STORED)) if warning not in known]
    if _is_beta_workload(new) and new["spec"].get("priorityClassName") and not new["spec"].get("priorityClassSource"):
        found.append(unused.warning("spec.priorityClassName", "it is stored only with a priorityClassSource"))
    if new["kind"] == "ClusterQueue" and {"admissionChecks", "admissionChecksStrategy"} <= new.get("spec", {}).keys():
        found.append(unused.warning("spec.admissionChecksStrategy", "spec.admissionChecks replaces it"))
    return found


def _is_beta_workload(manifest: Json) -> bool:
    return manifest["kind"] == "Workload" and not manifest["apiVersion"].endswith(STORED)
