"""Answers a node's pulls with the images that it has already.

An image without a tag, such as `busybox`, is pulled for every pod. A pull asks for the manifest's digest, and fetches
only what the node lacks, so nothing but manifests is served.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from hub.sandbox.layout import Sandbox
from hub.sandbox.real_nodes import addresses, images
from hub.sandbox.real_nodes.namespaces import Namespaces
from hub.sandbox.real_nodes.tools import Tools


@asynccontextmanager
async def mirroring(sandbox: Sandbox, cluster: str, inside: Namespaces, tools: Tools) -> AsyncIterator[None]:
    async def manifest(request: web.Request) -> web.Response:
        node, repository, tag = (request.match_info[part] for part in ("node", "repository", "tag"))
        if node not in sandbox.shape.real_node_names(cluster):
            raise web.HTTPNotFound
        name = f"{request.query.get('ns')}/{repository}:{tag}"
        if not (found := await asyncio.to_thread(images.manifest_of, sandbox, tools, node, name)):
            raise web.HTTPNotFound
        headers = {"Docker-Content-Digest": found.digest}
        return web.Response(body=found.content, content_type=found.media_type, headers=headers)

    app = web.Application()
    app.router.add_get("/{node}/{repository:.+}/manifests/{tag}", manifest)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        listener = inside.new_socket()
        listener.bind(addresses.MIRROR)
        await web.SockSite(runner, listener).start()
        yield
    finally:
        await runner.cleanup()
