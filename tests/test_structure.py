"""Rules for the source that neither ruff nor import-linter can state."""

import ast
from pathlib import Path

import pytest

from hub.lifecycle.model.phases import SUCCESSORS

HUB = Path(__file__).parents[1] / "hub"
SEARCHES = {"startswith", "endswith", "search", "match", "fullmatch", "find", "findall"}


def places(is_meant):
    return {
        path.relative_to(HUB).as_posix()
        for path in HUB.rglob("*.py")
        if any(map(is_meant, ast.walk(ast.parse(path.read_text()))))
    }


def is_message(node):
    return ast.unparse(node).endswith(("message", "['message']", "str(error)"))


def reads_a_message(node):
    if isinstance(node, ast.Compare):
        return any(map(is_message, (node.left, *node.comparators)))
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr in SEARCHES:
        return any(map(is_message, (node.func.value, *node.args)))
    return False


@pytest.mark.parametrize(
    "code",
    ["cause.message == other", "'quota' in str(error)", "a.message.startswith(B)", "re.search(pattern, message)"],
)
def test_the_rule_on_messages_knows_a_breach(code):
    assert reads_a_message(ast.parse(code).body[0].value)


def test_no_decision_reads_a_message():
    assert places(reads_a_message) == {
        # The edges at which other systems' words become fields.
        "api/preemption_messages.py",
        "kube/http/answers.py",
        "server/serve.py",
        # These only notice that a text which they show or log has changed.
        "controllers/workers/cluster_profiles.py",
        "controllers/workers/caches/pod_tracker.py",
    }


def test_phases_are_made_only_by_the_moves_and_read_back_by_the_store():
    names = {phase.__name__ for phase in SUCCESSORS}
    made_in = places(lambda node: isinstance(node, ast.Call) and ast.unparse(node.func) in names)
    assert made_in == {"lifecycle/model/workload.py", "lifecycle/transitions/moves.py", "store/state/workloads.py"}
