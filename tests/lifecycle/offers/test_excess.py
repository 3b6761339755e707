from datetime import timedelta

from hub.lifecycle.offers import excess
from hub.lifecycle.offers.worker_limits import WorkerLimits
from tests.support.objects.values import GPU, NOW

LATER = NOW + timedelta(minutes=59)
USAGE = {GPU: 8}


def after(*changes):
    reductions = ()
    for at, gpus in changes:
        reductions = excess.revised(reductions, WorkerLimits(offered={GPU: gpus}), USAGE, at)
    return reductions


def test_each_reduction_has_its_own_deadline():
    reductions = after((NOW, 6), (NOW + timedelta(minutes=1), 6), (LATER, 2))
    assert [each.at for each in reductions] == [NOW, LATER]
    assert [excess.due(reductions, {GPU: 2}, made_by) for made_by in (NOW, LATER)] == [{GPU: 6}, {GPU: 2}]


def test_an_offer_that_grows_again_takes_the_reduction_back():
    assert excess.due(after((NOW, 2), (LATER, 6)), {GPU: 6}, NOW) == {GPU: 6}
    assert after((NOW, 2), (LATER, 8)) == ()


def test_no_more_go_than_must():
    running = {"cpu only": {"cpu": 1}, "small": {GPU: 1}, "large": {GPU: 8}, "oldest": {GPU: 4}}
    assert excess.victims(running, {GPU: 5}) == ["large"]
    assert excess.victims(running, {GPU: 4}) == ["small", "large"]
