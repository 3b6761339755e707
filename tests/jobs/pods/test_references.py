import pytest

from hub.errors import InvalidObjectError
from hub.jobs.pods.pod_sets import PodSetSpec
from hub.jobs.pods.references import ObjectRef, references_of


def named(**spec):
    namespace, kind, *rest = references_of("team", "Job", (PodSetSpec.of("main", 1, {"spec": spec}),))
    assert (namespace, kind) == (ObjectRef("Namespace", "team"), ObjectRef("Job", ""))
    return rest


def test_references_are_found_in_volumes_projections_and_the_environment_of_every_container():
    projected = {"sources": [{"configMap": {"name": "a"}}, {"secret": {"name": "b"}}, {"serviceAccountToken": {}}]}
    assert named(
        volumes=[{"projected": projected}, {"secret": {"secretName": "c"}}, {"emptyDir": {}}],
        initContainers=[{"envFrom": [{"configMapRef": {"name": "d"}}, {"secretRef": {"name": "e"}}]}],
        containers=[{"env": [{"value": "1"}, {"valueFrom": {"secretKeyRef": {"name": "f", "key": "k"}}}]}],
    ) == [*(ObjectRef("ConfigMap", name) for name in "ad"), *(ObjectRef("Secret", name) for name in "bcef")]


def test_what_a_pod_starts_without_is_optional_unless_another_reference_requires_it():
    assert named(
        serviceAccountName="default",
        imagePullSecrets=[{"name": "pull"}, {"name": "both"}],
        volumes=[{"configMap": {"name": "extra", "optional": True}}, {"secret": {"secretName": "both"}}],
    ) == [
        ObjectRef("ConfigMap", "extra", optional=True),
        ObjectRef("Secret", "both"),
        ObjectRef("Secret", "pull", optional=True),
    ]


def test_a_name_that_is_a_number_is_refused_with_the_cure():
    with pytest.raises(InvalidObjectError, match="the name of a Secret must be text; put it in quotes"):
        named(imagePullSecrets=[{"name": 2024}, {"name": "pull"}])
