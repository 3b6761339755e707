import pytest

from hub.config import Config
from hub.errors import InvalidObjectError
from hub.jobs.pods.claims import ClaimTemplate, ClaimTemplates, excess
from hub.jobs.pods.pod_sets import PodSetSpec, measure
from hub.jobs.pods.references import ObjectRef, references_of
from hub.jobs.pods.request_rules import RequestRules
from tests.support.objects import manifests
from tests.support.objects.devices import CLASS_PREFIX, QUOTA, claiming, exactly, selectors, template

MAPPINGS = [
    {"name": QUOTA, "deviceClassNames": ["gpu", "h100"]},
    {"name": "gpu-memory", "deviceClassNames": ["mig"], "sources": [{"counter": {"name": "memory"}}]},
]


def first_available(*options):
    listed = [{"name": f"o{n}", "deviceClassName": name, "count": count} for n, (name, count) in enumerate(options)]
    return {"name": "gpus", "firstAvailable": listed}


def read(*requests):
    return ClaimTemplate.of(template(*requests))


def measured(pod, *requests, limits=(), unreadable=None, **settings):
    charging = Config.model_validate({"resources": {"deviceClassMappings": MAPPINGS} | settings}).resources
    rules = RequestRules(charging=charging, claim_templates=ClaimTemplates({"t": read(*requests)}, unreadable))
    pod_set = measure(PodSetSpec.of("main", 3, manifests.pod_template(requests=dict(limits), **pod)), rules)
    return [{name: amount // 1000 for name, amount in each} for each in (pod_set.requests, pod_set.charges)]


@pytest.mark.parametrize(
    ("requests", "count"),
    [
        ([exactly(2)], 2),
        ([{"name": "gpus", "exactly": {"deviceClassName": "gpu"}}], 1),
        ([exactly(2), exactly(3, name="more")], 5),
        ([exactly(2, selectors=selectors("device.driver == 'x'"), adminAccess=False)], 2),
        ([exactly(1, capacity={"requests": {"memory": "1Gi"}})], 1),
        ([first_available(("gpu", 1), ("gpu", 4), ("gpu", 2))], 4),
        ([exactly(2**63 - 1)], 2**63 - 1),
    ],
)
def test_a_claim_counts_for_the_most_devices_that_it_can_get(requests, count):
    assert measured(claiming("t"), *requests) == [{f"{CLASS_PREFIX}gpu": count}, {QUOTA: count}]


def test_classes_take_room_apart_and_share_a_quota_with_each_other_and_an_extended_resource():
    assert measured(claiming("t", "t"), exactly(1), exactly(2, "h100", "fast"), limits={QUOTA: 1}) == [
        {f"{CLASS_PREFIX}gpu": 2, f"{CLASS_PREFIX}h100": 4, QUOTA: 1},
        {QUOTA: 7},
    ]


def test_an_excluded_prefix_does_not_free_devices_of_their_charge():
    _, charges = measured(claiming("t"), exactly(2), excludeResourcePrefixes=["deviceclass", "example.com"])
    assert charges == {QUOTA: 2}


@pytest.mark.parametrize(
    ("pod", "requests", "options", "cause"),
    [
        ({"resourceClaims": [{"name": "c", "resourceClaimName": "t"}]}, [], {}, "use resourceClaimTemplateName"),
        (claiming("other"), [], {}, "ResourceClaimTemplate other doesn't exist"),
        (claiming("other"), [], {"unreadable": "403"}, "other cannot be read on the manager: 403"),
        (claiming("t"), [exactly()], {"deviceClassMappings": []}, "until an admin sets resources.deviceClassMappings"),
        (claiming("t"), [exactly(allocationMode="All")], {}, "request gpus has allocationMode All"),
        (claiming("t"), [exactly(adminAccess=True)], {}, "request gpus has adminAccess"),
        (claiming("t"), [first_available(("gpu", 1), ("h100", 1))], {}, "firstAvailable with several DeviceClasses"),
        (claiming("t"), [{"name": "new"}], {}, "request new has neither exactly nor firstAvailable"),
        (claiming("t"), [exactly(), exactly(1, "nic", "nic")], {}, "DeviceClass nic, which is not in resources"),
        (claiming("t"), [exactly(1, "mig")], {}, "DeviceClass mig, which has sources"),
        (claiming("t"), [], {}, "it asks for no device"),
        (claiming(7), [], {}, "not a valid pod template"),
        ({"resourceClaims": "t"}, [], {}, "not a valid pod template"),
    ],
)
def test_a_claim_that_cannot_be_counted_is_refused_with_its_cause(pod, requests, options, cause):
    with pytest.raises(InvalidObjectError, match=cause):
        measured(pod, *requests, **options)


def test_a_worker_must_have_the_template():
    pod_set = PodSetSpec.of("main", 1, manifests.pod_template(**claiming("t", "t")))
    assert references_of("team", "Job", (pod_set,))[2:] == (ObjectRef("ResourceClaimTemplate", "t"),)


@pytest.mark.parametrize(
    ("there", "more"),
    [
        ([exactly(2, selectors=selectors("true"))], None),
        ([exactly(1)], None),
        ([exactly(2), exactly(1, name="more")], "asks for 3 of DeviceClass gpu, and the manager's for 2"),
        ([exactly(1, "h100")], "asks for 1 of DeviceClass h100, and the manager's for 0"),
        ([exactly(adminAccess=True)], "cannot be charged to quota: request gpus has adminAccess"),
    ],
)
def test_P5_a_workers_template_may_not_ask_for_more_than_the_managers(there, more):
    found = excess(read(*there), read(exactly(2)))
    assert (found and found.partition(", which")[0]) == more
