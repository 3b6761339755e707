import base64
from datetime import UTC, datetime, timedelta

import pytest

from hub.install.certificates import new_authority
from hub.kube.credentials.expiry import expiry_of


def jwt(payload):
    return f"head.{base64.urlsafe_b64encode(payload.encode()).decode().rstrip('=')}.signature"


def test_the_earlier_of_a_tokens_and_a_certificates_end_counts():
    identity = new_authority("a", timedelta(days=1))
    assert expiry_of(jwt('{"exp": 86400}'), identity.certificate) == datetime(1970, 1, 2, tzinfo=UTC)
    assert expiry_of(jwt('{"exp": 99999999999}'), identity.certificate) == identity.parsed.not_valid_after_utc


@pytest.mark.parametrize(
    "token", ["", "opaque", "a.b.c", "ä.ö.ü", *map(jwt, ["{}", "[1]", '{"exp": "soon"}', '{"exp": 1e300}'])]
)
def test_a_token_that_names_no_usable_end_has_none(token):
    assert expiry_of(token, b"no certificate") is None
