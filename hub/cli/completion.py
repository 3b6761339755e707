"""The program by which kubectl completes `kubectl hub`."""

import os
import shlex
import sys
from contextlib import suppress

import typer

from hub.cli.main import app
from hub.cli.suggestions import COMPLETION_VARIABLE

_NO_FILES = ":4"


def for_kubectl() -> None:
    """kubectl runs `kubectl_complete-hub` with the words so far."""
    words = ["hub", *(sys.argv[1:] or [""])]
    os.environ.update(
        {COMPLETION_VARIABLE: "complete_bash", "COMP_WORDS": shlex.join(words), "COMP_CWORD": str(len(words) - 1)}
    )
    with suppress(SystemExit):
        app([], prog_name="hub")
    typer.echo(_NO_FILES)
