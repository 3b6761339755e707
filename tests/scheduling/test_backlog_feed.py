"""A backlog that is fed through a small window must be admitted as if all its jobs had been there from the start."""

from dataclasses import replace
from datetime import timedelta
from itertools import count

from hypothesis import given
from hypothesis import strategies as st

from hub.api.resources import Key
from hub.config import AdmissionFairSharing
from hub.lifecycle.model.backlog import GroupKey, JobGroup
from hub.lifecycle.model.phases import Running, Waiting
from hub.lifecycle.model.records import Reservation, State
from hub.lifecycle.transitions.moves import admit
from hub.scheduling.backlog_feed import MOST_STREAMS, Feed
from hub.scheduling.cache.scheduler_cache import SchedulerCache
from hub.scheduling.decisions import Admission, records_after
from hub.scheduling.scheduler import Scheduler
from tests.support.objects.queues import cq, policy
from tests.support.objects.values import NOW, pods, record

LATER = NOW + timedelta(minutes=1)


def job(name, cpu, priority, second, number=0):
    made = record(name, pods(1, cpu=cpu), priority=priority, cluster_queue="q")
    return replace(made, queued_at=NOW + timedelta(seconds=second), arrival=number)


def job_group(number, jobs, first=0):
    workload = jobs[first]
    group_key = GroupKey(workload.key.namespace, "Job", "queue", None, workload.demand.priority, str(workload.demand))
    return JobGroup(number, "", "", {}, workload.queued_at, group_key, "q", "", len(jobs) - first, workload.arrival)


class World:
    def __init__(self, quota, window=1, **spec):
        self.scheduler_cache, self.feed = SchedulerCache(AdmissionFairSharing()), Feed(window)
        self.scheduler = Scheduler(policy([cq("q", quota, **spec)]), self.scheduler_cache)
        self.records, self.admitted = {}, []

    def put(self, workload, came_from=None):
        self.scheduler_cache.replace(self.records.get(workload.key), workload)
        self.records[workload.key] = workload
        self.feed.follow(workload, LATER, came_from)

    def cycle(self):
        self.scheduler_cache.set_gates(self.feed.gates())
        admissions = [each for each in self.scheduler.cycle(str, LATER) if isinstance(each, Admission)]
        for admission in admissions:
            for workload in records_after(admission, self.records.get, lambda: "id", LATER):
                self.put(workload)
                self.put(replace(workload, phase=Running(workload.reservation, workload.attempt)))
        self.admitted += [admission.key.name for admission in admissions]
        return admissions

    def run(self, backlog):
        """Until nothing more is created or admitted. Returns how many of each list were created."""
        created = [0] * len(backlog)
        for _ in count():
            self.feed.arrange(
                job_group(n, jobs, created[n]) for n, jobs in enumerate(backlog) if created[n] < len(jobs)
            )
            admitted, due = self.cycle(), list(self.feed.due(self.scheduler_cache.pending, {}, LATER))
            for front, wanted in due:
                for workload in backlog[front.id][created[front.id] :][:wanted]:
                    self.put(workload, front.group_key)
                    created[front.id] += 1
            if not (admitted or due):
                break
        return created


KINDS = st.tuples(st.integers(1, 4), st.integers(0, 2))


@given(
    quota=st.integers(0, 40),
    window=st.integers(1, 5),
    strategy=st.sampled_from(["StrictFIFO", "BestEffortFIFO"]),
    arrivals=st.lists(st.one_of(KINDS, st.lists(KINDS, min_size=1, max_size=12)), max_size=6),
)
def test_the_order_of_admission_is_that_of_real_jobs(quota, window, strategy, arrivals):
    """An arrival is one ordinary job, or a submission."""
    real, fed = World(quota, queueingStrategy=strategy), World(quota, window, queueingStrategy=strategy)
    backlog = {}
    for second, arrival in enumerate(arrivals):
        for number, kind in enumerate(arrival if isinstance(arrival, list) else [arrival]):
            real.put(workload := job(f"j{second}-{number}", *kind, second, number))
            if isinstance(arrival, list):
                backlog.setdefault((second, kind), []).append(workload)
            else:
                fed.put(workload)
    real.cycle()
    fed.run(list(backlog.values()))
    assert fed.admitted == real.admitted


def test_only_the_window_is_created_and_only_a_scout_behind_other_work():
    world = World(0, window=20)
    front, back = ([job(f"{cpu}-{n}", cpu, 0, cpu, n) for n in range(100)] for cpu in (1, 2))
    assert world.run([front]) == [20]
    assert world.run([back]) == [1]


def test_many_streams_do_not_put_many_jobs_on_the_manager():
    backlog = [[job(f"{cpu}-{n}", cpu, 0, cpu, n) for n in range(3)] for cpu in range(1, 200)]
    world = World(0)
    assert sum(map(bool, world.run(backlog))) == MOST_STREAMS


def test_the_backlog_counts_as_pending():
    world = World(0)
    world.put(job("real", 1, 0, 0))
    world.scheduler_cache.usage_by_queue.backlog = {Key("", "q"): 1000}
    world.scheduler_cache.recount(world.records.values())
    assert world.scheduler_cache.usage_by_queue.of(Key("", "q")).pending == 1001


def test_jobs_that_have_left_the_line_neither_open_the_gate_nor_pile_up():
    world, jobs = World(100), [job(f"j{number}", 1, 0, 0, number) for number in range(20)]
    front = job_group(0, jobs, 10)
    world.feed.arrange([front])
    world.put(job("later", 1, 0, 1))
    for workload in jobs[:10]:
        assert not world.feed.stall(front.group_key, front.submission_id)
        world.put(replace(workload, phase=Waiting(State.SUSPENDED)), front.group_key)
    assert world.feed.stall(front.group_key, front.submission_id)
    assert world.cycle() == []
    assert "on its way from the backlog" in world.scheduler.reason_for(job("later", 1, 0, 1).key).message


def test_jobs_that_do_not_get_started_hold_back_the_next_only_for_a_while():
    world, jobs = World(100), [job(f"j{number}", 1, 0, 0, number) for number in range(2)]
    front = job_group(0, jobs, 1)
    world.feed.arrange([front])
    world.feed.follow(admit(jobs[0], Reservation("id", "q", (), NOW), "worker", "id"), NOW, front.group_key)
    assert list(world.feed.due(world.scheduler_cache.pending, {}, NOW)) == []
    assert list(world.feed.due(world.scheduler_cache.pending, {}, LATER)) == [(front, 1)]
