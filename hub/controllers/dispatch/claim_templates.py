"""Whether a worker's ResourceClaimTemplate may stand in for the manager's.

The job is charged by the manager's template and runs by the worker's. So unlike all else that a job names, this one
is never taken on trust.
"""

from hub.api.resources import CLAIM_TEMPLATES, Key
from hub.api.text import one_line
from hub.controllers.workers.session import WorkerSession
from hub.errors import ClusterError, ForbiddenError
from hub.jobs.pods.claims import ClaimTemplate, excess, resource_of


def shows_no_devices(session: WorkerSession, template: ClaimTemplate) -> bool:
    capacity = session.nodes.inventory.capacity
    has_all = all(capacity[resource_of(device_class)] > 0 for device_class in template.most())
    return session.sees_room and not has_all


async def template_problem(
    session: WorkerSession, key: Key, charged: ClaimTemplate | None, *, may_add_nodes: bool
) -> str | None:
    """One that is missing there is judged as the copy would be. Whether it can be copied is another question."""
    subject = f"{CLAIM_TEMPLATES.kind} {key.name}"
    if lack := session.lacks_devices():
        return lack
    if charged is None:
        return f"{subject} is no longer on the manager"
    try:
        manifest = await session.cluster.get(CLAIM_TEMPLATES, key)
    except ForbiddenError:
        return f"the hub may not get {CLAIM_TEMPLATES.plural} there, to compare {key.name} with the manager's"
    except ClusterError as error:
        return f"its {subject} cannot be read: {one_line(str(error))}"
    there = ClaimTemplate.of(manifest) if manifest else charged
    if more := excess(there, charged):
        return f"its {subject} {more}"
    return await session.nodes.devices.shortfall(there, may_add_nodes=may_add_nodes) if session.sees_room else None
