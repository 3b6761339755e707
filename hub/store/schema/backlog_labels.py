"""SQL for the labels that a job in the backlog will have on the manager, which is what a selector is held against."""

from hub.api import keys

ADDED_LABELS = (keys.PRIORITY_CLASS, keys.QUEUE_NAME, keys.SUBMISSION)
"""The hub gives a job these as it leaves the backlog, so its manifest may lack them."""


def labels_of(job: str, group: str, submission_name: str) -> str:
    """As jsonb. `job` and `group` are the aliases of its two rows, and `submission_name` is an expression."""
    # jsonb cannot hold NUL, which an argument may have and a label may not.
    own = rf"replace({job}.manifest, '\u0000', '\u0020')::json #>> '{{metadata,labels}}'"
    return f"""(coalesce({own}, '{{}}')::jsonb || jsonb_strip_nulls(jsonb_build_object(
        '{keys.PRIORITY_CLASS}', {group}.priority_class, '{keys.QUEUE_NAME}', {group}.local_queue,
        '{keys.SUBMISSION}', {submission_name})))"""
