"""What a shell offers as one types, and the command that prints the script for that."""

import os
from collections.abc import Callable
from enum import StrEnum
from typing import Annotated

import typer

from hub.errors import HubError

COMPLETION_VARIABLE = "_HUB_COMPLETE"


class Shell(StrEnum):
    BASH = "bash"
    ZSH = "zsh"
    FISH = "fish"


def completion(ctx: typer.Context, shell: Annotated[Shell, typer.Argument()]) -> None:
    """Print the completion script. For bash: source <(hub completion bash)."""
    os.environ[COMPLETION_VARIABLE] = f"source_{shell}"
    ctx.find_root().command.main([], prog_name="hub")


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
