"""Completion in shells, for `hub` and for `kubectl hub`."""

import os
import shlex
import sys
from collections.abc import Callable
from contextlib import suppress
from enum import StrEnum
from typing import Annotated

import typer

from hub.errors import HubError

_VARIABLE = "_HUB_COMPLETE"
_NO_FILES = ":4"


class Shell(StrEnum):
    BASH = "bash"
    ZSH = "zsh"
    FISH = "fish"


def completion(shell: Annotated[Shell, typer.Argument()]) -> None:
    """Print the completion script. For bash: source <(hub completion bash)."""
    from hub.cli.main import app

    os.environ[_VARIABLE] = f"source_{shell}"
    app([], prog_name="hub")


def for_kubectl() -> None:
    """kubectl runs `kubectl_complete-hub` with the words so far."""
    from hub.cli.main import app

    words = ["hub", *(sys.argv[1:] or [""])]
    os.environ.update({_VARIABLE: "complete_bash", "COMP_WORDS": shlex.join(words), "COMP_CWORD": str(len(words) - 1)})
    with suppress(SystemExit):
        app([], prog_name="hub")
    typer.echo(_NO_FILES)


def contexts(ctx: typer.Context) -> list[str]:
    from hub.kube.credentials.user_config import user_config

    return list(user_config(ctx.params.get("kubeconfig"), None).contexts)


def jobs(ctx: typer.Context, incomplete: str) -> list[str]:
    return _names(ctx, lambda item: item["jobName"] or item["name"], search=incomplete, limit=200)


def namespaces(ctx: typer.Context, incomplete: str) -> list[str]:
    return _names(ctx, lambda item: item["namespace"], everywhere=True, search=incomplete, limit=500)


def _names(
    ctx: typer.Context, name: Callable[[dict[str, str]], str], everywhere: bool = False, **query: object
) -> list[str]:
    from hub.cli.reader import Reader

    try:
        reader = Reader(*(ctx.params.get(option) for option in ("kubeconfig", "context", "namespace")))
        return sorted({name(item) for item in reader.report("workloads", everywhere=everywhere, **query)["items"]})
    except HubError:
        return []
