"""One sandbox and one hub serve most tests of a process. Whatever a test stops or breaks is restored after it."""

import shutil
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

from hub.api.extensions.budgets import BudgetPeriod
from hub.cli import main
from hub.sandbox.layout import Shape
from hub.store.db.database import Database
from hub.store.migrate import migrate
from tests.support.actors.batch_user import BatchUser
from tests.support.fleets import queued_pods
from tests.support.fleets.fleet import Fleet
from tests.support.servers.postgres import new_database

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

_TESTS = Path(__file__).parent
_INTERFACES = ("cli", "reports", "server", "store")
"""Folders whose tests get a plain fleet apart from the controllers' tests."""


def pytest_addoption(parser):
    parser.addoption("--kueue", metavar="BINARY", help="Also run the tests that need a Kueue.")
    parser.addoption("--kueue-manifests", metavar="FILE", help="The manifests.yaml of its release.")
    parser.addoption(
        "--worlds", metavar="WORLDS,STEPS,SEED", default="200,14,0", help="The size of the comparison with Kueue."
    )
    parser.addoption(
        "--operators",
        metavar="DIRECTORY",
        help="Also run the tests that need the job kinds' real controllers, which are in this directory.",
    )
    parser.addoption("--kueue-examples", metavar="DIRECTORY", help="Also run those of Kueue's site/static/examples.")
    parser.addoption("--chaos", metavar="JOBS,FAULTS,SEED", help="The size of the chaos run.")
    parser.addoption("--generated-jobs", metavar="JOBS,SEED", default="240,1", help="The size of the run of odd jobs.")
    parser.addoption("--kubernetes", metavar="VERSION", default=Fleet.kubernetes, help="Of every sandbox.")


def pytest_configure(config):
    Fleet.kubernetes = config.getoption("--kubernetes")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Each of three processes takes one group, so that few fleets are started. Most tests wait more than they work."""
    for item in items:
        uses = set(item.fixturenames)
        if "virtual_postgres" in uses:  # Whichever process is free takes these.
            item.add_marker("sandbox")
            continue
        if uses & {"plain_fleet", "postgres", "fleet", "real_fleet", "deployed", "tools"}:
            item.add_marker("sandbox")
        if not uses & {"plain_fleet", "postgres"}:
            group = "other"
        else:
            group = "interfaces" if item.path.relative_to(_TESTS).parts[0] in _INTERFACES else "plain"
        item.add_marker(pytest.mark.xdist_group(group))


@pytest.fixture(scope="session")
def plain_fleet(tmp_path_factory):
    with Fleet.started(Shape(hub=False), tmp_path_factory) as started:
        yield started


@pytest.fixture(scope="session")
def mixed_fleet(tmp_path_factory):
    """One plain worker, and two whose queue is a hub."""
    with Fleet.started(Shape(workers=1, hub=False, hub_workers=2), tmp_path_factory) as started:
        yield started


@pytest.fixture(scope="session")
def real_fleet(tmp_path_factory):
    """One worker with two real nodes. Each has the host's CPUs and memory, four made-up GPUs, and `busybox`."""
    with Fleet.started(Shape(workers=1, hub=False, real_nodes=True), tmp_path_factory) as started:
        yield started


@pytest.fixture(scope="session")
def kueue(request):
    """The fields of a `Shape` that say where Kueue is."""
    binary, manifests = map(request.config.getoption, ("--kueue", "--kueue-manifests"))
    if not binary:
        pytest.skip("needs a Kueue: pass --kueue=BINARY --kueue-manifests=FILE")
    return {"kueue": binary, "kueue_manifests": manifests}


@pytest.fixture(scope="session")
def sandbox(plain_fleet):
    return plain_fleet.sandbox


@pytest.fixture(scope="session")
def manager(plain_fleet):
    return plain_fleet.manager


@pytest.fixture(scope="session")
def workers(plain_fleet):
    return plain_fleet.workers


@pytest.fixture(scope="session")
def sql(plain_fleet):
    return plain_fleet.sql


@pytest.fixture(scope="session")
def hub_process(plain_fleet):
    return plain_fleet.hub


@pytest.fixture(scope="module")
def queuing_pods(plain_fleet):
    """For a whole module, `hub` and `team` have a hub that queues Pods, Deployments and the like."""
    with queued_pods.switched_on(plain_fleet):
        yield


@pytest.fixture
def hub(plain_fleet):
    with plain_fleet.default_hub() as running:
        yield running


@pytest.fixture
def team(plain_fleet, hub):
    with plain_fleet.team() as made:
        yield made


@pytest.fixture(scope="session")
def postgres(request):
    """A superuser's URL: of a container where a Docker engine answers, else of the sandbox's server."""
    if not shutil.which("docker") or subprocess.run(["docker", "info"], capture_output=True).returncode:
        yield request.getfixturevalue("sandbox").superuser_url
    else:
        from testcontainers.community.postgres import PostgresContainer

        with PostgresContainer("postgres:17", driver=None) as container:
            yield container.get_connection_url()


@pytest.fixture
def empty_database(postgres):
    return new_database(postgres)


@pytest.fixture
async def database(empty_database):
    opened = Database(empty_database)
    await migrate(opened)
    yield opened
    await opened.close()


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def command(monkeypatch, capsys, sandbox):
    """Runs `hub` in this process, by default as the manager's admin. With status=None it may end in any way."""

    def run(*arguments, status=0, kubeconfig=None):
        words = [*map(str, arguments), f"--kubeconfig={kubeconfig or sandbox.kubeconfig()}"]
        monkeypatch.setattr("sys.argv", ["hub", *words])
        with pytest.raises(SystemExit) as ending:
            main.main()
        result = Result(ending.value.code, *capsys.readouterr())
        assert status in (None, result.status), result
        return result

    return run


@pytest.fixture
def kubectl(plain_fleet):
    return plain_fleet.kubectl


@pytest.fixture
def ada(plain_fleet, team, command, tmp_path):
    """She has only the role `federation-hub-batch-user`, in the team's namespace."""
    with BatchUser(plain_fleet, team, tmp_path, command) as user:
        yield user
        user.empty_backlog()


@pytest.fixture
def renewal():
    """When monthly budgets renew. A test that must not see that is skipped just before."""
    now = datetime.now(UTC)
    if (end := BudgetPeriod.MONTH.around(now)[1]) < now + timedelta(minutes=10):
        pytest.skip("every budget is about to renew")
    return end
