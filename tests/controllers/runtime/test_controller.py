import pytest

from hub.controllers.leader.term import Term
from hub.controllers.runtime.controller import Controller
from hub.controllers.runtime.topics import Committed
from hub.lifecycle.model.workload import WorkloadChange
from tests.support.objects.values import NOW, record


@pytest.mark.parametrize("context", [{"virtualNodes": {"enable": True}}], indirect=True)
def test_a_term_makes_every_controller_that_there_is(context):
    Term(context)
    assert set(context.controllers) == {k for k in Controller.__subclasses__() if k.__module__.startswith("hub.")}


def test_a_controller_is_made_once_and_comes_after_those_that_it_uses(context):
    class Used(Controller):
        pass

    class User(Controller):
        def __init__(self, context):
            super().__init__(context)
            self.used = context.use(Used)

    assert context.use(User).used is context.use(Used)
    assert list(context.controllers) == [Used, User]


async def test_an_error_over_one_change_reports_that_workload_and_the_others_are_still_heard(context):
    heard, bad, good = [], record("bad"), record("good")
    context.on_each_change(lambda change: heard.append(1 / (change.new is good)))
    changes = [WorkloadChange(None, workload, NOW) for workload in (bad, good)]
    context.topics.committed.publish(Committed([], changes, has_new_policy=False))
    assert (heard, list((await context.dirty_set.take()).faults)) == ([1], [bad.key])
