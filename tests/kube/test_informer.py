import asyncio
import gc
import uuid

import aiohttp
import pytest

from hub.api.meta import Meta, new_object
from hub.api.resources import NAMESPACES, SECRETS, Key
from hub.errors import ClusterError
from hub.kube.credentials.own_kubeconfig import connect_trusted
from hub.kube.informer import Informer, watch_age


@pytest.fixture
async def cluster(sandbox):
    client = await connect_trusted(str(sandbox.kubeconfig()))
    yield client
    await client.close()


@pytest.fixture
async def namespace(cluster):
    return (await cluster.create(NAMESPACES, new_object(NAMESPACES, f"informer-{uuid.uuid4().hex}")))["metadata"][
        "name"
    ]


async def test_a_late_answer_to_a_write_does_not_bring_a_deleted_object_back(cluster, namespace):
    events = asyncio.Queue()
    informer = Informer(cluster, SECRETS, Meta.of, lambda old, new: events.put_nowait(new), namespace=namespace)
    await informer.open()
    following = asyncio.create_task(informer.follow())
    created = await cluster.create(SECRETS, new_object(SECRETS, "a", namespace))
    await cluster.delete(SECRETS, Meta.of(created))
    assert [await events.get(), await events.get()] == [Meta.of(created), None]

    informer.wrote(created)
    assert informer.named("a") is None
    following.cancel()
    await asyncio.wait([following])


async def test_a_new_list_notices_deletions_and_skips_what_it_cannot_read(cluster, namespace):
    created = [await cluster.create(SECRETS, new_object(SECRETS, name, namespace)) for name in ("1", "2", "bad")]
    informer = Informer(
        cluster, SECRETS, lambda secret: int(secret["metadata"]["name"]), namespace=namespace, may_rewind=False
    )
    await informer.open()
    assert list(informer) == [1, 2]
    await cluster.delete(SECRETS, Meta.of(created[0]))
    await informer.open()
    assert list(informer) == [2]


async def test_closing_the_client_closes_a_watch_that_nobody_has_begun_to_read(cluster, namespace):
    def open_answers():
        answers = (each for each in gc.get_objects() if type(each) is aiohttp.ClientResponse)
        return [each for each in answers if namespace in each.url.path and each.connection]

    informer = Informer(cluster, SECRETS, Meta.of, namespace=namespace)
    await informer.open()
    assert len(open_answers()) == 1
    await cluster.close()
    assert open_answers() == []


async def test_no_write_reaches_another_object_that_took_the_name(cluster, namespace):
    earlier = Meta.of(await cluster.create(SECRETS, new_object(SECRETS, "a", namespace)))
    await cluster.delete(SECRETS, earlier)
    later = await cluster.create(SECRETS, new_object(SECRETS, "a", namespace))

    await cluster.delete(SECRETS, earlier)
    with pytest.raises(ClusterError):
        await cluster.patch(SECRETS, earlier, {"data": {"a": ""}}, if_unchanged=False)
    assert await cluster.get(SECRETS, Key(namespace, "a")) == later


async def test_the_watch_age_is_that_of_the_stalest_watch_that_is_followed(cluster, namespace):
    changed = asyncio.Event()
    busy = Informer(cluster, SECRETS, Meta.of, lambda old, new: changed.set(), namespace=namespace)
    idle = Informer(cluster, SECRETS, Meta.of, namespace=namespace, fields="metadata.name=other")
    for informer, age in ((busy, 2000), (idle, 1000)):
        await informer.open()
        informer.heard_at -= age
    following = [asyncio.create_task(busy.follow()), asyncio.create_task(idle.follow_forever())]
    await asyncio.sleep(0)
    assert watch_age(cluster) >= 2000
    await cluster.create(SECRETS, new_object(SECRETS, "a", namespace))
    await changed.wait()
    assert 1000 <= watch_age(cluster) < 2000

    for task in following:
        task.cancel()
    await asyncio.wait(following)
    assert watch_age(cluster) == 0
