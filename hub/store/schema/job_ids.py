"""SQL for the ids of a submission's jobs, as `lifecycle.model.backlog` makes them. Each argument is an expression."""


def job_id_of(submission_id: str, number: str) -> str:
    return f"(left({submission_id}::text, 28) || lpad(to_hex({number}), 8, '0'))::uuid"


def submission_of(job_id: str) -> str:
    return job_id_of(job_id, "0")


def number_of(job_id: str) -> str:
    return f"('x' || right({job_id}::text, 8))::bit(32)::integer"


def of_submission(job_id: str, submission_id: str) -> str:
    """A condition that an index on the id can serve."""
    return f"{job_id} BETWEEN {submission_id} AND (left({submission_id}::text, 28) || 'ffffffff')::uuid"
