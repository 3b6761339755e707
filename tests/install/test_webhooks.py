from hub.api.resources import MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS
from hub.config import Config
from hub.install.endpoint import Endpoint
from hub.install.webhooks import calls_to_the_hub
from hub.jobs.registry import JobKinds


def webhooks_for_pods(config):
    calls = calls_to_the_hub(Endpoint("queues"), None, JobKinds(Config.model_validate(config)))
    hooks = (
        hook for kind, each in calls if kind in (MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS) for hook in each["webhooks"]
    )
    return [hook for hook in hooks if any("pods" in rule["resources"] for rule in hook["rules"])]


def test_by_default_pods_meet_only_the_webhook_that_warns_of_a_label_without_effect():
    (hook,) = webhooks_for_pods({})
    assert (hook["name"], hook["failurePolicy"]) == ("unqueued-kinds.federation.hub", "Ignore")


def test_no_webhook_that_queues_pods_is_called_in_the_hubs_namespace_whatever_that_is():
    hooks = webhooks_for_pods({"integrations": {"frameworks": ["pod"]}})
    spared = [hook["namespaceSelector"]["matchExpressions"][0]["values"] for hook in hooks]
    assert spared == [["kube-system", "queues"]] * 3
