from datetime import timedelta

import pytest

from hub.api import keys
from hub.errors import InvalidObjectError
from hub.jobs.dependencies import MOST_NAMES, SUBMISSION, Dependencies, Target, from_text
from hub.jobs.registry import DEFAULT_KINDS
from hub.lifecycle.dependencies.dependent import GRACE, MOST_NAMES_IN_A_PASS, Dependent, oldest_first
from hub.lifecycle.dependencies.judgement import judge
from hub.lifecycle.dependencies.standing import Standing, meant_by
from hub.lifecycle.model.verdict import Verdict
from tests.support.objects.values import NOW

EARLIER, SOON, LATER = NOW - timedelta(days=1), NOW + GRACE / 2, NOW + timedelta(hours=1)
WAITS, FAILED, NOT_FOUND, CYCLE = "AwaitingDependencies", "DependencyFailed", "DependencyNotFound", "DependencyCycle"


def ended(name, failure="", at=SOON, kind="Job"):
    return Standing(kind, name, at, failure=failure)


def running(name, *parts, failure="", kind="Job"):
    return Standing(kind, name, NOW, parts or (name,), failure)


def verdicts(waiting, *standings, now=LATER):
    """`waiting` has for each job its verdict so far, or its dependencies as "after;after-any"."""
    dependents = {
        name: Dependent(name, NOW, Verdict.first(each) if isinstance(each, str) else each)
        for name, each in waiting.items()
    }
    known = {each.name: each for each in (*map(running, waiting), *standings)}
    targets = {t: known.get(t.name) for each in dependents.values() for t in each.dependencies.targets}
    return {dependent.id: verdict for dependent, verdict in judge(dependents, targets, now)}


def reasons(*arguments, **options):
    return {name: each.cause and each.cause.reason for name, each in verdicts(*arguments, **options).items()}


@pytest.mark.parametrize(
    ("standing", "after", "after_any"),
    [
        (running("a"), WAITS, WAITS),
        (ended("a"), None, None),
        (ended("a", at=EARLIER), None, None),
        (ended("a", "failed"), FAILED, None),
        (running("a", "one", failure="has a job that failed", kind=SUBMISSION), FAILED, WAITS),
        (ended("other"), NOT_FOUND, NOT_FOUND),
    ],
)
def test_what_each_ending_means_for_each_form(standing, after, after_any):
    assert reasons({"b": "a;", "c": ";a"}, standing) == {"b": after, "c": after_any}


def test_all_names_must_be_met_and_the_worst_is_told():
    (verdict,) = verdicts({"d": "a,b,c;"}, running("a"), ended("b", "was cancelled"), ended("c")).values()
    assert verdict.cause.message == (
        "It waits for job b, which was cancelled (1 more of its dependencies is not met either). "
        "Run that again with `hub rerun`, or cancel this job"
    )


def test_a_job_gets_its_place_when_its_dependencies_are_met():
    assert verdicts({"b": "a;"}, ended("a")) == {"b": Verdict("a;", met_at=LATER)}


@pytest.mark.parametrize("standing", [ended("other"), ended("a", at=EARLIER), ended("a", "failed", EARLIER)])
def test_just_after_submission_a_name_may_be_that_of_a_job_yet_to_come(standing):
    assert reasons({"b": "a;", "c": ";a"}, standing, now=SOON) == {"b": WAITS, "c": WAITS}


def test_a_job_that_ends_after_the_submission_counts_at_once():
    assert reasons({"b": "a;"}, ended("a"), now=SOON) == {"b": None}


def test_a_failure_passes_down_the_chain_and_lets_its_clean_up_run():
    chain = {"clean-up": ";c", "c": "b;", "b": "a;", "report": "clean-up;"}
    assert reasons(chain, ended("a", "failed")) == {"b": FAILED, "c": FAILED, "clean-up": None, "report": WAITS}
    assert "job b, which cannot start since job a failed" in verdicts(chain, ended("a", "failed"))["c"].cause.message


def test_an_unknown_name_holds_up_the_clean_up_too():
    assert reasons({"b": "typo;", "clean-up": ";b"}) == {"b": NOT_FOUND, "clean-up": NOT_FOUND}


def test_a_submission_has_not_ended_while_any_of_its_jobs_can_run():
    sweep = running("sweep", "b", "x", kind=SUBMISSION)
    assert reasons({"b": "a;", "c": ";sweep"}, ended("a", "failed"), sweep) == {"b": FAILED, "c": WAITS}


def test_a_cycle_stops_its_members_and_those_behind_it_and_no_others():
    waiting = {"a": "b;", "b": ";a", "behind": "b;", "own": "own;", "inside": "sweep;", "free": "x;"}
    found = reasons(waiting, running("sweep", "inside", "y", kind=SUBMISSION), ended("x"))
    assert found == dict.fromkeys(waiting, CYCLE) | {"free": None}


def test_a_chain_of_any_length_is_judged_in_one_pass():
    chain = {f"s{number}": f"s{number - 1};" for number in range(3000, 0, -1)}
    assert set(reasons(chain, ended("s0", "failed")).values()) == {FAILED}


@pytest.mark.parametrize(
    ("standing", "reason"),
    [(ended("a", at=EARLIER), FAILED), (ended("other"), FAILED), (running("a"), WAITS), (ended("a", at=LATER), None)],
)
def test_only_a_later_run_makes_up_for_a_failure_that_the_history_has_forgotten(standing, reason):
    assert reasons(verdicts({"b": "a;"}, ended("a", "was cancelled")), standing) == {"b": reason}


def test_each_failure_is_remembered_and_a_forgotten_one_has_still_ended():
    failures = (ended("a", "failed"), ended("b", "was cancelled"))
    before = verdicts({"both": "a,b;", "any": ";b,long"}, *failures, running("long"))
    assert reasons(before, ended("a", at=LATER), ended("long")) == {"both": FAILED, "any": None}


def test_past_a_limit_the_newest_jobs_of_a_namespace_are_put_off_and_say_so():
    fan_in = Verdict.first(",".join(f"j{number}" for number in range(MOST_NAMES)) + ";")
    most = MOST_NAMES_IN_A_PASS // MOST_NAMES
    dependents = [Dependent(str(age), NOW - timedelta(seconds=age), fan_in) for age in range(most + 2)]
    put_off = {each.id: verdict.cause.message for each, verdict in oldest_first(dependents) if verdict}
    assert set(put_off) == {"0", "1"}
    assert "20,000 names" in put_off["0"]


@pytest.mark.parametrize(
    ("said", "meant"),
    [("a", "submission"), ("submission/a", "submission"), ("Job/a", "Job"), ("jobs.batch/a", "Job"), ("tfjob/a", None)],
)
def test_a_name_means_what_has_not_ended_or_else_what_ended_last(said, meant):
    namesakes = [ended("a", at=EARLIER), ended("a", "failed"), running("a", "x", kind=SUBMISSION)]
    found = meant_by(Target.parse(said), namesakes, DEFAULT_KINDS)
    assert (found and found.kind) == meant
    assert found not in namesakes[:1]


def test_names_are_read_as_people_type_them():
    typed = Dependencies.of({keys.AFTER: " a, Job/b,\n  submission/c,a,", keys.AFTER_ANY: ""})
    assert typed.text == "a,job/b,submission/c;"
    assert from_text(typed.text) == typed
    assert Dependencies.of({keys.AFTER: ""}).text == ""


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a b", "'a b' must be NAME, KIND/NAME or submission/NAME, with commas"),
        ("a;b", "with commas"),
        ("afterok:a", "must be NAME"),
        ("team/job/a", "must be NAME"),
        ("/a", "must be NAME"),
        (",".join(f"j{number}" for number in range(MOST_NAMES + 1)), "at most 100 names"),
    ],
)
def test_a_value_that_names_no_job_is_refused(text, words):
    with pytest.raises(InvalidObjectError, match=f"federation.hub/after.*{words}"):
        Dependencies.of({keys.AFTER: text})
