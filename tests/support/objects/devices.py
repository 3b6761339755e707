"""Manifests of dynamic resource allocation."""

DRIVER = "gpu.example.com"
QUOTA = "example.com/gpu"
CLASS_PREFIX = "deviceclass.resource.kubernetes.io/"


def mappings(*classes, name=QUOTA):
    return {"resources": {"deviceClassMappings": [{"name": name, "deviceClassNames": list(classes)}]}}


def selectors(*expressions):
    return [{"cel": {"expression": expression}} for expression in expressions]


def exactly(count=1, device_class="gpu", name="gpus", **fields):
    return {"name": name, "exactly": {"deviceClassName": device_class, "count": count, **fields}}


def claim_spec(*requests):
    return {"devices": {"requests": list(requests)}}


def template(*requests):
    return {"spec": {"spec": claim_spec(*requests)}}


def claiming(*templates):
    """Fields of a pod's spec."""
    claims = [{"name": f"claim-{number}", "resourceClaimTemplateName": name} for number, name in enumerate(templates)]
    return {"resourceClaims": claims}


def slice_spec(node, *models, generation=1, first=0, driver=DRIVER, pool=None):
    """One device for each model."""
    devices = [
        {"name": f"gpu-{number}", "attributes": {"model": {"string": model}}}
        for number, model in enumerate(models, first)
    ]
    pool = {"name": pool or node, "generation": generation, "resourceSliceCount": 1}
    return {"driver": driver, "pool": pool, "devices": devices, **({"nodeName": node} if node else {"allNodes": True})}


def of_model(model):
    return f"device.attributes['{DRIVER}'].model == '{model}'"
