"""Labels, annotations and other well-known strings. Users and other controllers rely on each."""

KUEUE = "kueue.x-k8s.io"
HUB = "federation.hub"

QUEUE_NAME = f"{KUEUE}/queue-name"
PRIORITY_CLASS = f"{KUEUE}/priority-class"
JOB_UID = f"{KUEUE}/job-uid"
ORIGIN = f"{KUEUE}/multikueue-origin"
PREBUILT_WORKLOAD = f"{KUEUE}/prebuilt-workload-name"
MAX_EXECUTION_TIME = f"{KUEUE}/max-exec-time-seconds"
MIN_PARALLELISM = f"{KUEUE}/job-min-parallelism"
PROVISIONING_PREFIX = f"provreq.{KUEUE}/"
IN_USE = f"{KUEUE}/resource-in-use"

MULTIKUEUE = f"{KUEUE}/multikueue"
"""The `controllerName` of a MultiKueue check, and the `managedBy` of a job that runs on workers."""

SUBMITTER = f"{HUB}/submitter"
ATTEMPT = f"{HUB}/attempt"
"""A label on a remote job and its pods; an annotation on the manager's job while the hub lets it run."""
RELEASED = f"{HUB}/released"
"""Set on a remote job as it is unsuspended, which tells "not started yet" from "suspended since"."""
WORKER_KIND = f"{HUB}/worker-kind"

FIELD_MANAGER = "federation-hub"
