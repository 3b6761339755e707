"""The in-memory API server's paths, discovery and watches, as the hub's own client calls them."""

import asyncio
from collections import defaultdict
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

import orjson

from tests.simulation.infrastructure.api_server import RefusedError, key_of, label, merged


class Request(NamedTuple):
    method: str
    root: str
    plural: str
    key: tuple[str, str]
    subresource: str
    query: dict
    body: dict | None

    @classmethod
    def of(cls, method, url, body):
        return cls(method, *_parsed(url), orjson.loads(orjson.dumps(body)))

    @property
    def is_write(self):
        return self.method != "GET" and not self.plural.endswith("reviews") and "dryRun" not in self.query

    @property
    def subject(self):
        return key_of(self.body) if self.method == "POST" else self.key

    def __str__(self):
        return " ".join(filter(None, (self.method, self.plural, "/".join(self.subject).strip("/"), self.subresource)))


@lru_cache(maxsize=4096)
def _parsed(url):
    parts = urlsplit(url)
    steps = parts.path.strip("/").split("/")
    length = 2 if steps[0] == "api" else 3
    root, steps, namespace = "/" + "/".join(steps[:length]), steps[length:], ""
    if len(steps) > 2 and steps[0] == "namespaces":
        namespace, steps = steps[1], steps[2:]
    plural, name, subresource = [*steps, "", "", ""][:3]
    return root, plural, (namespace, name), subresource, dict(parse_qsl(parts.query))


class Response:
    """What the hub's client uses of aiohttp's response. The body may still be on its way."""

    def __init__(self, status, *chunks, is_complete=True):
        self.status = status
        self.headers = {}
        self.content = self
        self.is_open = not is_complete
        self.is_stalled = False
        self._chunks = list(chunks)
        self._error = None
        self._news = asyncio.Event()

    @property
    def is_read(self):
        return not self._chunks

    def send(self, chunk):
        self._chunks.append(chunk)
        self._news.set()

    def stall(self, *, is_stalled):
        self.is_stalled = is_stalled
        self._news.set()

    def end(self):
        self.is_open = False
        self._news.set()

    def fail(self, error):
        """What has not been read is lost."""
        self._chunks, self._error, self.is_stalled = [], error, False
        self.end()

    def close(self):
        if self.is_open:
            self.fail(ConnectionResetError())

    async def iter_any(self):
        while self._chunks or self.is_open:
            if self._chunks and not self.is_stalled:
                chunk, self._chunks = b"".join(self._chunks), []
                yield chunk
            else:
                self._news.clear()
                await self._news.wait()
        if self._error:
            raise self._error


def refusal(code, message):
    return Response(code, orjson.dumps({"kind": "Status", "code": code, "message": message}))


def _selector(request):
    labels = [term.partition("=") for term in request.query.get("labelSelector", "").split(",") if term]
    fields = [term.partition("=") for term in request.query.get("fieldSelector", "").split(",") if term]

    def selects(manifest):
        if manifest is None or request.key[0] not in ("", key_of(manifest)[0]):
            return False
        for name, equals, value in labels:
            if label(manifest, name) != value if equals else label(manifest, name) is None:
                return False
        for path, _, value in fields:
            part, field = path.removesuffix("!").split(".")
            if (manifest.get(part, {}).get(field) == value) == path.endswith("!"):
                return False
        return True

    return selects


class _Watch(Response):
    def __init__(self, request):
        super().__init__(200, is_complete=False)
        self._selects = _selector(request)
        self._since = int(request.query["resourceVersion"])

    def report(self, change):
        was, is_now = self._selects(change.old), self._selects(change.new)
        if change.version <= self._since or not (was or is_now):
            return
        if is_now:
            self.event("MODIFIED" if was else "ADDED", change.new)
        else:
            self.event("DELETED", merged(change.old, {"metadata": {"resourceVersion": str(change.version)}}))

    def event(self, type_, manifest):
        self.send(orjson.dumps({"type": type_, "object": manifest}) + b"\n")


class Rest:
    def __init__(self, api, resources, denied=()):
        """`denied` are the verbs and plurals that access reviews refuse."""
        self._api = api
        self._denied = denied
        self._served = defaultdict(list)
        for resource in resources:
            self._served[resource.root].append(resource.plural)
        self._watches = defaultdict(list)
        api.observers.append(self._report)

    def watches(self):
        return [watch for watches in self._watches.values() for watch in watches if watch.is_open]

    def answer(self, request):
        try:
            found = self._route(request)
        except RefusedError as error:
            return refusal(error.code, str(error))
        return found if isinstance(found, Response) else Response(200, orjson.dumps(found))

    def _route(self, request):
        if request.root == "/version":
            return {}
        if request.root == "/apis":
            versions = (root.split("/")[2:] for root in self._served if root.startswith("/apis/"))
            return {"groups": [{"name": group, "versions": [{"version": version}]} for group, version in versions]}
        if request.root not in self._served or request.plural not in ("", *self._served[request.root]):
            raise RefusedError(404, "the server could not find the requested resource")
        if not request.plural:
            return {"resources": [{"name": plural} for plural in self._served[request.root]]}
        if request.plural.endswith("accessreviews"):
            asked = request.body["spec"]["resourceAttributes"]
            return {"status": {"allowed": (asked["verb"], asked["resource"]) not in self._denied}}
        return self._read(request) if request.method == "GET" else self._write(request)

    def _read(self, request):
        if request.key[1]:
            found = self._api.existing(request.plural, request.key)
            return Response(200, b"a line of the log\n") if request.subresource == "log" else found
        if "watch" in request.query:
            return self._watch(request)
        objects = self._api.objects[request.plural]
        items = list(filter(_selector(request), map(objects.get, sorted(objects))))
        return {"metadata": {"resourceVersion": str(self._api.version)}, "items": items}

    def _write(self, request):
        api, plural, key, body = self._api, request.plural, request.key, request.body
        if request.method == "POST":
            return api.create(plural, body, dry_run="dryRun" in request.query)
        if request.method == "PUT":
            return api.replace_status(plural, key, body)
        if request.method == "DELETE":
            uid = body.get("preconditions", {}).get("uid")
            return api.delete(plural, key, body["propagationPolicy"], uid, body["gracePeriodSeconds"])
        if "force" in request.query and api.get(plural, key) is None:  # A server-side apply.
            return api.create(plural, body)
        return api.patch(plural, key, body, request.subresource)

    def _watch(self, request):
        watch = _Watch(request)
        try:
            for change in self._api.changes_since(request.plural, int(request.query["resourceVersion"])):
                watch.report(change)
        except RefusedError as error:
            watch.event("ERROR", {"code": error.code, "message": str(error)})
            watch.end()
        self._watches[request.plural] = [each for each in (*self._watches[request.plural], watch) if each.is_open]
        asyncio.get_running_loop().call_later(int(request.query["timeoutSeconds"]), watch.end)
        return watch

    def _report(self, plural, change):
        for watch in self._watches[plural]:
            if watch.is_open:
                watch.report(change)
