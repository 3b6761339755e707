import pytest

from hub.cli import main, service
from hub.sandbox.control import free_ports

DATABASE = "--database-url=postgresql://hub@127.0.0.1:1/hub"


@pytest.fixture
def error_of(monkeypatch, capsys):
    monkeypatch.delenv("HUB_DATABASE_URL", raising=False)
    monkeypatch.setattr(service, "configure_logs", lambda level: None)

    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["hub", *map(str, arguments)])
        with pytest.raises(SystemExit, match="1"):
            main.main()
        return capsys.readouterr().err

    return run


def test_a_misspelt_configuration_key_is_named(error_of, tmp_path):
    file = tmp_path / "config.yaml"
    file.write_text("multiKueue:\n  gcIntervall: 1m\n")
    expected = f"error: {file}: unknown key multiKueue.gcIntervall; did you mean multiKueue.gcInterval?\n"
    assert error_of("serve", "--config", file, DATABASE) == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["serve"], "set HUB_DATABASE_URL"),
        (["serve", "--database-url=mysql://hub:hunter2@127.0.0.1/hub"], "must have the form postgresql://"),
        (["serve", "--database-url=postgresql://hub:a@hunter2@127.0.0.1/hub"], "percent-encoded"),
        (["serve", DATABASE, "--http-address=8080"], "--http-address must have the form HOST:PORT"),
        (["serve", DATABASE, "--kubeconfig=absent.yaml"], "no kubeconfig at absent.yaml"),
        (["install", "--url=http://localhost:1"], "--url must have the form https://HOST:PORT"),
    ],
)
def test_bad_arguments_are_explained(error_of, arguments, message):
    error = error_of(*arguments)
    assert message in error
    assert "hunter2" not in error


def test_serving_before_installing_says_to_install(error_of, sandbox):
    assert "run `hub install` first" in error_of("serve", DATABASE, "--kubeconfig", sandbox.kubeconfig("worker2"))


def test_an_unreachable_database_is_named_and_the_hub_keeps_serving(hub):
    (port,) = free_ports(1)
    hub.start(database_url=f"postgresql://hub:hunter2@127.0.0.1:{port}/hub", until="not leading")
    error = hub.logged("not leading")[0]["error"]
    assert error.startswith(f"cannot use the database at 127.0.0.1:{port}: ")
    assert "Connection refused" in error
    assert "hunter2" not in hub.all_output()
    assert [hub.get(path).status_code for path in ("/healthz", "/readyz", "/metrics")] == [200, 200, 200]
