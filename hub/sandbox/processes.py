"""The supervisor's child processes. None can outlive it, even if it is killed."""

import asyncio
import ctypes
import signal
import subprocess
import sys
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from hub.errors import SandboxError
from hub.sandbox.layout import Sandbox

_PR_SET_PDEATHSIG = 1
_START_SECONDS = 120


@dataclass(frozen=True)
class Program:
    name: str
    command: Sequence[str | Path]
    is_ready: Callable[[], Awaitable[bool]] | None = None
    user: tuple[int, int] | None = None
    """User and group, if not the supervisor's."""
    environment: dict[str, str] | None = None
    stop_signal: signal.Signals = signal.SIGKILL


class Processes:
    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._children: dict[str, tuple[Program, subprocess.Popen[bytes]]] = {}

    def ids(self) -> dict[str, int | None]:
        return {name: child.pid if child.poll() is None else None for name, (_, child) in self._children.items()}

    async def start(self, program: Program) -> None:
        child = self._spawn(program)
        try:
            async with asyncio.timeout(_START_SECONDS):
                while program.is_ready and not await program.is_ready():
                    if child.poll() is not None:
                        raise self._failure(program, "exited")
                    await asyncio.sleep(0.1)
        except TimeoutError:
            raise self._failure(program, f"was not ready after {_START_SECONDS} seconds") from None

    async def run(self, program: Program) -> None:
        """Runs a program to its end."""
        status = await asyncio.to_thread(self._spawn(program).wait)
        del self._children[program.name]
        if status:
            raise self._failure(program, "failed")

    async def start_again(self, name: str) -> None:
        await self.stop(name)
        await self.start(self._children[name][0])

    async def stop(self, name: str) -> None:
        program, child = self._children[name]
        child.send_signal(program.stop_signal)
        with suppress(subprocess.TimeoutExpired):
            await asyncio.to_thread(child.wait, 5)
        child.kill()
        child.wait()

    async def stop_all(self) -> None:
        for name in reversed(list(self._children)):
            await self.stop(name)

    def _spawn(self, program: Program) -> subprocess.Popen[bytes]:
        user, group = program.user or (None, None)
        prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None
        try:
            with self._sandbox.log(program.name).open("ab") as log:
                child = subprocess.Popen(
                    program.command,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    cwd=self._sandbox.runtime,
                    env=program.environment,
                    user=user,
                    group=group,
                    extra_groups=[] if program.user else None,
                    preexec_fn=prctl and (lambda: prctl(_PR_SET_PDEATHSIG, int(program.stop_signal))),
                )
        except OSError as error:
            hint = "; HUB_CACHE_DIR must be readable by the user nobody" if program.user else ""
            raise SandboxError(f"cannot run {program.command[0]}: {error.strerror}{hint}") from None
        self._children[program.name] = (program, child)
        return child

    def _failure(self, program: Program, what: str) -> SandboxError:
        log = self._sandbox.log(program.name)
        last = log.read_text(errors="replace").strip().splitlines()[-1:]
        return SandboxError(f"{program.name} {what}: {''.join(last)} (see {log})")
