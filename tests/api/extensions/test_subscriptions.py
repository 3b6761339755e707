import pytest

from hub.api import keys
from hub.api.extensions.subscriptions import ENDINGS, Choice, Events, Subscription, parse_events, parse_receivers
from hub.api.validation import unused


@pytest.mark.parametrize(
    ("text", "events"),
    [
        ("failed", Events((Choice.FAILED,))),
        ("ended, failed,", Events(ENDINGS)),
        ("waiting", Events((Choice.WAITING,), 3600)),
        ("budget\r\nwaiting = 1h30m\r\n", Events((Choice.WAITING, Choice.BUDGET), 5400)),
        ("each-job,failed", Events((Choice.FAILED, Choice.EACH_JOB))),
    ],
)
def test_events_are_read_as_people_write_them(text, events):
    assert parse_events(text) == events


@pytest.mark.parametrize(
    ("parse", "text", "error"),
    [
        (parse_events, "", "must name events"),
        (parse_events, "Failed", "'Failed' must be one of ended, succeeded"),
        (parse_events, "failed=2h", "must be one of"),
        (parse_events, "waiting=2", "is not a duration"),
        (parse_events, "waiting=0", "from 1s to 3650d"),
        (parse_events, "waiting=1h,waiting=2h", "twice"),
        (parse_events, "each-job", "needs one of ended"),
        (parse_receivers, " ", "list of receivers' names"),
        (parse_receivers, "a,b,c,d,e,f", "names 6 receivers, and may name 5"),
        (parse_receivers, "a," * 2000, "may have 2000 characters"),
    ],
)
def test_a_mistake_is_named(parse, text, error):
    with pytest.raises(ValueError, match=error):
        parse(text)


def test_what_has_slipped_past_the_webhook_raises_nothing():
    assert Subscription.of({keys.NOTIFY: "chat, chat", keys.NOTIFY_ON: "fialed"}) == Subscription(("chat",))
    assert Subscription.of({keys.NOTIFY: "https://example.com"}) is None


def test_events_without_a_receiver_earn_a_warning():
    queue = {"kind": "LocalQueue", "metadata": {"annotations": {keys.NOTIFY_ON: "failed"}}}
    assert [f"it needs {keys.NOTIFY} beside it" in each for each in unused.warnings(queue)] == [True]
