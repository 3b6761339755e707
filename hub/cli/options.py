"""Options that several commands take. They are spelt as kubectl's."""

from datetime import timedelta
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from hub.cli import completion
from hub.errors import ConfigError


class Format(StrEnum):
    TABLE = "table"
    WIDE = "wide"
    JSON = "json"
    YAML = "yaml"


Kubeconfig = Annotated[
    str | None,
    typer.Option(
        envvar="KUBECONFIG", metavar="FILE", help="The manager's kubeconfig. Default: in-cluster, else ~/.kube/config."
    ),
]
Context = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="The manager's context. Default: the current one.", autocompletion=completion.contexts
    ),
]
Namespace = Annotated[
    str | None,
    typer.Option(
        "--namespace", "-n", metavar="NAME", help="Default: the context's.", autocompletion=completion.namespaces
    ),
]
AllNamespaces = Annotated[bool, typer.Option("--all-namespaces", "-A")]
Job = Annotated[str, typer.Argument(metavar="JOB", help="NAME or KIND/NAME.", autocompletion=completion.jobs)]
Output = Annotated[Format, typer.Option("--output", "-o")]
ConfigFile = Annotated[Path | None, typer.Option("--config", metavar="FILE", help="The configuration file.")]


def duration_of(option: str, text: str) -> timedelta:
    from hub.config import duration

    try:
        return duration(text)
    except ValueError as error:
        raise ConfigError(f"{option}: {error}") from None
