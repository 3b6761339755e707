"""Options that several commands take. They are spelt as kubectl's."""

import re
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Annotated

import typer

from hub.cli import suggestions
from hub.cli.terminal.formats import Format
from hub.errors import ConfigError

Kubeconfig = Annotated[
    str | None,
    typer.Option(
        envvar="KUBECONFIG", metavar="FILE", help="The manager's kubeconfig. Default: in-cluster, else ~/.kube/config."
    ),
]
Context = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="The manager's context. Default: the current one.", autocompletion=suggestions.contexts
    ),
]
Namespace = Annotated[
    str | None,
    typer.Option(
        "--namespace", "-n", metavar="NAME", help="Default: the context's.", autocompletion=suggestions.namespaces
    ),
]
AllNamespaces = Annotated[bool, typer.Option("--all-namespaces", "-A")]
Job = Annotated[str, typer.Argument(metavar="JOB", help="NAME or KIND/NAME.", autocompletion=suggestions.jobs)]
Output = Annotated[Format, typer.Option("--output", "-o")]
ConfigFile = Annotated[Path | None, typer.Option("--config", metavar="FILE", help="The configuration file.")]
DAY_HELP = "A day in UTC, such as 2026-01-31, or 7d for seven days ago."


def day_of(flag: str, text: str | None) -> date | None:
    try:
        if text and re.fullmatch(r"[0-9]{1,5}d", text):
            return date.fromordinal(datetime.now(UTC).toordinal() - int(text[:-1]))
        return None if text is None else date.fromisoformat(text)
    except ValueError:
        raise ConfigError(f"{flag} must be a day, such as 2026-01-31 or 7d, not {text!r}") from None


def duration_of(option: str, text: str) -> timedelta:
    from hub.config import duration

    try:
        return duration(text)
    except ValueError as error:
        raise ConfigError(f"{option}: {error}") from None
