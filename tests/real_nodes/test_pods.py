"""What a pod finds on a real node."""

from hub.api.resources import PODS, SERVICES
from tests.support import manifests
from tests.support.kube import is_true
from tests.support.waiting import eventually


def start(team, name, command, node="worker1-node1", image="busybox", **spec):
    template = manifests.pod_template(command, {}, nodeName=node, terminationGracePeriodSeconds=0, **spec)
    template["spec"]["containers"][0]["image"] = image
    team.make(PODS, name, on=team.workers[0], metadata={"labels": {"app": name}}, **template)


def output(real_fleet, team, name):
    eventually(lambda: team.workers[0].get(PODS, name, team.name)["status"]["phase"] in ("Succeeded", "Failed"))
    return real_fleet.kubectl("--context=worker1", "logs", f"--namespace={team.name}", name)


def test_a_job_with_made_up_gpus_is_really_executed(real_fleet, team):
    team.queue()
    team.submit("sum", "test $((6 * 7)) = 42 || exit 1", requests={"nvidia.com/gpu": 4})
    team.completes("sum")
    assert team.attempts("sum") == [("worker1", "succeeded")]


def test_a_pod_reaches_one_on_another_node_by_its_services_name(real_fleet, team):
    (worker,) = team.workers
    start(team, "web", "hostname > /tmp/index.html; httpd -f -h /tmp", "worker1-node2", hostname="one", subdomain="all")
    team.make(SERVICES, "web", on=worker, spec={"selector": {"app": "web"}, "ports": [{"port": 81, "targetPort": 80}]})
    team.make(SERVICES, "all", on=worker, spec={"selector": {"app": "web"}, "clusterIP": "None"})
    eventually(lambda: is_true(worker.get(PODS, "web", team.name), "Ready"))
    start(team, "client", "for to in web:81 one.all; do until wget -qO- $to 2>&-; do sleep 0.2; done; done")
    assert output(real_fleet, team, "client") == "one\none\n"
    assert (
        real_fleet.kubectl("--context=worker1", "exec", f"--namespace={team.name}", "web", "--", "hostname") == "one\n"
    )
