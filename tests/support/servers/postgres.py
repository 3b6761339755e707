"""What may stand beside the sandbox's Postgres: a replica, and a pooler."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg
import pytest

from hub.sandbox import control
from tests.support.waiting import eventually

_NOBODY = pwd.getpwnam("nobody")
# Neither program runs as root.
AS_USER = {"user": _NOBODY.pw_uid, "group": _NOBODY.pw_gid, "extra_groups": []} if os.geteuid() == 0 else {}


def new_database(superuser_url):
    """The URL of a new database, as an owner with no other right."""
    name = f"owner_{uuid.uuid4().hex[:8]}"
    with psycopg.connect(superuser_url, autocommit=True) as connection:
        connection.execute(f"CREATE ROLE {name} LOGIN PASSWORD '{name}' NOSUPERUSER NOCREATEDB NOCREATEROLE")
        connection.execute(f"CREATE DATABASE {name} OWNER {name}")
        return f"postgresql://{name}:{name}@{connection.info.host}:{connection.info.port}/{name}"


def client_certificate(sandbox):
    """The files of one that `require_tls` accepts, with the key readable only by its owner."""
    pki = sandbox.authority.parent
    (pki / "kubelet-client.key").chmod(0o600)
    return pki / "kubelet-client.crt", pki / "kubelet-client.key"


def require_tls(sandbox, *, on_both_sides=False):
    """From now on, with certificates of the sandbox's authority. Only the superuser may do without."""
    home = home_of_that_user(sandbox)
    files = {name: (sandbox.authority.parent / name).read_text() for name in ("server.crt", "server.key", "ca.crt")}
    of_clients = "clientcert=verify-ca" if on_both_sides else ""
    files["hba"] = f"host all postgres all scram-sha-256\nhostssl all all all scram-sha-256 {of_clients}\n"
    with psycopg.connect(sandbox.superuser_url, autocommit=True) as connection:
        paths = {"server.crt": home / "crt", "server.key": home / "key", "ca.crt": home / "ca"}
        paths["hba"] = Path(connection.execute("SHOW hba_file").fetchone()[0])
        for name, path in paths.items():
            path.write_text(files[name])
            path.chmod(0o600)
            os.chown(path, home.stat().st_uid, -1)
        settings = {f"ssl_{part}_file": home / name for part, name in (("cert", "crt"), ("key", "key"), ("ca", "ca"))}
        for setting, value in (settings | {"ssl": "on"}).items():
            connection.execute(f"ALTER SYSTEM SET {setting} = '{value}'")
        connection.execute("SELECT pg_reload_conf()")
    eventually(lambda: not _answers(f"{sandbox.database_url}?sslmode=disable"))


def home_of_that_user(sandbox):
    home = Path(tempfile.mkdtemp(dir=sandbox.runtime))
    if AS_USER:
        os.chown(home, _NOBODY.pw_uid, _NOBODY.pw_gid)
    return home


def _answers(url):
    with suppress(psycopg.OperationalError), psycopg.connect(url):
        return True


class Replica:
    """It has what was committed before `start`, and then receives nothing more."""

    def __init__(self, sandbox):
        self._sandbox = sandbox
        self._server = None
        (self._port,) = control.free_ports(1)
        primary = f"127.0.0.1:{sandbox.ports['postgres']}"
        self._url = sandbox.superuser_url.replace(primary, f"127.0.0.1:{self._port}").rpartition("/")[0] + "/hub"
        self.url_of_both = sandbox.database_url.replace(primary, f"127.0.0.1:{self._port},{primary}")

    def __enter__(self):
        self._home = home_of_that_user(self._sandbox)
        return self

    def __exit__(self, *_):
        if self._server:
            self._server.send_signal(signal.SIGQUIT)
            self._server.wait()
        control.start_process(self._sandbox, "postgres")
        shutil.rmtree(self._home)

    def start(self):
        programs, data = self._sandbox.programs, self._home / "data"
        copy = [
            programs / "pg_basebackup",
            "--checkpoint=fast",
            "--no-sync",
            "-D",
            data,
            "-d",
            self._sandbox.superuser_url,
        ]
        subprocess.run(copy, check=True, cwd=self._home, **AS_USER)
        (data / "standby.signal").touch()
        serve = [
            programs / "postgres",
            "-D",
            data,
            "-h",
            "127.0.0.1",
            "-p",
            str(self._port),
            "-k",
            "",
            "-c",
            "fsync=off",
        ]
        self._server = subprocess.Popen(serve, cwd=self._home, stderr=subprocess.DEVNULL, **AS_USER)
        eventually(lambda: _answers(self._url))

    def take_over(self):
        control.stop_process(self._sandbox, "postgres")
        assert self.sql("SELECT pg_promote()") == [(True,)]

    def sql(self, statement, *parameters):
        with psycopg.connect(self._url, autocommit=True) as connection:
            return connection.execute(statement, parameters or None).fetchall()


@contextmanager
def pgbouncer(sandbox):
    """The hub's database URL, through two server connections in transaction mode."""
    program = shutil.which("pgbouncer", path=os.environ["PATH"] + os.pathsep + "/usr/sbin")
    if program is None:
        pytest.skip("needs pgbouncer on the PATH")
    home, (port,) = home_of_that_user(sandbox), control.free_ports(1)
    (home / "users").write_text(f'"hub" "{sandbox.secrets["hub"]}"\n')
    (home / "pgbouncer.ini").write_text(
        f"[databases]\nhub = host=127.0.0.1 port={sandbox.ports['postgres']}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        "auth_type = scram-sha-256\nauth_file = users\n"
        "pool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\nserver_login_retry = 1\n"
    )
    url = sandbox.database_url.replace(f":{sandbox.ports['postgres']}/", f":{port}/")
    with subprocess.Popen([program, "pgbouncer.ini"], cwd=home, stderr=subprocess.DEVNULL, **AS_USER) as process:
        try:
            eventually(lambda: _answers(url))
            yield url
        finally:
            process.kill()
    shutil.rmtree(home)
