"""AdmissionCheck."""

from hub.api.model import Int64, Model
from hub.api.v1beta2 import checks


class AdmissionCheckSpec(checks.AdmissionCheckSpec):
    """Who decides the check, and with what settings."""

    retry_delay_minutes: Int64 | None = None
    """Has no effect, and is not stored."""


class AdmissionCheck(Model):
    """A step that a workload must pass, after it has quota, before it runs."""

    spec: AdmissionCheckSpec | None = None
    status: checks.AdmissionCheckStatus | None = None
