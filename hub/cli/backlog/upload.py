"""Sends a submission's manifests to the hub, part by part."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import orjson

from hub.cli.backlog.checks import Checks
from hub.cli.backlog.manifests import Manifest
from hub.cli.backlog.part_sender import PartSender, require_stored
from hub.errors import ConfigError, HubError, InvalidObjectError

_MOST_ITEMS = 1000
_MOST_BYTES = 2 * 2**20
_PARTS_AT_ONCE = 2
_ENOUGH_WARNINGS = 20


@dataclass
class Receipt:
    jobs: int = 0
    is_repeat: bool = False
    max_running: int | None = None
    warnings: dict[str, None] = field(default_factory=dict)


class _Item(NamedTuple):
    manifest: Manifest
    encoded: bytes


class Upload:
    def __init__(self, sender: PartSender, checks: Checks, max_running: int | None, *, has_parameters: bool) -> None:
        self._sender = sender
        self._checks = checks
        self._has_parameters = has_parameters
        self._receipt = Receipt(max_running=max_running)

    async def send(self, manifests: Iterator[Manifest], show: Callable[[int, float], None], count: int = 0) -> Receipt:
        """`count` is that of the manifests, if it is known."""
        status = await self._sender.progress()
        if (self._receipt.max_running or self._has_parameters) and "maxRunning" not in status:
            raise ConfigError("the hub is older than this command, and would ignore --max-running and --params")
        if status["complete"]:
            return Receipt(status["received"], is_repeat=True, max_running=status.get("maxRunning"))
        if count - status["received"] > (room := status.get("room", count)):
            raise ConfigError(f"backlog.maxJobsPerUser leaves you room for {room:,} more jobs. Nothing was submitted")
        try:
            await self._send_all(manifests, status["received"], show)
        except (InvalidObjectError, ConfigError) as error:
            await self._sender.abandon()
            raise InvalidObjectError(f"{error}. Nothing was submitted") from None
        return self._receipt

    async def _send_all(self, manifests: Iterator[Manifest], stored: int, show: Callable[[int, float], None]) -> None:
        """While this reads one part, the hub checks the one before and stores the one before that."""
        first, sending = 0, deque[asyncio.Task[None]]()
        errors: list[BaseException] = []
        try:
            async for part in self._parts(manifests):
                if first == 0 and (warning := await self._checks.try_out(part[0].manifest)):
                    self._receipt.warnings[warning] = None
                if len(sending) == _PARTS_AT_ONCE:
                    await sending[0]
                    sending.popleft()
                if first + len(part) > stored:
                    sending.append(asyncio.create_task(self._send_part(first, part, sending[-1] if sending else None)))
                first += len(part)
                show(first, part[-1].manifest.progress)
        except HubError as error:
            errors.append(error)
        # The first bad manifest is what to report. It also makes other parts fail.
        if errors := [*filter(None, await asyncio.gather(*sending, return_exceptions=True)), *errors]:
            raise min(errors, key=lambda error: not isinstance(error, InvalidObjectError))
        if first == 0:
            raise ConfigError("there is no manifest to submit")
        status = await self._sender.send(first, last=True, maxRunning=self._receipt.max_running)
        require_stored(status, first, is_last=True)
        self._receipt.jobs = first

    async def _parts(self, manifests: Iterator[Manifest]) -> AsyncIterator[list[_Item]]:
        part: list[_Item] = []
        size = 0
        for manifest in manifests:
            try:
                part.append(_Item(manifest, await self._checks.encoded(manifest)))
            except InvalidObjectError as error:
                raise InvalidObjectError(f"{manifest.place}: {error}") from None
            size += len(part[-1].encoded) + len(manifest.parameters)
            if len(part) == _MOST_ITEMS or size > _MOST_BYTES:
                yield part
                part, size = [], 0
            elif len(part) % 50 == 1:
                await asyncio.sleep(0)  # Lets the part before go out.
        if part:
            yield part

    async def _send_part(self, first: int, part: list[_Item], earlier: asyncio.Task[None] | None) -> None:
        items = [orjson.Fragment(item.encoded) for item in part]
        parameters = [orjson.Fragment(item.manifest.parameters) for item in part if self._has_parameters]
        status = await self._sender.send(first, items=items, parameters=parameters)
        if earlier and status.get("received", first) < first:  # It has overtaken that one.
            await earlier
            status = await self._sender.send(first, items=items, parameters=parameters)
        if rejected := status.get("rejected"):
            raise InvalidObjectError(f"{part[rejected['number'] - first].manifest.place}: {rejected['message']}")
        require_stored(status, first + len(part), is_last=False)
        if len(self._receipt.warnings) < _ENOUGH_WARNINGS:
            self._receipt.warnings |= dict.fromkeys(status["warnings"])
