"""One sandbox and one hub serve all tests. Whatever a test stops or breaks is restored after it."""

import shutil
import subprocess
import uuid
from contextlib import ExitStack

import psycopg
import pytest
from hypothesis import settings
from psycopg.rows import dict_row

from hub.api import resources
from hub.sandbox import control, fleet_objects
from hub.sandbox.layout import MANAGER, LinkMode, Shape
from tests.support.hub_process import HubProcess, run_hub
from tests.support.kube import Kube, condition
from tests.support.team import Team
from tests.support.waiting import eventually

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    for item in items:
        if {"sandbox", "postgres"} & set(item.fixturenames):
            item.add_marker("sandbox")


@pytest.fixture(scope="session")
def sandbox(tmp_path_factory):
    started = control.up(tmp_path_factory.mktemp("sandbox"), Shape(hub=False), outlive_caller=False)
    try:
        installed = run_hub("install", "--url", started.hub_url, "--kubeconfig", started.kubeconfig())
        assert installed.returncode == 0, installed.stderr
        yield started
    finally:
        control.down(started.directory)


@pytest.fixture(scope="session")
def manager(sandbox):
    with Kube(sandbox, MANAGER) as kube:
        yield kube


@pytest.fixture(scope="session")
def workers(sandbox):
    with ExitStack() as stack:
        yield {name: stack.enter_context(Kube(sandbox, name)) for name in sandbox.workers}


@pytest.fixture(scope="session")
def sql(sandbox):
    def query(statement, *parameters):
        with psycopg.connect(sandbox.database_url, row_factory=dict_row) as connection:
            cursor = connection.execute(statement, parameters or None)
            return cursor.fetchall() if cursor.description else None

    return query


@pytest.fixture(scope="session")
def hub_process(sandbox, manager, tmp_path_factory):
    process = HubProcess(sandbox, tmp_path_factory.mktemp("hub"))
    try:
        process.start()
        for resource, manifest in fleet_objects.manager_objects(sandbox, "kueue-system"):
            manager.create(resource, manifest)
        yield process
    finally:
        process.stop()


@pytest.fixture
def hub(hub_process, manager):
    """Running with the default settings and connected to both workers. It must not log a traceback."""
    hub_process.ensure_default()
    eventually(lambda: {"worker1", "worker2"} <= {entry["worker"] for entry in hub_process.logged("ready for work")})
    eventually(
        lambda: condition(manager.get(resources.ADMISSION_CHECKS, "sandbox"), "Active").get("reason") == "Active"
    )
    earlier = len(hub_process.all_output())
    yield hub_process
    assert "Traceback" not in hub_process.all_output()[earlier:]


@pytest.fixture
def team(sandbox, hub, manager, workers, sql):
    made = Team(sandbox, manager, workers, sql)
    yield made
    for worker in workers:
        control.set_link(sandbox, worker, LinkMode.OPEN)
    hub.ensure_default()
    made.clean_up()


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
    """The URL of a new database, as an owner with no other right."""
    name = f"owner_{uuid.uuid4().hex[:8]}"
    with psycopg.connect(postgres, autocommit=True) as connection:
        connection.execute(f"CREATE ROLE {name} LOGIN PASSWORD '{name}' NOSUPERUSER NOCREATEDB NOCREATEROLE")
        connection.execute(f"CREATE DATABASE {name} OWNER {name}")
        return f"postgresql://{name}:{name}@{connection.info.host}:{connection.info.port}/{name}"


@pytest.fixture
def kubectl(sandbox):
    def run(*arguments):
        options = [f"--kubeconfig={sandbox.kubeconfig()}", f"--cache-dir={sandbox.directory / 'kubectl'}"]
        result = subprocess.run([sandbox.tools / "kubectl", *options, *arguments], capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run
