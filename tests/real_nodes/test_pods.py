"""What a pod finds on a real node."""

import tarfile

import pytest

from hub.api.resources import PODS, SERVICES
from hub.errors import SandboxError
from hub.sandbox import control
from hub.sandbox.real_nodes import images
from tests.support.actors.kube import is_true
from tests.support.objects import manifests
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


def test_another_image_runs_once_it_is_loaded(real_fleet, team, tools, tmp_path):
    (tmp_path / "note").write_text("from the image\n")
    with tarfile.open(tmp_path / "layer.tar", "w") as layer:
        layer.add(tmp_path / "note", "note")
    images.write(tools, tmp_path / "image.tar", {"registry.invalid/notes:1": ["sh"]}, [tmp_path / "layer.tar"])
    loaded = real_fleet.run("sandbox", "load-image", tmp_path / "image.tar", "--dir", real_fleet.sandbox.directory)
    assert loaded == "Loaded registry.invalid/notes:1.\n"
    start(team, "reader", "cat /note", "worker1-node2", "registry.invalid/notes:1")
    assert output(real_fleet, team, "reader") == "from the image\n"


@pytest.mark.parametrize(
    ("name", "clusters", "said"),
    [
        ("absent.tar", [], "cannot read .*absent.tar: No such file"),
        ("text.tar", [], "text.tar is not an uncompressed image archive"),
        ("text.tar", ["manager"], "no real nodes in 'manager'; it has some in worker1"),
    ],
)
def test_an_image_that_cannot_be_loaded_is_refused_with_the_cause(real_fleet, tmp_path, name, clusters, said):
    (tmp_path / "text.tar").write_text("no archive")
    with pytest.raises(SandboxError, match=said):
        control.load_image(real_fleet.sandbox, tmp_path / name, clusters)
