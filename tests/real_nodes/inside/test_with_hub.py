"""`hub exec`, `hub port-forward` and `hub cp`, from the manager's API server to a real kubelet."""

import asyncio
import hashlib
import json
import os
import re
import socket
import subprocess
import termios
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from hub.api import keys, resources
from hub.api.aggregated.reports import JOB_REPORTS
from hub.api.resources import PODS
from hub.cli.remote import connected
from hub.errors import ForbiddenError
from hub.install.worker_role import exec_rule
from tests.support.actors.site import HUB, SMALL, page_at
from tests.support.objects import manifests
from tests.support.waiting import eventually


def test_a_shell_has_a_terminal_that_follows_the_users_and_ends_with_its_status(site):
    with site.terminal([*HUB, "exec", "-it", "web", "--", "sh"]) as terminal:
        terminal.until("# ")
        terminal.type("echo on $(hostname), $(stty size)\n")
        terminal.until("on web, 37 91")
        terminal.resize(120, 50)
        terminal.type("until [ \"$(stty size)\" = '50 120' ]; do sleep 0.1; done; echo re$(echo sized); sleep 1000\n")
        terminal.until("resized")
        eventually(lambda: terminal.type("\x03echo status $?\n") or terminal.shows("status 130"))
        terminal.type("exit 7\n")
        assert terminal.process.wait(30) == 7
        assert termios.tcgetattr(terminal.descriptor)[3] & termios.ECHO
    row = site.accesses(via="hub", program="sh")[-1]
    assert [row[name] for name in ("username", "action", "cluster", "job_kind", "job_name", "pod", "container")] == [
        *("alice", "exec", "worker1", "Pod", "web", "web", "c")
    ]


def test_input_and_both_outputs_pass_unchanged(site):
    data, pipes = os.urandom(5 * 2**20), dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with site.process([*HUB, "exec", "-i", "web", "--", "sh", "-c", 'cat; echo "$0" >&2', "-c=a b"], **pipes) as cat:
        out, err = cat.communicate(data, 60)
    assert (cat.returncode, out == data, err) == (0, True, b"-c=a b\n")
    assert "executable file not found" in site.hub("exec", "web", "--", "absent", status=1)


def test_a_forwarded_port_serves_many_connections_and_outlives_one_that_is_refused(site):
    digest = site.hub("exec", "web", "--", "sh", "-c", "head -c 3000000 /dev/urandom | tee /srv/big | md5sum")[:32]
    with site.forwarding([*HUB, "port-forward", "web", ":http", ":9"], 2) as (process, web, closed):
        with ThreadPoolExecutor(6) as pool:
            assert {hashlib.md5(page).hexdigest() for page in pool.map(page_at, [web] * 6, ["big"] * 6)} == {digest}
        with socket.create_connection(("127.0.0.1", web), 30) as half_closed, half_closed.makefile("rb") as answer:
            half_closed.sendall(b"GET / HTTP/1.0\r\n\r\n")
            half_closed.shutdown(socket.SHUT_WR)
            assert answer.read().endswith(b"hello\n")
        assert [row["username"] for row in site.accesses(via="hub", action="portforward")] == ["alice"]
        with pytest.raises(requests.ConnectionError):
            page_at(closed)
        assert "connection refused" in process.stderr.readline()
        assert page_at(web) == b"hello\n"
        process.terminate()
        assert (process.wait(30), process.stderr.read()) == (143, "")


def test_files_and_directories_are_copied_both_ways(site, tmp_path):
    site.hub("cp", "web:/srv/index.html", tmp_path)
    assert (tmp_path / "index.html").read_text() == "hello\n"

    (tmp_path / "data" / "empty").mkdir(parents=True)
    (tmp_path / "data" / "-a b").write_bytes(content := os.urandom(2**20))
    (tmp_path / "data" / "-a b").chmod(0o750)
    (tmp_path / "data" / "link").symlink_to("/etc")
    site.hub("cp", tmp_path / "data", "pod/web:/tmp")
    assert "data/link, which is a link" in site.hub("cp", "web:/tmp/data", back := tmp_path / "back")
    assert sorted(path.name for path in back.iterdir()) == ["-a b", "empty"]
    assert ((back / "-a b").read_bytes() == content, (back / "-a b").stat().st_mode & 0o700) == (True, 0o700)
    assert "No such file" in site.hub("cp", "web:/absent", tmp_path, status=1)
    assert "No such file" in site.hub("cp", tmp_path / "index.html", "web:/absent/data", status=1)


def test_a_user_of_another_namespace_can_do_none_of_it(site, tmp_path):
    before = site.accesses()
    for command in (["exec", "web", "--", "true"], ["port-forward", "web", ":8080"], ["cp", "web:/srv", tmp_path]):
        assert 'User "bob" cannot enter' in site.hub(*command, user=site.outsider, status=1)
    assert (site.accesses(), list(tmp_path.iterdir())) == (before, [])


def test_a_pod_of_a_group_is_reached_by_its_own_name_and_rights_may_name_it(site):
    group = {"labels": {keys.POD_GROUP_NAME: "pair"}, "annotations": {keys.POD_GROUP_COUNT: "2"}}
    site.start(*(site.pod(name, "echo I am $(hostname); sleep 1000", **group) for name in ("pair-0", "pair-1")))
    assert site.hub("exec", "pair", "--", "hostname") == "note: chose pair-0/c\npair-0\n"
    assert site.hub("logs", "pair") == "[pair-0/c] I am pair-0\n[pair-1/c] I am pair-1\n"
    assert site.hub("logs", "pair-1") == "[pair-1/c] I am pair-1\n"
    assert "exec -it pod/pair --pod pair-1 -c c -- sh" in site.hub("explain", "pod/pair-1")

    named = {"apiGroups": [""], "resourceNames": ["pair-1"]}
    rules = [
        {"apiGroups": [""], "resources": ["pods/exec", "pods/portforward"], "verbs": ["get"]},
        named | {"resources": ["pods"], "verbs": ["get"]},
        named | {"resources": ["pods/exec"], "verbs": ["create"]},
    ]
    guest = site.user("carol", rules)
    assert site.hub("exec", "pair-1", "--", "hostname", user=guest) == "pair-1\n"
    assert "cannot enter" in site.hub("exec", "pair-1", "--pod=pair-0", "--", "true", user=guest, status=1)
    assert "create on pods/portforward" in site.hub("port-forward", "pair-1", ":80", user=guest, status=1)


def test_a_pod_that_only_has_the_jobs_labels_is_not_entered(site):
    team, (worker,) = site.team, site.team.workers
    team.run("train", requests=SMALL, pod={"terminationGracePeriodSeconds": 0})
    (own,) = worker.list(PODS, team.name, labelSelector="job-name=train")
    assert site.hub("exec", "train", "--", "hostname") == f"{own['metadata']['name']}\n"
    for job, original in (("train", own), ("web", worker.get(PODS, "web", team.name))):
        marks = {
            key: value for key, value in original["metadata"]["labels"].items() if key in (keys.ATTEMPT, keys.ORIGIN)
        }
        template = manifests.pod_template(schedulingGates=[{"name": "example.com/never"}], requests=SMALL)
        team.make(PODS, f"like-{job}", on=worker, metadata={"labels": marks}, **template)
        assert "cannot prove" in site.hub("exec", job, f"--pod=like-{job}", "--", "true", status=1)
        worker.delete(PODS, f"like-{job}", team.name)


def test_a_worker_that_does_not_grant_it_says_how_to(site):
    team, (worker,) = site.team, site.team.workers

    def grant(rules):
        worker.patch(resources.CLUSTER_ROLES, team.name, {"rules": rules})
        with worker.as_user(worker.hub_user) as as_the_hub:
            eventually(lambda: as_the_hub.may("create", "", "pods/exec") == bool(rules))

    try:
        grant([])
        assert "`hub cluster add worker1` again, with --allow-exec" in site.hub("exec", "web", "--", "true", status=1)
    finally:
        grant([exec_rule()])


def test_no_stream_opens_unless_its_use_is_stored(site):
    site.fleet.sql("ALTER TABLE hub.pod_accesses RENAME TO elsewhere")
    try:
        assert "no answer from its database" in site.hub("exec", "web", "--", "touch", "/unrecorded", status=1)
    finally:
        site.fleet.sql("ALTER TABLE hub.elsewhere RENAME TO pod_accesses")
    site.hub("exec", "web", "--", "test", "-e", "/unrecorded", status=1)
    assert site.accesses()[-1]["program"] == "test"


def test_a_pod_that_has_ended_is_not_entered_and_its_reports_remain(site):
    site.fleet.manager.create(PODS, site.pod("once", "echo no dataset; exit 3"))
    site.team.reaches("once", "failed")
    eventually(lambda: not site.team.workers[0].get(PODS, "once", site.team.name))
    assert "the job is not running, but failed" in site.hub("exec", "once", "--", "true", status=1)
    assert site.hub("logs", "once") == "no dataset\n"
    assert re.search(r"once +c +worker1-node\d +Error +3", site.hub("explain", "pod/once"))
    assert re.search(r"worker1 .* failed +3", site.hub("history", "once"))


def test_pods_that_are_started_on_the_manager_are_found_there(site):
    """This manager has no node that could run them."""
    site.team.queue(name="here", check=None)
    group = {"queue": "here", "labels": {keys.POD_GROUP_NAME: "two"}, "annotations": {keys.POD_GROUP_COUNT: "2"}}
    for pod in (site.pod("two-0", **group), site.pod("two-1", **group), site.pod("one", queue="here")):
        site.fleet.manager.create(PODS, pod)

    def pods_of(job):
        return [each["pod"] for each in json.loads(site.hub("explain", job, "-o=json"))["containers"]]

    eventually(lambda: (pods_of("two"), pods_of("one")) == (["two-0", "two-1"], ["one"]))
    assert "container c of pod two-1 is not running" in site.hub("exec", "two-1", "--", "true", status=1)


def test_a_web_page_cannot_open_a_stream_with_the_users_credentials(site):
    async def knock():
        handshake = [("Connection", "Upgrade"), ("Upgrade", "websocket"), ("Origin", "https://example.com")]
        path = JOB_REPORTS.path(site.team.name, "web", "exec")
        async with (
            connected(str(site.insider), None) as manager,
            manager.upgraded("GET", path, [("command", "true")], handshake),
        ):
            pass

    with pytest.raises(ForbiddenError, match="for a web page"):
        asyncio.run(knock())
