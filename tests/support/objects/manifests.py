from hub.api import keys


def pod_template(command="exit 0", requests=None, **spec):
    container = {"name": "c", "image": "busybox", "command": ["sh", "-c", command]}
    container["resources"] = {"limits": {"cpu": "1"} if requests is None else requests}
    return {"spec": {"restartPolicy": "Never", "containers": [container], **spec}}


def job(name, namespace="ns", command="exit 0", *, queue="queue", requests=None, labels=(), pod=(), **spec):
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {
            "name": name,
            "namespace": namespace,
            "labels": ({keys.QUEUE_NAME: queue} if queue else {}) | dict(labels),
        },
        "spec": {"backoffLimit": 0, "template": pod_template(command, requests, **dict(pod)), **spec},
    }


def workload(name, namespace="ns", *, requests=None, metadata=(), **spec):
    return {
        "metadata": {"name": name, "namespace": namespace, **dict(metadata)},
        "spec": {"podSets": [{"name": "main", "count": 1, "template": pod_template(requests=requests)}], **spec},
    }


def resource_group(flavors):
    """From {flavor: {resource: nominal quota, or a whole entry}}."""
    return {
        "coveredResources": list(next(iter(flavors.values()))),
        "flavors": [
            {
                "name": flavor,
                "resources": [
                    {"name": name, **(quota if isinstance(quota, dict) else {"nominalQuota": quota})}
                    for name, quota in quotas.items()
                ],
            }
            for flavor, quotas in flavors.items()
        ],
    }


def controlled_by(owner):
    fields = {"name": owner["metadata"]["name"], "uid": owner["metadata"]["uid"], "controller": True}
    return {"apiVersion": owner["apiVersion"], "kind": owner["kind"], **fields}


def as_stored(manifest, **metadata):
    """With the metadata that an API server adds, for the pure code that reads stored objects."""
    added = {"uid": f"uid-{manifest['metadata']['name']}", "resourceVersion": "1"}
    added["creationTimestamp"] = "2026-01-01T00:00:00Z"
    return manifest | {"metadata": added | manifest["metadata"] | metadata}
