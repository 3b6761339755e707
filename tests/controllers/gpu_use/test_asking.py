"""The call to a Prometheus, against servers on loopback that misbehave."""

import base64
import gzip
import threading
from datetime import timedelta

import pytest

from hub.controllers.gpu_use.access import Access
from hub.controllers.gpu_use.prometheus import LARGEST_ANSWER, ask
from hub.lifecycle.gpu_use.health import SamplingError
from tests.support.objects.values import NOW
from tests.support.servers.prometheus import serving

TOKEN = "token-5d41402a"
ADDRESS = "https://prometheus.example.com"


def access(to, values):
    data = {key: base64.b64encode(value.encode()).decode() for key, value in values.items()}
    return Access.of(to, {"metadata": {"name": "metrics"}, "data": data})


async def failure(address, seconds=30):
    with pytest.raises(SamplingError) as raised:
        await ask(access(address, {"address": address, "token": TOKEN}), "up", NOW, timedelta(seconds=seconds))
    assert TOKEN not in str(raised.value)
    return raised.value.reason, str(raised.value)


async def test_a_token_and_a_tenant_are_sent_as_saved_from_files():
    def echo(request):
        path = request.path.partition("?")[0]
        return 200, {}, f"{path} {request.headers['Authorization']} {request.headers['X-Scope-OrgID']}".encode()

    with serving(echo) as server:
        address = f"{server}/prometheus"
        given = access(address, {"address": f"{address}/\n", "token": f"\ufeff{TOKEN}\r\n", "tenant": "east"})
        answer = await ask(given, "up", NOW, timedelta(seconds=30))
    assert answer.decode() == f"/prometheus/api/v1/query Bearer {TOKEN} east"
    assert TOKEN not in repr(given)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"address": "https://other.example.com", "token": TOKEN}, f'"address" must be {ADDRESS}'),
        ({"token": TOKEN}, f'"address" must be {ADDRESS}'),
        ({"address": ADDRESS, "bearer": TOKEN}, "none of the keys token, username"),
        ({"address": ADDRESS, "token": "\n"}, '"token" is empty'),
        ({"address": ADDRESS, "token": f"Bearer {TOKEN}"}, '"token" must be one word'),
        ({"address": ADDRESS, "password": TOKEN}, 'both "username" and "password"'),
        ({"address": ADDRESS, "token": TOKEN, "username": "a", "password": "b"}, 'either "token"'),
        ({"address": ADDRESS, "ca.crt": TOKEN}, "certificates in PEM"),
    ],
)
def test_a_secret_that_cannot_be_used_is_named_with_the_cause_and_none_of_its_values(values, cause):
    with pytest.raises(SamplingError, match=f'Secret "metrics" cannot be used: .*{cause}') as raised:
        access(ADDRESS, values)
    assert TOKEN not in str(raised.value)


async def test_a_redirect_is_not_followed():
    heard = []
    with (
        serving(lambda request: heard.append(request) or (200, {}, b"")) as elsewhere,
        serving(lambda _: (307, {"Location": elsewhere}, b"")) as address,
    ):
        reason, message = await failure(address)
    assert (reason, heard) == ("Refused", [])
    assert "follows no redirect" in message


async def test_a_refusal_that_echoes_the_credential_is_not_repeated():
    with serving(lambda request: (401, {}, request.headers["Authorization"].encode())) as address:
        reason, message = await failure(address)
    assert reason == "Refused"
    assert "401. Check the Secret" in message


async def test_the_limit_on_size_counts_what_is_unpacked():
    packed = gzip.compress(b" " * (LARGEST_ANSWER + 1), 1)
    with serving(lambda _: (200, {"Content-Encoding": "gzip"}, packed)) as address:
        assert (await failure(address))[0] == "TooLarge"


async def test_an_answer_that_breaks_off_is_no_answer():
    with serving(lambda _: (200, {"Content-Length": 1000}, b"{")) as address:
        assert (await failure(address))[0] == "Unreachable"


async def test_a_silent_server_is_given_up():
    over = threading.Event()
    with serving(lambda _: over.wait() and (200, {}, b"")) as address:
        try:
            assert await failure(address, 0.1) == ("TimedOut", "Its Prometheus did not answer within 0.1 s")
        finally:
            over.set()
