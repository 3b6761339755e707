import asyncio
from datetime import UTC, datetime, timedelta

import psutil
import pytest
import uvloop

from hub.errors import CredentialError
from hub.install.certificates import issue, new_authority
from hub.kube.credentials import credential_program
from hub.kube.credentials.credential_program import CredentialProgram
from tests.support.servers.login import V1, LoginScript, after, printing, printing_identity
from tests.support.waiting import eventually

SECRET = "s3cr3t-t0k3n"
CLUSTER = {"server": "https://127.0.0.1:1"}


@pytest.fixture
def script(tmp_path):
    return LoginScript(tmp_path)


def run(script, **exec_config):
    return uvloop.run(CredentialProgram(script.provider(**exec_config), CLUSTER).run())


@pytest.mark.parametrize(("version", "told"), [(V1, {}), (f"{V1}beta1", {"cluster": CLUSTER})])
def test_the_program_is_asked_in_its_version_and_told_of_the_cluster_if_configured(script, version, told):
    script.does(printing(version, token=SECRET, expirationTimestamp="2999-01-01T00:00:00Z"))
    credential = run(script, apiVersion=version, provideClusterInfo=bool(told))
    assert (credential.token, credential.expires_at) == (SECRET, datetime(2999, 1, 1, tzinfo=UTC))
    assert script.runs() == [{"apiVersion": version, "kind": "ExecCredential", "spec": {"interactive": False} | told}]
    assert SECRET not in repr(credential)


def test_a_certificate_expires_when_it_says_so_itself(script):
    identity = issue(new_authority("ca", timedelta(days=1)), "hub", timedelta(hours=1))
    script.does(printing_identity(identity))
    assert run(script).expires_at == identity.parsed.not_valid_after_utc


def test_the_program_inherits_the_environment_but_not_the_database(script, tmp_path, monkeypatch):
    for name, value in {"HUB_DATABASE_URL": SECRET, "PGPASSWORD": SECRET, "REGION": "east", "ROLE": "none"}.items():
        monkeypatch.setenv(name, value)
    script.does(f'echo "$HUB_DATABASE_URL$PGPASSWORD$REGION $ROLE" > {tmp_path}/seen; {printing(token="t")}')
    run(script, env=[{"name": "ROLE", "value": "hub"}])
    assert (tmp_path / "seen").read_text() == "east hub\n"


FAILURES = {
    "exited with status 3": f"{printing(token=SECRET)}; echo {SECRET} >&2; exit 3",
    "ended by signal 9": "kill -9 $$",
    "more than 1 MiB": f"yes {SECRET}",
    "did not print an ExecCredential": f"echo {SECRET}",
    "configured apiVersion": printing(SECRET, token=SECRET),
    "must return a token": printing(),
    "together with its key": printing(token=SECRET, clientKeyData=SECRET),
    "not one line": printing(token=f"{SECRET}\nX-Injected: 1"),
    "token that is not text": printing(token=[SECRET]),
    "not PEM": printing(clientCertificateData=SECRET, clientKeyData=SECRET),
    "not an RFC 3339 time": printing(token=SECRET, expirationTimestamp=SECRET),
    "has expired": printing(token=SECRET, expirationTimestamp=after(-1)),
}


@pytest.mark.parametrize(("named", "commands"), FAILURES.items(), ids=FAILURES)
def test_a_failure_is_explained_without_quoting_the_program(script, capfd, named, commands):
    script.does(commands)
    with pytest.raises(CredentialError, match=f"provider 'cloud' .*{named}") as error:
        run(script)
    assert SECRET not in str(error.value) + str(capfd.readouterr())


def test_a_missing_program_comes_with_its_install_hint(script, tmp_path):
    with pytest.raises(CredentialError, match=r"absent: No such file or directory\. Get it here$"):
        run(script, command=str(tmp_path / "absent"), installHint="Get it\nhere")


@pytest.fixture
def child(script, tmp_path):
    """Holds the pid of a child that the program waits for, and that must be gone after the test."""
    file = tmp_path / "child"
    script.does(f"sleep 600 & echo $! > {file}.new; mv {file}.new {file}; wait")
    yield file

    def is_gone():
        try:
            return psutil.Process(int(file.read_text())).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    eventually(is_gone)


def test_a_program_that_hangs_is_killed_with_its_children(script, child, monkeypatch):
    monkeypatch.setattr(credential_program, "RUN_SECONDS", 0.5)
    with pytest.raises(CredentialError, match="did not finish"):
        run(script)


async def test_a_cancelled_run_is_killed_with_its_children(script, child):
    running = asyncio.create_task(CredentialProgram(script.provider(), CLUSTER).run())
    await asyncio.to_thread(eventually, lambda: child.exists())
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
