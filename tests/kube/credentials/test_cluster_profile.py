from functools import reduce

import pytest
from structlog.testing import capture_logs

from hub.errors import ClusterError, ProfileEntryError, ProfileError
from hub.kube.credentials.cluster_profile import ProfileAccess, entries_of
from tests.support.servers.login import LoginScript, printing

SERVER = "https://127.0.0.1:1"


def offer(name, **cluster):
    return {"name": name, "cluster": {"server": SERVER} | cluster}


def access(providers, **status):
    return ProfileAccess("east", entries_of({"status": status}), providers)


@pytest.fixture
def script(tmp_path):
    return LoginScript(tmp_path)


async def test_the_first_configured_provider_wins_and_access_providers_beat_the_older_field(tmp_path):
    cluster = access(
        [LoginScript(tmp_path, name).provider() for name in ("absent", "first", "second")],
        accessProviders=[offer("second"), offer("first", server=f"{SERVER}/new")],
        credentialProviders=[offer("first", server=f"{SERVER}/old")],
    ).connect()
    assert cluster.server == f"{SERVER}/new"
    await cluster.close()


def test_only_the_chosen_entry_and_its_program_make_the_fingerprint(script):
    same = access([script.provider()], accessProviders=[offer("cloud")]).fingerprint
    assert access([script.provider()], credentialProviders=[offer("other"), offer("cloud")]).fingerprint == same
    assert access([script.provider()], accessProviders=[offer("cloud", server="https://b")]).fingerprint != same
    assert access([script.provider(command="other")], accessProviders=[offer("cloud")]).fingerprint != same


@pytest.mark.parametrize(
    ("offered", "named"),
    [
        ([offer("sh")], "offers the providers 'sh', but .*accessProviders has 'cloud'"),
        (None, "has no status.accessProviders"),
        ([7, {"name": ["cloud"]}], "has no status.accessProviders"),
    ],
)
def test_a_profile_without_a_configured_provider_is_explained(script, offered, named):
    with pytest.raises(ProfileError, match=named):
        access([script.provider()], accessProviders=offered)


UNUSABLE = {
    "not https": {"server": "http://127.0.0.1:1"},
    "not a URL": {"server": None},
    "insecure-skip-tls-verify": {"insecure-skip-tls-verify": True},
    "would read a file": {"certificate-authority": "ca.crt"},
    "unusable certificate": {"certificate-authority-data": "bm8="},
    "proxy-url": {"proxy-url": "file:///proxy"},
    "nested too deeply": {"extensions": reduce(lambda inner, _: [inner], range(1000), [])},
}


@pytest.mark.parametrize(("named", "cluster"), UNUSABLE.items(), ids=UNUSABLE)
def test_F_20_an_unsafe_or_unusable_cluster_entry_is_refused(script, named, cluster):
    with pytest.raises(ProfileEntryError, match=f'ClusterProfile "east": .*{named}'):
        access([script.provider()], accessProviders=[offer("cloud", **cluster)]).connect()


async def test_F_20_a_profile_gives_the_program_data_but_no_command_argument_or_variable(script, tmp_path):
    script.does(f'echo "$# $ADDED" > {tmp_path}/seen; {printing()}')
    extensions = {
        "clusterprofiles.multicluster.x-k8s.io/exec/additional-args": ["--added"],
        "clusterprofiles.multicluster.x-k8s.io/exec/additional-envs": {"ADDED": "yes"},
        "client.authentication.k8s.io/exec": {"clusterName": "east"},
    }
    listed = [{"name": name, "extension": value} for name, value in extensions.items()]
    entry = offer("cloud", extensions=listed, exec={"command": "false"}) | {"execConfig": {"command": "false"}}
    with capture_logs() as logs:
        cluster = access([script.provider(provideClusterInfo=True)], accessProviders=[entry]).connect()
    with pytest.raises(ClusterError, match="must return a token"):
        await cluster.call("GET", "/version")
    await cluster.close()
    assert (tmp_path / "seen").read_text() == "0 \n"
    assert script.runs()[0]["spec"]["cluster"] == {"server": SERVER, "config": {"clusterName": "east"}}
    assert sorted(entry["ignored"] for entry in logs) == list(extensions)[:2]
