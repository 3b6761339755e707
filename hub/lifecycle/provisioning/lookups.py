"""The three indexes by which a change to one object finds the others that provisioning must look at."""

from collections.abc import Iterable

from hub.api import keys
from hub.api.declared import Declared
from hub.api.resources import PROVISIONING_REQUEST_CONFIGS, Key
from hub.api.v1beta2.checks import AdmissionCheckSpec
from hub.lifecycle.objects.workload_object import WorkloadObject
from hub.lifecycle.provisioning.requests import Request


def by_owner(request: Request) -> Iterable[Key]:
    return (Key(request.meta.namespace, name) for name in request.owners)


def by_check(workload: WorkloadObject) -> Iterable[str]:
    return workload.checks


def by_config(check: Declared[AdmissionCheckSpec]) -> Iterable[str]:
    spec = check.spec
    ours = spec and spec.controller_name == keys.PROVISIONING and spec.parameters_of(PROVISIONING_REQUEST_CONFIGS)
    return [ours] if ours else []
