"""The streams into a pod: the subresources of a pod that take an upgraded connection."""

from enum import StrEnum

from hub.api.resources import Resource


class Action(StrEnum):
    """The API server lets a subresource with one of these names outlast its limit of 60 seconds."""

    EXEC = "exec"
    ATTACH = "attach"
    PORT_FORWARD = "portforward"

    @property
    def resource(self) -> Resource:
        return Resource("", "v1", "Pod", f"pods/{self}", namespaced=True)
