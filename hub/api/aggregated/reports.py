"""The aggregated API that commands and the web page read."""

from hub.api import keys
from hub.api.resources import Resource

GROUP = f"reports.{keys.HUB}"
VERSION = "v1"

REPORTS = Resource(GROUP, VERSION, "Report", "reports", namespaced=True)
"""Named status, workloads, usage, waste, backlog and so on. Without a namespace they cover all."""
JOB_REPORTS = Resource(GROUP, VERSION, "JobReport", "jobreports", namespaced=True)
"""Named as the job, with the subresources explanation, history, containers, log, target, exec and portforward."""
