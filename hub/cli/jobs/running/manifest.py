"""The Job that `hub run` makes of an image and a command."""

import os
import re
from dataclasses import dataclass
from datetime import timedelta

from hub.api import quantity
from hub.api.model import Json
from hub.api.resources import JOBS
from hub.cli.options import duration_of
from hub.errors import ConfigError, InvalidObjectError

_KEPT_ON_MANAGER = timedelta(days=7)
_SET_BY_KUBERNETES = re.compile(r"JOB_COMPLETION_INDEX|\w+_(SERVICE_HOST|PORT(_\w+)?)")
_SLURM_TIME = re.compile(r"(?:([0-9]{1,5})-)?([0-9]{1,6}(?::[0-9]{1,2}){0,2})")


@dataclass(frozen=True)
class PodFlags:
    """Those that a file has no use for."""

    command: tuple[str, ...] = ()
    image: str | None = None
    gpus: int | None = None
    gpu_resource: str | None = None
    cpus: str | None = None
    memory: str | None = None
    pods: int | None = None
    time: str | None = None
    retries: int | None = None
    env: tuple[str, ...] = ()
    workdir: str | None = None
    volumes: tuple[str, ...] = ()


def job_of(flags: PodFlags) -> Json:
    if not flags.image:
        raise ConfigError("give --image, or -f with a manifest")
    env = dict(map(_variable, flags.env))
    mounts = [(f"volume-{number}", *_volume(text)) for number, text in enumerate(flags.volumes)]
    container = {
        "name": "main",
        "image": flags.image,
        "command": [_literal(word, env) for word in flags.command],
        "workingDir": flags.workdir,
        "env": [{"name": name, "value": _literal(value, env)} for name, value in env.items()],
        "resources": _resources(flags),
        "volumeMounts": [{"name": name, "mountPath": path} for name, _, path in mounts],
    }
    volumes = [{"name": name, "persistentVolumeClaim": {"claimName": claim}} for name, claim, _ in mounts]
    spec: Json = {"backoffLimit": flags.retries or 0, "ttlSecondsAfterFinished": int(_KEPT_ON_MANAGER.total_seconds())}
    if flags.pods and flags.pods > 1:
        spec |= {"completionMode": "Indexed", "completions": flags.pods, "parallelism": flags.pods}
    if flags.time is not None:
        spec["activeDeadlineSeconds"] = seconds_of(flags.time)
    pod = given({"restartPolicy": "Never", "containers": [given(container)], "volumes": volumes})
    image = flags.image.partition("@")[0].rpartition("/")[2].partition(":")[0]
    stem = re.sub("[^a-z0-9]+", "-", image.lower())[:40].strip("-")
    metadata = {"generateName": f"{stem or 'job'}-"}
    spec["template"] = {"spec": pod}
    return {"apiVersion": JOBS.api_version, "kind": JOBS.kind, "metadata": metadata, "spec": spec}


def seconds_of(time: str) -> int:
    """A duration, or any of Slurm's forms: MINUTES[:SECONDS], HOURS:MINUTES:SECONDS, DAYS-HOURS[:MINUTES[:SECONDS]]."""
    if slurms := _SLURM_TIME.fullmatch(time):
        parts = list(map(int, slurms[2].split(":")))
        units = (3600, 60, 1) if slurms[1] or len(parts) == 3 else (60, 1)
        seconds = 86400 * int(slurms[1] or 0) + sum(part * unit for part, unit in zip(parts, units, strict=False))
    else:
        seconds = int(duration_of("--time", time).total_seconds())
    if seconds < 1:
        raise ConfigError("--time must be a second at least; leave it out for the queue's default")
    return seconds


def _resources(flags: PodFlags) -> Json:
    """CPUs are no limit, so that a job may use those that are idle."""
    limits = {flags.gpu_resource or "nvidia.com/gpu": str(flags.gpus)} if flags.gpus else {}
    if flags.memory is not None:
        # To Kubernetes, 4000 is bytes and 512m is thousandths of one.
        if not re.fullmatch(r"[0-9]{1,12}(\.[0-9]{1,9})?([KMGTP]i|[kMGTP])", flags.memory):
            raise ConfigError(f"--memory: {flags.memory[:100]!r} must be a number with a unit, such as 512Mi or 16Gi")
        limits["memory"] = flags.memory
    try:
        if flags.cpus is not None and quantity.parse(flags.cpus) <= 0:
            raise InvalidObjectError("it must be above 0")
    except InvalidObjectError as error:
        raise ConfigError(f"--cpus: {error}") from None
    return given({"requests": given({"cpu": flags.cpus}) | limits, "limits": limits})


def _literal(text: str, env: dict[str, str]) -> str:
    """A kubelet makes $ of $$, and expands $(NAME) if the container has that variable.

    Any other $(NAME) needs no escape and gets none, so that a printed manifest can serve as a sweep's template.
    """

    def escaped(found: re.Match[str]) -> str:
        name = found[1]
        return found[0] if name and name not in env and not _SET_BY_KUBERNETES.fullmatch(name) else f"${found[0]}"

    if re.search("[\ud800-\udfff]", text):
        raise ConfigError(f"{text[:100]!a} is not UTF-8, which is all that Kubernetes takes")
    return re.sub(r"\$\(([\w.-]+)\)|\$(?=[$(])", escaped, text)


def _variable(text: str) -> tuple[str, str]:
    if "=" not in text and text not in os.environ:
        raise ConfigError(f"--env: {text[:100]!r} is not set here; give NAME=VALUE")
    return pair("--env", "NAME=VALUE", text) if "=" in text else (text, os.environ[text])


def _volume(text: str) -> tuple[str, str]:
    claim, _, path = text.partition(":")
    if not (claim and "/" not in claim and path.startswith("/") and ":" not in path):
        raise ConfigError(f"--volume: {text[:100]!r} must be CLAIM:/PATH, with a PersistentVolumeClaim's name")
    return claim, path


def pair(flag: str, form: str, text: str) -> tuple[str, str]:
    key, sign, value = text.partition("=")
    if not (key and sign):
        raise ConfigError(f"{flag}: {text[:100]!r} must be {form}")
    return key, value


def given(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value}
