"""The three commands, and the options by which they choose a pod."""

from typing import Annotated

import typer

from hub.cli.options import Context, Job, Kubeconfig, Namespace
from hub.cli.terminal.output import note

Pod = Annotated[str | None, typer.Option(metavar="NAME", help="Default: the oldest that runs.")]
Container = Annotated[
    str | None, typer.Option("--container", "-c", metavar="NAME", help="Default: the pod's default, or its first.")
]
Attempt = Annotated[int | None, typer.Option(min=1, metavar="N", help="Fail unless this is the one that runs.")]


def exec_command(
    job: Job,
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", show_default=False)],
    stdin: Annotated[bool, typer.Option("--stdin", "-i", help="Pass the input on.")] = False,
    tty: Annotated[bool, typer.Option("--tty", "-t", help="With -i: give it a terminal.")] = False,
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="Do not say which pod was chosen.")] = False,
    pod: Pod = None,
    container: Container = None,
    attempt: Attempt = None,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Run a command in a job's pod, on whichever worker has it. Exits as the command does."""
    import os

    from hub.api.aggregated.streams import Action
    from hub.cli.reader import Reader
    from hub.cli.streams import running
    from hub.cli.streams.target import Target

    running.require_short(command)
    if tty and not (stdin and os.isatty(running.STDIN)):
        note("it gets no terminal, since " + ("the input is not one" if stdin else "-t needs -i"))
        tty = False
    target = Target.find(Reader(kubeconfig, context, namespace), job, Action.EXEC, pod, container, attempt)
    if not quiet:
        target.announce()
    raise typer.Exit(target.use(lambda manager: running.on_own_streams(manager, target, command, stdin, tty)))


def copy(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="A file or a directory: PATH, or JOB:PATH.")],
    destination: Annotated[str, typer.Argument(metavar="DESTINATION", help="JOB:PATH, or PATH.")],
    pod: Pod = None,
    container: Container = None,
    attempt: Attempt = None,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Copy to or from a job's pod, as `cp -r` would. The container needs tar."""
    from hub.api.aggregated.streams import Action
    from hub.cli.reader import Reader
    from hub.cli.streams.copying import Copy
    from hub.cli.streams.target import Target

    wanted = Copy.of(source, destination)
    target = Target.find(Reader(kubeconfig, context, namespace), wanted.job, Action.EXEC, pod, container, attempt)
    target.announce()
    target.use(lambda manager: wanted.carry_out(manager, target))


def port_forward(
    job: Job,
    ports: Annotated[
        list[str], typer.Argument(metavar="[LOCAL:]PORT...", help="PORT is a number or a name. :PORT takes any LOCAL.")
    ],
    address: Annotated[str, typer.Option(metavar="HOST,...", help="Where to listen.")] = "localhost",
    pod: Pod = None,
    attempt: Attempt = None,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Forward local ports to a job's pod, until you stop it."""
    from hub.api.aggregated.streams import Action
    from hub.cli.reader import Reader
    from hub.cli.streams.forwarding import Forwarder, PortPair
    from hub.cli.streams.target import Target

    asked = [PortPair.of(text) for text in ports]
    target = Target.find(Reader(kubeconfig, context, namespace), job, Action.PORT_FORWARD, pod, None, attempt)
    target.announce()
    target.use(lambda manager: Forwarder(manager, target).run(address.split(","), asked))
