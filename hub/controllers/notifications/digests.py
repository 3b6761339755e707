"""One notification in place of many. It counts every one of them, so that none is lost in silence."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime

from hub.api.meta import readable_time, timestamp
from hub.api.model import Json
from hub.controllers.notifications.messages import Message
from hub.store.notifications.outbox import Notification

_DIGEST = "digest"
_MOST_NAMED = 20


def digest(folded: Sequence[Notification], occasion: str) -> Message:
    """Of one namespace, the oldest first. An earlier digest may be among them."""
    parts = [each.details[_DIGEST] if each.event == _DIGEST else _as_digest(each) for each in folded]
    counts, namespace = Counter[str](), folded[0].namespace
    for part in parts:
        counts.update(part["counts"])
    since, until = min(part["since"] for part in parts), max(part["until"] for part in parts)
    first = [entry for part in parts for entry in part["first"]][:_MOST_NAMED]
    details = {"namespace": namespace, "since": since, "until": until, "counts": dict(counts), "first": first}
    figures = ", ".join(f"{count:,} {event}" for event, count in sorted(counts.items()))
    text = (
        f"{counts.total():,} more events in {namespace} since {readable_time(datetime.fromisoformat(since))}, "
        f"too many to send one by one: {figures}. `hub jobs` lists the jobs"
    )
    return Message(_DIGEST, occasion, namespace, text, {_DIGEST: details}, namespace)


def _as_digest(single: Notification) -> Json:
    at, first = timestamp(single.at), [{"event": single.event, "name": single.subject}]
    return {"since": at, "until": at, "counts": {single.event: 1}, "first": first}
