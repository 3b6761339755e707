"""What is shipped: the wheel, an install from Git, the Dockerfile and the Compose file."""

import json
import os
import re
import shutil
import subprocess
import sys
import venv
import zipfile

import psycopg
import pytest

from tests.support.fleets.chart import ROOT, tool

VARIABLES = {
    "HUB_DATABASE_PASSWORD": "p@ss/word",
    "HUB_REPORT_PASSWORD": "it's",
    "HUB_GRAFANA_PASSWORD": "admin",
    "HUB_HOST": "hub.example.com",
    "HUB_KUBECONFIG": "manager.kubeconfig",
}


def run(*command, **options):
    result = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """From just what the Dockerfile copies."""
    source, built = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("built")
    copied = " ".join(re.findall(r"^COPY ([^-].*) /source", (ROOT / "Dockerfile").read_text(), re.MULTILINE)).split()
    assert set(copied) == set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE))
    for name in copied:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / name)
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", built, source)
    (file,) = built.iterdir()
    return file


def test_the_wheel_has_the_migrations_the_web_page_the_examples_and_the_licence(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    for folder, place in (("hub", "hub"), ("migrations", "hub/migrations"), ("examples", "hub/examples")):
        files = (file for file in (ROOT / folder).rglob("*") if file.is_file() and "__pycache__" not in file.parts)
        assert {f"{place}/{file.relative_to(ROOT / folder)}" for file in files} <= names
    assert any(name.endswith(".dist-info/licenses/LICENSE") for name in names)


@pytest.mark.long
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_outside_the_checkout_it_runs_the_demo(request, tmp_path, source):
    venv.create(tmp_path / "venv", with_pip=True)
    given = request.getfixturevalue("wheel") if source == "wheel" else f"git+{ROOT.as_uri()}"
    run(tmp_path / "venv/bin/pip", "install", given, cwd=tmp_path)
    assert run(tmp_path / "venv/bin/hub", "sandbox", "demo", cwd=tmp_path).count("condition met") == 4


def test_the_compose_file_is_valid_and_all_that_it_mounts_is_there():
    command = (tool("docker-compose"), "--env-file", os.devnull, "config", "--format=json")
    services = json.loads(run(*command, cwd=ROOT, env=VARIABLES))["services"]
    assert services.keys() == {"postgres", "install", "hub", "grafana"}
    mounts = [each["source"] for service in services.values() for each in service["volumes"] if each["type"] == "bind"]
    assert mounts and all((ROOT / path).exists() for path in mounts)
    provisioning = "".join(file.read_text() for file in (ROOT / "deploy/grafana/provisioning").rglob("*.yaml"))
    assert set(re.findall(r"\$(\w+)", provisioning)) <= services["grafana"]["environment"].keys()

    without = {name: value for name, value in VARIABLES.items() if name != "HUB_HOST"}
    assert "set HUB_HOST" in subprocess.run(command, cwd=ROOT, env=without, capture_output=True, text=True).stderr


def test_the_compose_files_script_makes_the_role_for_grafana(sandbox):
    script = ROOT / "deploy/compose/dashboards-role.sql"
    run(sandbox.programs / "psql", "-X", "-v", "ON_ERROR_STOP=1", "-f", script, sandbox.superuser_url, env=VARIABLES)
    with psycopg.connect(sandbox.database_url, user="dashboards", password="it's") as connection:
        assert connection.execute("SHOW statement_timeout").fetchone() == ("1min",)
