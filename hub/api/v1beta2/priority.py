"""WorkloadPriorityClass."""

from typing import Annotated

from pydantic import Field

from hub.api.model import Int32, Model


class WorkloadPriorityClass(Model):
    """A priority in the queue that leaves the pods' own priority alone.

    A job names it in the label kueue.x-k8s.io/priority-class.
    """

    value: Int32
    """Workloads with a higher value go first."""
    description: Annotated[str, Field(max_length=2048)] | None = None
    """When to use this class."""
