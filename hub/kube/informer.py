"""A cache of one kind, kept current by a list and a watch.

The cache never goes back in time, and an object leaves it only when the server has said that it
is gone. Controllers rely on both when they read absence as deletion.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, NoReturn, TypeVar

import structlog
from tenacity import AsyncRetrying, retry_if_exception, stop_before_delay

from hub import clock, metrics
from hub.api.meta import key_of
from hub.api.model import Json
from hub.api.resources import Key, Resource
from hub.errors import ClusterError, RewoundError, TooLargeError, WatchCutError
from hub.kube.client import Cluster
from hub.kube.http.retries import pause_after, pause_for
from hub.pacing import Pace

log = structlog.get_logger()

T = TypeVar("T")

MOST_OBJECTS = 500_000

_EXPIRED = 410
_THROTTLED_SECONDS = 90
_SHORTEST_WATCH_SECONDS = 1
_LONGEST_RETRY_SECONDS = 5

_followed: dict[Cluster, list["Informer[Any]"]] = {}


def watch_age(cluster: Cluster) -> float:
    """Seconds since the stalest of the watches that are followed through this client gave a sign of life."""
    now = clock.monotonic()
    return now - min((informer.heard_at for informer in _followed.get(cluster, ())), default=now)


class Informer(Generic[T]):
    def __init__(
        self,
        cluster: Cluster,
        resource: Resource,
        parse: Callable[[Json], T],
        on_change: Callable[[T | None, T | None], None] = lambda old, new: None,
        *,
        index: Callable[[T], Iterable[Hashable]] = lambda value: (),
        namespace: str = "",
        labels: str = "",
        fields: str = "",
        may_rewind: bool = True,
    ) -> None:
        self.resource = resource
        self._cluster = cluster
        self._parse = parse
        self._on_change = on_change
        self._index = index
        self._namespace = namespace
        self._selectors = {k: v for k, v in (("labelSelector", labels), ("fieldSelector", fields)) if v}
        self._entries: dict[Key, tuple[int, T]] = {}
        self._unreadable: set[Key] = set()
        self._indexed: dict[Hashable, dict[Key, None]] = {}
        self._may_rewind = may_rewind
        self._version = 0
        self.newest = 0
        """The version of the latest list or change that it has taken in. Bookmarks do not reach all watches alike."""
        self.heard_at = clock.monotonic()
        """When its watch was last opened, or gave an event or a bookmark."""
        self._events: AsyncIterator[Json] | None = None

    def get(self, key: Key) -> T | None:
        entry = self._entries.get(key)
        return entry[1] if entry else None

    def named(self, name: str) -> T | None:
        return self.get(Key(self._namespace, name))

    def lookup(self, indexed_by: Hashable) -> list[T]:
        keys = self._indexed.get(indexed_by)
        return [self._entries[key][1] for key in keys] if keys else []

    def count(self, indexed_by: Hashable) -> int:
        return len(self._indexed.get(indexed_by, ()))

    def __iter__(self) -> Iterator[T]:
        return iter([value for _, value in self._entries.values()])

    def has_seen(self, version: int) -> bool:
        """All changes up to that one."""
        return self._version >= version

    def wrote(self, manifest: Json) -> T | None:
        """Takes in the answer to a write, so that the next decision need not wait for the watch.

        Returns it as parsed, if that is what the cache now has.
        """
        metadata, version = manifest["metadata"], _version(manifest)
        # Dropping the last finalizer deletes the object, and the watch will say so.
        if version > self._version and ("deletionTimestamp" not in metadata or metadata.get("finalizers")):
            self._put(manifest)
        entry = self._entries.get(key_of(manifest))
        return entry[1] if entry and entry[0] == version else None

    async def reread(self, key: Key) -> None:
        """Mends an entry whose change the watch will never bring, as when a restore has gone unnoticed."""
        passed = self._version
        manifest, entry = await self._cluster.get(self.resource, key), self._entries.get(key)
        if manifest and entry and entry[0] != _version(manifest) <= passed and entry[0] <= passed:
            self._entries[key] = (0, entry[1])
            self._put(manifest)

    def clear(self) -> None:
        """For when the server has said that the whole kind is gone."""
        for key in list(self._entries):
            self._on_change(self._pop(key), None)
        self._version = self.newest = 0

    async def open(self, busy_seconds: float = 30) -> None:
        """Returns once the cache is fresh and the watch is open."""
        # A CRD that was just made or changed answers 429 until the API server has filled its cache.
        await _patiently(self._list, busy_seconds)
        await _patiently(self._watch, busy_seconds)

    async def follow(self) -> NoReturn:
        """Applies changes until the watch breaks, and raises the cause."""
        with self._being_followed():
            await self._follow()

    async def follow_forever(self) -> NoReturn:
        """For the manager, which the hub cannot do without."""
        with self._being_followed():
            await self._follow_again_and_again()

    @contextmanager
    def _being_followed(self) -> Iterator[None]:
        informers = _followed.setdefault(self._cluster, [])
        informers.append(self)
        try:
            yield
        finally:
            informers.remove(self)
            if not informers:
                del _followed[self._cluster]

    async def _follow(self) -> NoReturn:
        short_watches = 0
        while True:
            started = clock.monotonic()
            try:
                await _patiently(self._watch)
                await self._drain()
            except WatchCutError:
                await _patiently(self._list_if_restored)
            except ClusterError as error:
                if error.status != _EXPIRED:
                    raise
                await _patiently(self._list)
            short_watches = short_watches + 1 if clock.monotonic() - started < _SHORTEST_WATCH_SECONDS else 0
            if short_watches == 3:
                raise ClusterError(f"the watch on {self.resource.plural} keeps ending at once")

    async def _follow_again_and_again(self) -> NoReturn:
        delay = 0.0
        while True:
            started = clock.monotonic()
            try:
                if delay:
                    await self._list()  # A watch from a version that a restored server has not reached stays silent.
                await self._follow()
            except ClusterError as error:
                lasted = clock.monotonic() - started > _LONGEST_RETRY_SECONDS
                delay = 0.1 if lasted else min(2 * delay + 0.1, _LONGEST_RETRY_SECONDS)
                metrics.MANAGER_BROKEN_WATCHES.inc()
                log.warning("watch broke", resource=self.resource.plural, error=str(error))
                await asyncio.sleep(max(delay, pause_after(error)))

    async def _list_if_restored(self) -> None:
        """A watch from a version that a restored server has not reached would stay silent. This asks for no object."""
        nothing, known = {"fieldSelector": "metadata.name=-"}, self._highest_version()
        empty_list = await self._cluster.call("GET", self.resource.path(self._namespace), query=nothing)
        if _version(empty_list) < known:
            await self._list()

    def _highest_version(self) -> int:
        """While the watch lags, the answers to the hub's own writes are ahead of it."""
        return max(self._version, self.newest)

    async def _list(self) -> None:
        listed: set[Key] = set()
        pace, known = Pace(), self._highest_version()
        version = count = 0
        async for page in self._cluster.pages(self.resource, self._namespace, self._selectors):
            version = _version(page)
            if version < known or any(self._has_gone_back(each, version) for each in page["items"] or ()):
                if not self._may_rewind:
                    raise RewoundError(f"the manager's {self.resource.plural} have gone back to an earlier state")
                # The cluster was restored from a backup, so the versions in the cache mean nothing.
                self._version = self.newest = known = 0
                self._entries = {key: (0, value) for key, (_, value) in self._entries.items()}
            for manifest in page["items"] or ():
                listed.add(key_of(manifest))
                self._put(manifest)
                await pace.keep()
            if (count := count + max(1, len(page["items"] or ()))) > MOST_OBJECTS:
                raise TooLargeError(f"the server lists more {self.resource.plural} than the limit of {MOST_OBJECTS}")
        for key in sorted(self._entries.keys() - listed):
            self._remove(key, version)
        self._unreadable &= listed
        self._version, self.newest = version, max(self.newest, version)

    def _has_gone_back(self, listed: Json, list_version: int) -> bool:
        """It is older than the cache has it, or was seen to be deleted."""
        if entry := self._entries.get(key := key_of(listed)):
            return _version(listed) < entry[0] <= list_version
        return key not in self._unreadable and _version(listed) <= self._version

    async def _watch(self) -> AsyncIterator[Json]:
        if self._events is None:
            version = str(self._version)
            self._events = await self._cluster.watch(self.resource, self._namespace, self._selectors, version)
            self.heard_at = clock.monotonic()
        return self._events

    async def _drain(self) -> None:
        try:
            async for event in await self._watch():
                self.heard_at = clock.monotonic()
                manifest = event["object"]
                if event["type"] == "DELETED":
                    self._remove(key_of(manifest), _version(manifest))
                elif event["type"] != "BOOKMARK":
                    self._put(manifest)
                self._version = _version(manifest)
                if len(self._entries) > MOST_OBJECTS:
                    raise TooLargeError(f"the server has more {self.resource.plural} than the limit of {MOST_OBJECTS}")
        finally:
            self._events = None

    def _put(self, manifest: Json) -> None:
        key, version = key_of(manifest), _version(manifest)
        self.newest = max(self.newest, version)
        if key in self._entries and self._entries[key][0] >= version:
            return
        manifest["metadata"].pop("managedFields", None)
        try:
            new = self._parse(manifest)
        except Exception:
            # One bad object must not stop the watch, and unreadable is not gone: the old value stays.
            log.exception("cannot read an object", kind=self.resource.kind, name=str(key))
            self._unreadable.add(key)
            return
        old = self._pop(key)
        self._entries[key] = (version, new)
        for indexed_by in self._index(new):
            self._indexed.setdefault(indexed_by, {})[key] = None
        self._on_change(old, new)

    def _remove(self, key: Key, version: int) -> None:
        self.newest = max(self.newest, version)
        self._unreadable.discard(key)
        if key in self._entries and self._entries[key][0] <= version:
            self._on_change(self._pop(key), None)

    def _pop(self, key: Key) -> T | None:
        if key not in self._entries:
            return None
        _, value = self._entries.pop(key)
        for indexed_by in set(self._index(value)):
            del self._indexed[indexed_by][key]
            if not self._indexed[indexed_by]:
                del self._indexed[indexed_by]
        return value


async def _patiently(step: Callable[[], Awaitable[object]], seconds: float = _THROTTLED_SECONDS) -> None:
    is_throttling = retry_if_exception(lambda error: isinstance(error, ClusterError) and error.is_throttling)
    async for attempt in AsyncRetrying(
        retry=is_throttling, stop=stop_before_delay(seconds), wait=pause_for, reraise=True
    ):
        with attempt:
            await step()


def _version(manifest: Json) -> int:
    """Within one resource, Kubernetes' versions are integers that only grow."""
    return int(manifest["metadata"]["resourceVersion"])
