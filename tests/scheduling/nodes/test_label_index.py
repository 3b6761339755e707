from hypothesis import given
from hypothesis import strategies as st

from hub.api.selectors import Requirement
from hub.jobs.pods.constraints import Constraints, Taint, Toleration
from hub.scheduling.nodes.label_index import LabelIndex
from tests.support.objects.values import node


def tuples(elements):
    return st.lists(elements, max_size=3).map(tuple)


KEYS, VALUES = st.sampled_from("abc"), st.sampled_from(["1", "2", "x", ""])
OPERATORS = st.sampled_from(["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt", "Other"])
SELECTORS = tuples(st.builds(Requirement, KEYS, OPERATORS, tuples(VALUES)))
CONSTRAINTS = st.builds(Constraints, SELECTORS, tuples(SELECTORS), tuples(st.builds(Toleration, KEYS)))
TAINTS = tuples(st.builds(Taint, KEYS, st.just(""), st.just("NoSchedule")))


@given(st.lists(st.tuples(st.dictionaries(KEYS, VALUES), TAINTS), max_size=8), st.lists(CONSTRAINTS, min_size=5))
def test_it_finds_the_nodes_that_trying_each_one_would(described, wanted):
    nodes = {str(number): node(str(number), *each) for number, each in enumerate(described)}
    index = LabelIndex(nodes)
    for constraints in wanted:
        assert index.suiting(constraints) == {name for name, each in nodes.items() if each.suits(constraints)}
