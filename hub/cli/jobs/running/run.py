"""`hub run`."""

from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from hub.cli.options import Context, Kubeconfig, Namespace
from hub.cli.terminal.output import note
from hub.errors import ConfigError

if TYPE_CHECKING:
    from hub.cli.reader import Reader

_OF_THE_POD = "Without -f"
_flag = partial(typer.Option, rich_help_panel=_OF_THE_POD)


class RunCommand(TyperCommand):
    """Without `--`, the flags of the user's command would be taken for ours, as -n in `torchrun -n 4`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        theirs = args[args.index("--") + 1 :] if "--" in args else []
        rest = super().parse_args(ctx, args)
        if not ctx.resilient_parsing and (words := list(ctx.params["command"] or [])) != theirs:
            raise ConfigError(f"{words[0][:100]!r} is no flag; the command goes last, after --")
        return rest


def run(
    command: Annotated[
        list[str] | None, typer.Argument(metavar="[-- COMMAND...]", help="Default: the image's.", show_default=False)
    ] = None,
    file: Annotated[
        str | None, typer.Option("--filename", "-f", metavar="FILE", help="One job's manifest, or - for stdin.")
    ] = None,
    image: Annotated[str | None, _flag("--image", metavar="IMAGE", help="The container's image.")] = None,
    gpus: Annotated[int | None, _flag("--gpus", "-G", min=0, metavar="N", help="For each pod.")] = None,
    gpu_resource: Annotated[str | None, _flag(metavar="NAME", help="Default: nvidia.com/gpu.")] = None,
    cpus: Annotated[str | None, _flag("--cpus", "-c", metavar="N", help="For each pod, such as 4 or 0.5.")] = None,
    memory: Annotated[str | None, _flag("--memory", "--mem", metavar="SIZE", help="For each, such as 16Gi.")] = None,
    pods: Annotated[int | None, _flag("--pods", "-N", min=1, metavar="N", help="They start together.")] = None,
    time: Annotated[str | None, _flag("--time", "-t", metavar="LIMIT", help="Such as 2h, or Slurm's 2:00:00.")] = None,
    retries: Annotated[int | None, _flag(min=0, metavar="N", help="Of a failed pod. Default: none.")] = None,
    env: Annotated[list[str] | None, _flag("--env", "-e", metavar="NAME[=VALUE]", help="Can be repeated.")] = None,
    workdir: Annotated[str | None, _flag("--workdir", "--chdir", metavar="PATH", help="In the container.")] = None,
    volume: Annotated[list[str] | None, _flag("--volume", "-v", metavar="CLAIM:PATH", help="Mount a claim.")] = None,
    name: Annotated[str | None, typer.Option("--name", "-J", metavar="NAME", help="Default: a new one.")] = None,
    queue: Annotated[
        str | None, typer.Option("--queue", "-q", metavar="NAME", help="Default: the LocalQueue default, or the only.")
    ] = None,
    priority: Annotated[str | None, typer.Option(metavar="CLASS", help="A WorkloadPriorityClass.")] = None,
    label: Annotated[list[str] | None, typer.Option("--label", "-l", metavar="KEY=VALUE")] = None,
    after: Annotated[list[str] | None, typer.Option(metavar="NAME,...", help="Once these have succeeded.")] = None,
    after_any: Annotated[list[str] | None, typer.Option(metavar="NAME,...", help="Once these have ended.")] = None,
    hold: Annotated[bool, typer.Option("--hold", help="Keep it back until `hub release`.")] = False,
    detach: Annotated[bool, typer.Option("--detach", "-d", help="Print its name, and do not wait.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the manifest, and create nothing.")] = False,
    raw: Annotated[bool, typer.Option("--raw", help="Let the log's control characters through.")] = False,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Queue one job, follow its log, and exit as it does. Ctrl-C stops the following, and not the job."""
    from hub.api import keys
    from hub.cli.jobs.running import creation, manifest, metadata, printed
    from hub.cli.reader import Reader

    words, variables, volumes = (tuple(each or ()) for each in (command, env, volume))
    pod = manifest.PodFlags(
        words, image, gpus, gpu_resource, cpus, memory, pods, time, retries, variables, workdir, volumes
    )
    if file is not None and pod != manifest.PodFlags():
        raise ConfigError(f"-f takes no command, and none of the flags that --help lists under {_OF_THE_POD!r}")
    job = manifest.job_of(pod) if file is None else creation.manifest_in(file)
    labels, after_these, after_any_of = (tuple(each or ()) for each in (label, after, after_any))
    metadata.apply_flags(job, metadata.JobFlags(name, queue, priority, labels, after_these, after_any_of, hold))
    if namespace and (own := job["metadata"].get("namespace") or namespace) != namespace:
        raise ConfigError(f'the manifest is for the namespace "{own}", and -n says "{namespace}"')
    if namespace:
        job["metadata"]["namespace"] = namespace
    if dry_run and keys.QUEUE_NAME in (job["metadata"].get("labels") or {}):
        typer.echo(printed.as_yaml(job), nl=False)
        return
    reader = Reader(kubeconfig, context, str(job["metadata"].get("namespace") or ""))
    creation.choose_queue(reader, job)
    if dry_run:
        typer.echo(printed.as_yaml(job), nl=False)
    elif detach:
        typer.echo(creation.create(reader, job)["metadata"]["name"])
    else:
        raise typer.Exit(_attend(reader, creation.create(reader, job), raw=raw))


def _attend(reader: "Reader", created: dict[str, Any], *, raw: bool) -> int:
    from hub.api import keys
    from hub.cli.jobs.logs.following import follow_logs
    from hub.cli.jobs.logs.selection import LogSelection
    from hub.cli.jobs.polling import Poller
    from hub.cli.jobs.running.waiting import AwaitedJob
    from hub.errors import ClusterError, first_of

    metadata = created["metadata"]
    name = f"{created['kind'].lower()}/{metadata['name']}"
    try:
        note(f"{name} is in the queue {metadata['labels'][keys.QUEUE_NAME]}")
        job = AwaitedJob(Poller(reader), name, metadata["uid"])
        for attempt in job.attempts():
            try:
                follow_logs(LogSelection(reader, name, None, None, attempt, {"follow": True}, raw), job.job["id"])
            except* ClusterError as errors:
                note(f"the log is not shown: {first_of(errors)}")
        return job.until_over()
    except KeyboardInterrupt:
        where = f"{name} -n {reader.namespace}"
        note(f"the job goes on; follow it with `hub logs -f {where}`, or end it with `hub cancel {where}`")
        raise
