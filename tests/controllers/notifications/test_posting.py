import json
import ssl
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from hub.api.extensions.receivers import Address, Answer, Format
from hub.controllers.notifications.posting import body_of, post
from hub.install.certificates import issue, new_authority
from hub.store.notifications.outbox import Notification
from tests.support.servers.receiver import Receiver


async def test_the_address_and_headers_arrive_as_written_and_an_endless_body_is_not_read():
    with Receiver() as receiver:
        address = Address(f"{receiver.url}?sp=%2Frun&sig=a%2Bb", headers=(("X-Token", "t"),))
        assert await post(address, "id-1", b"{}") == Answer(200, "It answered 200 OK")
    ((path, headers, _, _),) = receiver.requests
    assert path == f"/hook/{receiver.secret}?sp=%2Frun&sig=a%2Bb"
    assert [headers[name] for name in ("X-Token", "Idempotency-Key", "Content-Type")] == [
        "t",
        "id-1",
        "application/json",
    ]


async def test_no_redirect_is_followed():
    with Receiver(307) as receiver, Receiver() as other:
        receiver.answer_headers = {"Location": other.url}
        answer = await post(Address(receiver.url), "id", b"{}")
    assert (answer.summary, other.requests) == (
        "It answered 307 Temporary Redirect, and the hub follows no redirect",
        [],
    )


@pytest.mark.parametrize(("header", "least", "most"), [("7", 7, 7), (None, 3000, 3600), ("soon", 0, 0), ("-1", 0, 0)])
async def test_retry_after_is_seconds_or_a_date(header, least, most):
    in_an_hour = format_datetime(datetime.now(UTC) + timedelta(hours=1), usegmt=True)
    with Receiver(429) as receiver:
        receiver.answer_headers = {"Retry-After": header or in_an_hour}
        assert least <= (await post(Address(receiver.url), "id", b"{}")).retry_after <= most


async def test_no_failure_quotes_the_address():
    with Receiver() as receiver:
        receiver.answer_headers = {"X-Large": receiver.secret * 1000}
        twice = Address(receiver.url.replace("//", f"//user:{receiver.secret}@"), headers=(("Authorization", "x"),))
        answers = [await post(address, "id", b"{}") for address in (Address(receiver.url), twice)]
    assert answers == [
        Answer(None, "Its answer is not HTTP, or has too large a header"),
        Answer(None, "The url, headers and ca.crt in its Secret do not make a valid request"),
    ]


async def test_a_certificate_must_come_from_the_secrets_authority(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    authority, other = (new_authority(name, timedelta(days=1)) for name in ("ours", "other"))
    identity = issue(authority, "receiver", timedelta(days=1), ["127.0.0.1"])
    (tmp_path / "pem").write_bytes(identity.certificate + identity.key)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "pem")
    with Receiver(tls=tls) as receiver:
        trusted = (authority.certificate.decode(), other.certificate.decode(), None, "no certificate", "# Büro")
        answers = [await post(Address(receiver.url, authority=each), "id", b"{}") for each in trusted]
    assert [answer.summary.partition(";")[0] for answer in answers] == [
        "It answered 200 OK",
        "Its certificate is not trusted",
        "Its certificate is not trusted",
        "ca.crt in its Secret has no certificate in PEM",
        "ca.crt in its Secret must have only ASCII around its certificates",
    ]
    assert len(receiver.requests) == 1


def test_in_slack_a_users_text_is_neither_a_mention_nor_a_link_nor_markup():
    text = '<!channel> & <https://example.com|"click"> *now*'
    notification = Notification("id", "chat", False, "ns", "Job", "job.failed", datetime.now(UTC), "job", text, {})
    assert json.loads(body_of(notification, Format.SLACK)) == {
        "text": '&lt;!channel&gt; &amp; &lt;https://example.com|"click"&gt; *now*',
        "mrkdwn": False,
        "unfurl_links": False,
        "unfurl_media": False,
    }
    assert json.loads(body_of(notification, Format.JSON))["text"] == text
