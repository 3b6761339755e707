"""The ways in which the hub decides otherwise than Kueue on purpose. docs/compatibility.md gives the reasons."""

from enum import Enum


class Difference(Enum):
    """The value is the subject of its row there."""

    LATE_RETRY = "Freed quota"
    NO_RETRY = "Victims that an admission exposes"
    PASSED_OVER = "A workload behind one that does not fit"
    PASSED_VICTIM = "A victim that returns to a StrictFIFO queue"
    LOST_TURN = "A head whose quota goes to another"
    ADMITTED_TOGETHER = "Victims that were admitted together"
    WITHDRAWN = "A victim that has only just been admitted"
    WHILE_STOPPING = "While victims stop"
    SET_ASIDE = "Quota set aside for a blocked head"
    EQUAL_SHARES = "Cohorts of equal share"
    FLAVOR_SEARCH = "The search for flavors"
    SEVERAL_RESOURCES = "A flavor for several resources"
    ENDLESS_ROUNDS = "Endless rounds of preemption"
