"""What real nodes do to the machine that they run on: nothing that lasts, and nothing outside their namespaces."""

import json
import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from hub.sandbox import control
from hub.sandbox.real_nodes.namespaces import new_namespaces
from tests.support.fleets.hub_process import run_hub
from tests.support.objects import manifests
from tests.support.waiting import eventually

NODE_PROGRAMS = {"containerd", "kubelet", "kube-proxy", "coredns"}
# What a kubelet, kube-proxy and the CNI plugins set on a node of their own.
SYSCTLS = (
    "vm/overcommit_memory",
    "vm/panic_on_oom",
    "kernel/panic",
    "kernel/panic_on_oops",
    "kernel/keys/root_maxkeys",
    "net/ipv4/ip_forward",
    "net/ipv4/conf/all/route_localnet",
)


def family_of(directory):
    supervisor = psutil.Process(int((directory / "pid").read_text()))
    return [supervisor, *supervisor.children(recursive=True)]


def namespaces_of(process):
    return {str(Path(f"/proc/{process}/ns/{kind}").readlink()) for kind in ("user", "net", "mnt", "pid", "uts", "ipc")}


def state_of_the_host(tools):
    list_rules = [tools.find("nft"), "--stateless", "list", "ruleset"]
    rules = subprocess.run(list_rules, env=tools.environment, capture_output=True)
    return {
        "interfaces": psutil.net_if_addrs(),
        "routes": Path("/proc/net/route").read_text(),
        "firewall": rules.stdout,  # Only root may read it.
        "sysctls": {name: Path("/proc/sys", name).read_text() for name in SYSCTLS},
        "cgroups": sorted(folder for folder, _, _ in os.walk("/sys/fs/cgroup") if "kube" in folder or "k8s" in folder),
        "mounts": Path("/proc/self/mounts").read_text(),
        "folders": [Path(name).exists() for name in ("/var/lib/kubelet", "/var/lib/cni", "/var/log/containers")],
    }


def node_programs(fleet):
    def processes():
        try:
            return [(each.name(), each.pid) for each in family_of(fleet.sandbox.directory)]
        except psutil.NoSuchProcess:
            return None

    return [(name, process) for name, process in eventually(processes) if name in NODE_PROGRAMS]


def test_kubelets_do_not_race_for_one_socket(real_fleet):
    kubelets = [process for name, process in node_programs(real_fleet) if name == "kubelet"]
    sockets = [Path(f"/proc/{each}/root/var/lib/kubelet/device-plugins/kubelet.sock").stat() for each in kubelets]
    assert len({(each.st_dev, each.st_ino) for each in sockets}) == 2


def test_the_nodes_have_namespaces_of_their_own_and_no_cgroup(real_fleet):
    found = node_programs(real_fleet)
    assert {name for name, _ in found} == NODE_PROGRAMS
    for _, process in found:
        assert not namespaces_of(process) & namespaces_of("self")
        assert Path(f"/proc/{process}/cgroup").read_text() == Path("/proc/self/cgroup").read_text()
        assert psutil.Process(process).uids().effective != 0
        routes = [line.split() for line in Path(f"/proc/{process}/net/route").read_text().splitlines()[1:]]
        assert routes and all(int(destination, 16) for _, destination, *_ in routes), "there is a default route"


def test_their_root_cannot_write_to_the_hosts_sysctls_or_cgroups(tools):
    cgroups = [each.mountpoint for each in psutil.disk_partitions(all=True) if each.fstype.startswith("cgroup")]
    shared = [*(f"/proc/sys/{name}" for name in SYSCTLS if not name.startswith("net/")), *cgroups]
    writable = 'for path; do if [ -w "$path" ]; then echo "$path"; fi; done'
    with new_namespaces(tools) as inside:
        command = inside.command("sh", "-c", writable, "-", "/var/lib", *shared)
        assert subprocess.check_output(command, env=tools.environment, text=True) == "/var/lib\n"


def test_nothing_outlives_the_namespaces(tools):
    before = state_of_the_host(tools)
    script = "nft add table ip left; touch /var/lib/left; echo 1 > /proc/sys/net/ipv4/ip_forward; sleep inf >&- 2>&- &"
    with new_namespaces(tools) as inside:
        command = inside.command("sh", "-ec", script)
        subprocess.run(command, env=tools.environment, check=True)
        holder = next(int(word.removeprefix("--target=")) for word in command[1:] if word.startswith("--target="))
        (orphan,) = psutil.Process(holder).children()
        assert state_of_the_host(tools) == before
    assert (control.is_alive(orphan), Path("/var/lib/left").exists()) == (False, False)


@pytest.mark.long
def test_a_users_shell_runs_a_job_and_down_leaves_nothing(tools, tmp_path):
    before, directory = state_of_the_host(tools), tmp_path / "sand box"
    job = manifests.job("sum", "default", "echo $((6 * 7)); sleep inf", queue="sandbox")
    try:
        up = run_hub("sandbox", "up", "--real-nodes", "--workers=1", "--dir", directory)
        assert (up.returncode, "nodes are real" in up.stdout) == (0, True), up.stderr
        printed = [line for line in up.stdout.splitlines() if line.startswith("  ")]

        def shell(*lines, text=None):
            script = "\n".join([f"PATH={Path(sys.executable).parent}:$PATH", *printed[:3], *lines])
            return subprocess.run(["bash", "-ec", script], input=text, capture_output=True, text=True).stdout

        assert "worker1 | t" in shell(*printed)
        assert "created" in shell("kubectl apply -f-", text=json.dumps(job))
        eventually(lambda: "42" in shell("hub logs sum").split(), 90)
        assert state_of_the_host(tools) == before

        family, runtime = family_of(directory), control.find(directory).runtime
        owners = {each.pid for each in family}
        listening = [each for each in psutil.net_connections("tcp") if each.status == "LISTEN" and each.pid in owners]
        assert {each.laddr.ip for each in listening} == {"127.0.0.1"}
        assert "sleep" in {each.name() for each in family if control.is_alive(each)}
        assert run_hub("sandbox", "down", "--dir", directory).returncode == 0
        assert not any(map(control.is_alive, family))
        assert (directory.exists(), runtime.exists()) == (False, False)
        assert state_of_the_host(tools) == before
    finally:
        control.down(directory)
