"""Against a real API server, which checks a client certificate's expiry at every request."""

import asyncio
import base64
from contextlib import aclosing
from datetime import UTC, datetime, timedelta

import pytest

from hub.api.resources import NODES
from hub.errors import ClusterError, CredentialError
from hub.install.certificates import Identity, issue
from hub.kube.credentials import renewal
from hub.kube.credentials.cluster_profile import ProfileAccess, entries_of
from hub.sandbox.credentials import HUB_USER
from tests.support.servers.login import LoginScript, after, printing, printing_identity
from tests.support.waiting import eventually


@pytest.fixture
def script(tmp_path):
    return LoginScript(tmp_path)


@pytest.fixture
def access(sandbox, script, monkeypatch):
    monkeypatch.setattr(renewal, "PAUSE_SECONDS", 0.1)
    trust = base64.b64encode(sandbox.authority.read_bytes()).decode()
    entry = {"name": "cloud", "cluster": {"server": sandbox.server("worker1"), "certificate-authority-data": trust}}
    return ProfileAccess("east", entries_of({"status": {"accessProviders": [entry]}}), [script.provider()])


@pytest.fixture
async def cluster(access):
    connected = access.connect()
    yield connected
    await connected.close()


@pytest.fixture
def token(sandbox):
    return sandbox.secrets["worker"]


@pytest.fixture
def certificate(sandbox):
    authority = Identity(sandbox.authority.read_bytes(), sandbox.authority.with_suffix(".key").read_bytes())
    return lambda seconds: issue(authority, HUB_USER, timedelta(seconds=seconds))


async def until(probe):
    await asyncio.to_thread(eventually, probe)


async def nodes(cluster):
    return await cluster.call("GET", NODES.path())


async def test_a_certificate_is_replaced_before_it_expires_and_watches_go_on(cluster, script, certificate, workers):
    first = certificate(3)
    script.does(printing_identity(first))
    listed = await nodes(cluster)
    script.does(printing_identity(certificate(3600)))
    async with aclosing(await cluster.watch(NODES, "", {}, listed["metadata"]["resourceVersion"])) as events:
        await until(lambda: len(script.runs()) == 2)
        assert datetime.now(UTC) < first.parsed.not_valid_after_utc
        await until(lambda: datetime.now(UTC) > first.parsed.not_valid_after_utc + timedelta(seconds=1))
        assert await nodes(cluster)
        for value in ("yes", None):
            change = {"metadata": {"annotations": {"renewed": value}}}
            workers["worker1"].patch(NODES, listed["items"][0]["metadata"]["name"], change)
        async for event in events:
            if "renewed" in event["object"]["metadata"].get("annotations", {}):
                break
        else:
            pytest.fail("the watch ended")
    assert len(script.runs()) == 2


async def test_a_failed_renewal_keeps_the_credential_until_it_expires(cluster, script, token):
    expiry = after(3)
    script.does(printing(token=token, expirationTimestamp=expiry))
    await nodes(cluster)
    script.does("exit 1")
    await until(lambda: len(script.runs()) >= 3)
    assert await nodes(cluster)
    await until(lambda: after(0) > expiry)
    with pytest.raises(CredentialError, match="exited with status 1"):
        await nodes(cluster)
    script.does(printing(token=token))
    assert await nodes(cluster)


async def test_calls_that_meet_a_401_share_one_run_and_are_repeated(cluster, script, token, tmp_path):
    first = f"touch {tmp_path}/ran; {printing(token='revoked')}"
    script.does(f"if [ -e {tmp_path}/ran ]; then {printing(token=token)}; else {first}; fi")
    assert all(await asyncio.gather(*(nodes(cluster) for _ in range(10))))
    assert len(script.runs()) == 2


async def test_a_second_401_is_the_answer(cluster, script):
    script.does(printing(token="revoked"))
    with pytest.raises(ClusterError, match="Unauthorized"):
        await nodes(cluster)
    assert len(script.runs()) == 2


async def test_the_next_client_starts_with_the_credential_that_is_still_valid(access, cluster, script, certificate):
    script.does(printing_identity(certificate(3600)))
    await nodes(cluster)
    await cluster.close()
    script.does("exit 1")
    successor = access.connect()
    assert await nodes(successor)
    await successor.close()
    assert len(script.runs()) == 1


async def test_a_certificate_with_anothers_key_is_the_programs_failure(cluster, script, certificate):
    script.does(printing_identity(Identity(certificate(60).certificate, certificate(60).key)))
    with pytest.raises(CredentialError, match="certificate that cannot be loaded"):
        await nodes(cluster)


async def test_closing_ends_the_run_that_a_call_waits_for(cluster, script):
    script.does("exec sleep 600")
    call = asyncio.create_task(nodes(cluster))
    await until(lambda: script.runs())
    await cluster.close()
    with pytest.raises(ClusterError, match="is closed"):
        await call
