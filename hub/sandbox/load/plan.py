"""The made-up teams of `--load`, and which job they submit next. Pure: a seed and a number decide each job."""

import math
import random
from dataclasses import dataclass
from typing import Self

from hub.sandbox.layout import Shape
from hub.sandbox.simulated_nodes.nodes import CAPACITY

GPU = "nvidia.com/gpu"
LOCAL_QUEUE = "gpu"
PRIORITIES = {"best-effort": 10, "standard": 100, "urgent": 1000}
WAVE_SECONDS = 240

_LEAST_DEMAND, _MOST_DEMAND = 0.8, 2.2
_LENT = 0.75


@dataclass(frozen=True)
class JobType:
    """A sort of job that one account keeps submitting."""

    name: str
    account: str
    project: str
    priority: str
    weight: int
    sizes: tuple[tuple[int, int], ...]
    """Pods, and GPUs for each."""
    seconds: tuple[int, int]


@dataclass(frozen=True)
class Team:
    name: str
    share: float
    job_types: tuple[JobType, ...]


_SMALL = ((1, 1), (1, 1), (1, 2))
_MEDIUM = ((1, 2), (2, 1), (1, 3), (1, 4), (2, 2))
_LARGE = ((1, 4), (2, 2), (4, 1), (3, 2), (2, 4), (4, 2), (4, 4))

TEAMS = (
    Team(
        "nlp",
        0.35,
        (
            JobType("llm-pretrain", "nlp-training", "chat-model", "standard", 2, _LARGE, (90, 180)),
            JobType("lora-sweep", "nlp-sweeps", "chat-model", "best-effort", 5, _SMALL, (30, 90)),
            JobType("reranker-eval", "nlp-release", "search", "urgent", 2, _SMALL, (15, 35)),
        ),
    ),
    Team(
        "vision",
        0.3,
        (
            JobType("vit-finetune", "vision-training", "image-tagging", "standard", 3, _MEDIUM, (45, 120)),
            JobType("detector-regression", "vision-ci", "detection", "urgent", 3, _SMALL, (15, 30)),
            JobType("embed-backfill", "vision-batch", "search", "best-effort", 2, _MEDIUM, (40, 100)),
        ),
    ),
    Team(
        "speech",
        0.2,
        (
            JobType("asr-train", "speech-training", "transcription", "standard", 2, _MEDIUM, (45, 120)),
            JobType("tts-distill", "speech-research", "voices", "best-effort", 3, _SMALL, (25, 70)),
        ),
    ),
    Team(
        "robotics",
        0.15,
        (
            JobType("grasp-policy", "robotics-training", "manipulation", "standard", 3, _SMALL, (30, 80)),
            JobType("sim-rollouts", "robotics-sim", "navigation", "best-effort", 2, ((2, 1), (3, 1), (4, 1)), (20, 50)),
        ),
    ),
)


@dataclass(frozen=True)
class Capacity:
    """The GPUs that the hub may use."""

    total: int
    largest_worker: int
    lender: str
    offered: int

    @classmethod
    def of(cls, shape: Shape) -> Self:
        *others, lender = [*shape.queued_worker_names, *shape.worker_names[: shape.workers]]
        each = shape.nodes * int(CAPACITY[GPU])
        offered = int(each * _LENT)
        return cls(each * len(others) + offered, each if others else offered, lender, offered)

    def quotas(self) -> dict[str, int]:
        """By team. They add up to the total."""
        quotas = {team.name: 0 for team in TEAMS}
        for _ in range(self.total):
            quotas[min(TEAMS, key=lambda team: (quotas[team.name] + 0.5) / team.share).name] += 1
        return quotas


@dataclass(frozen=True)
class PlannedJob:
    name: str
    team: str
    job_type: JobType
    pods: int
    gpus: int
    seconds: int
    status: int
    lacks_image: bool


def demand(capacity: Capacity, seconds: float) -> float:
    """How many GPUs the unfinished jobs should ask for. Submitting only up to that bounds the line."""
    swell = (1 + math.sin(2 * math.pi * seconds / WAVE_SECONDS)) / 2
    return capacity.total * (_LEAST_DEMAND + (_MOST_DEMAND - _LEAST_DEMAND) * swell)


def next_job(seed: int, number: int, capacity: Capacity) -> PlannedJob:
    rng = random.Random(f"{seed}/{number}")
    choices = [(team, job_type) for team in TEAMS for job_type in team.job_types]
    [(team, job_type)] = rng.choices(choices, [job_type.weight for _, job_type in choices])
    # A job runs on one worker. One that fits on none would stand in the line for good.
    sizes = [(pods, gpus) for pods, gpus in job_type.sizes if pods * gpus <= capacity.largest_worker]
    pods, gpus = rng.choice(sizes or [(1, capacity.largest_worker)])
    [status] = rng.choices([0, 1, 137], [90, 6, 4])
    least, most = job_type.seconds
    seconds = least if status else rng.randint(least, most)
    return PlannedJob(
        f"{job_type.name}-{number + 1000}", team.name, job_type, pods, gpus, seconds, status, rng.random() < 0.025
    )
