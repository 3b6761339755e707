import pytest

from hub.errors import InvalidObjectError
from hub.jobs.pods.topology import PREFIX, TopologyRequest, check_groups, request_of


def template(given):
    return {"metadata": {"annotations": {PREFIX + key: value for key, value in given.items()}}}


@pytest.mark.parametrize(
    ("given", "expected", "required"),
    [
        ({}, {}, False),
        ({"required-topology": "rack", "group-name": "g"}, {"required": "rack", "podSetGroupName": "g"}, True),
        ({"preferred-topology": "rack"}, {"preferred": "rack"}, False),
        ({"unconstrained-topology": "True"}, {"unconstrained": True}, False),
        (
            {"slice-required-topology": "host", "slice-size": "4"},
            {"podSetSliceRequiredTopology": "host", "podSetSliceSize": 4},
            True,
        ),
        (
            {"slice-required-topology-constraints": '[{"topology": "rack", "size": 8}]'},
            {"podsetSliceRequiredTopologyConstraints": [{"topology": "rack", "size": 8}]},
            True,
        ),
    ],
)
def test_annotations_become_a_request(given, expected, required):
    request = TopologyRequest.of(request_of(template(given)))
    assert (request_of(template(given)), bool(request and request.is_binding)) == (expected, required)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"required-topology": "a", "preferred-topology": "b"}, "set only one of"),
        ({"unconstrained-topology": "maybe"}, "must be true or false"),
        ({"slice-size": "4"}, "go together"),
        ({"slice-required-topology-constraints": "rack"}, "must be a JSON list"),
        ({"slice-required-topology-constraints": '[{"topology": "rack", "size": 0}]'}, "0.size"),
        (
            {"slice-required-topology-constraints": '[{"topology": "a", "size": 6}, {"topology": "b", "size": 4}]'},
            "must divide",
        ),
    ],
)
def test_bad_annotations_are_explained(given, message):
    with pytest.raises(InvalidObjectError, match=message):
        TopologyRequest.of(request_of(template(given)))


def test_the_pod_sets_of_a_group_must_name_one_level():
    in_rack, elsewhere = TopologyRequest("rack", True, "g"), TopologyRequest("block", True, "other")
    check_groups([in_rack, None, elsewhere, in_rack])
    with pytest.raises(InvalidObjectError, match="group g must require or prefer the same level"):
        check_groups([in_rack, TopologyRequest("rack", False, "g")])
