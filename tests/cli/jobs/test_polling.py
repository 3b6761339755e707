"""What a long wait outlasts."""

import socket

import pytest
import yaml

from hub.cli.jobs import polling
from hub.cli.jobs.polling import OutOfTimeError, Poller
from hub.cli.reader import Reader
from hub.errors import ClusterError


@pytest.fixture
def reader(tmp_path, monkeypatch):
    """Of a server that takes connections, and never says a word."""
    monkeypatch.setattr(polling, "_FIRST_PAUSE_SECONDS", 0.001)
    monkeypatch.setattr("hub.cli.reader._LAST_ANSWER_SECONDS", 0.05)
    for name in ("https_proxy", "HTTPS_PROXY"):
        monkeypatch.delenv(name, raising=False)
    with socket.create_server(("127.0.0.1", 0)) as server:
        config = {
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": {"server": f"https://127.0.0.1:{server.getsockname()[1]}"}}],
            "users": [{"name": "u", "user": {"token": "t"}}],
        }
        (tmp_path / "kubeconfig").write_text(yaml.safe_dump(config))
        yield Reader(str(tmp_path / "kubeconfig"), None)


def answering(*statuses):
    left = iter(statuses)

    def question(reader):
        if (status := next(left)) != 200:
            raise ClusterError(f"status {status}", status)
        return {"answered": True}

    return question


def test_a_silent_server_does_not_keep_it_past_its_time(reader, capsys):
    with pytest.raises(OutOfTimeError):
        Poller(reader, 0.1).ask(lambda reader: reader.on_job("train", "outcome"))
    assert "trying again, since cannot reach" in capsys.readouterr().err


def test_a_refusal_ends_it_at_first_and_later_only_if_new_credentials_do_not_help(reader, monkeypatch):
    renewals = []
    monkeypatch.setattr(reader, "renew_credentials", lambda: renewals.append(True))
    poller = Poller(reader)
    with pytest.raises(ClusterError, match="403"):
        poller.ask(answering(0, 403, 200))
    assert poller.ask(answering(0, 503, 429, 200))
    assert poller.ask(answering(401, 200)) and renewals == [True]
    monkeypatch.setattr(polling, "_DOUBT_SECONDS", -1)
    with pytest.raises(ClusterError, match="401"):
        poller.ask(answering(401, 200))
