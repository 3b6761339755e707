"""A leader that works for hours must not keep anything for each job that has come and gone."""

import asyncio
from collections import Counter, deque
from enum import Enum

import pytest

from hub.controllers.leader import election
from hub.controllers.leader.term import Term
from tests.simulation.actors.chains import Chains
from tests.simulation.actors.notifications import Receivers
from tests.simulation.actors.tenants import Mix, Tenants
from tests.simulation.run import play

JOBS = 20
MIX = Mix(backlog_share=0.1, burst=4, changed_share=0.3)
QUIET_SECONDS = 30
# An attempt whose logs were kept is remembered for five minutes, which would take long to wait for.
SETTINGS = {"history": {"logs": {"enable": False}}}


def attributes_of(instance):
    slots = (name for kind in type(instance).__mro__ for name in getattr(kind, "__slots__", ()))
    return getattr(instance, "__dict__", {}) | {name: getattr(instance, name, None) for name in slots}


def entries_by_attribute(root):
    """Of every collection that the hub's own objects lead to."""
    entries, visited, unvisited = Counter(), set(), [("", root)]
    while unvisited:
        attribute, value = unvisited.pop()
        if id(value) in visited or isinstance(value, Enum):
            continue
        visited.add(id(value))
        if isinstance(value, dict | list | set | deque | tuple):
            entries[attribute] += 0 if isinstance(value, tuple) else len(value)
            unvisited += [(attribute, each) for each in (value.values() if isinstance(value, dict) else value)]
        elif type(value).__module__.startswith("hub."):
            unvisited += [(f"{type(value).__name__}.{name}", each) for name, each in attributes_of(value).items()]
    return entries


@pytest.fixture
def contexts(monkeypatch):
    """Of the terms that have begun."""
    begun = []

    def begin(context):
        begun.append(context)
        return Term(context)

    monkeypatch.setattr(election, "Term", begin)
    return begun


def test_nothing_in_the_leader_grows_with_the_jobs_that_have_left_the_manager(virtual_postgres, contexts):
    async def scenario(world):
        tenants = Tenants(world, MIX)
        tenants._add_other_peoples_jobs = lambda: None  # It can do so only once.
        chains = Chains(world, tenants)
        Receivers(world, tenants)

        async def entries_after_more_jobs():
            await asyncio.gather(tenants.work(JOBS, seconds=20), chains.work(seconds=10))
            for _ in range(10):
                await asyncio.sleep(3)
                await tenants.mend()
                await chains.mend()
            for job in tenants.jobs.values():
                tenants.delete(job)
            await asyncio.sleep(QUIET_SECONDS)
            return entries_by_attribute(contexts[-1])

        before, after = await entries_after_more_jobs(), await entries_after_more_jobs()
        assert len(contexts) == 1
        assert before["Informer._entries"] > 0
        assert {attribute: more for attribute, more in (after - before).items() if more >= JOBS / 2} == {}

    play(virtual_postgres, scenario, SETTINGS)
