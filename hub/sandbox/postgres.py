"""The sandbox's Postgres, with a database for each hub, whose owner is an ordinary role."""

import asyncio
import os
import pwd
import signal

from hub.sandbox.layout import LOOPBACK, Sandbox
from hub.sandbox.processes import Processes, Program


async def start_postgres(sandbox: Sandbox, processes: Processes) -> None:
    home, programs, port = sandbox.runtime / "postgres", sandbox.programs, str(sandbox.ports["postgres"])
    home.mkdir(mode=0o700)
    password, setup = home / "password", home / "setup.sql"
    password.write_text(sandbox.secrets["postgres"])
    setup.write_text(
        "".join(
            f"CREATE ROLE {name} LOGIN PASSWORD '{sandbox.secrets[name]}'; CREATE DATABASE {name} OWNER {name};"
            for name in sandbox.shape.databases.values()
        )
    )
    user = None
    if os.geteuid() == 0:
        nobody = pwd.getpwnam("nobody")
        user = (nobody.pw_uid, nobody.pw_gid)
        sandbox.runtime.chmod(0o711)
        for path in (home, password):
            os.chown(path, *user)

    async def is_ready() -> bool:
        probe = await asyncio.create_subprocess_exec(programs / "pg_isready", "-q", "-h", LOOPBACK, "-p", port)
        return await probe.wait() == 0

    data = f"--pgdata={home / 'data'}"
    options = ["--username=postgres", f"--pwfile={password}", "--auth=scram-sha-256", "--encoding=UTF8"]
    initdb = [str(programs / "initdb"), data, *options, "--locale=C", "--no-sync"]
    await processes.run(Program("initdb", initdb, user=user, environment={}))
    server = [str(programs / "postgres"), "-D", str(home / "data"), "-h", LOOPBACK, "-p", port, "-k", ""]
    # On SIGQUIT the server ends its own children at once; on SIGKILL they would linger.
    await processes.start(Program("postgres", server, is_ready, user, {}, signal.SIGQUIT))
    psql = [
        str(programs / "psql"),
        "-X",
        "-v",
        "ON_ERROR_STOP=1",
        "-h",
        LOOPBACK,
        "-p",
        port,
        "-U",
        "postgres",
    ]
    await processes.run(Program("psql", [*psql, "-f", setup], environment={"PGPASSWORD": sandbox.secrets["postgres"]}))
