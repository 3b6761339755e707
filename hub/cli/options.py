"""Options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

Kubeconfig = Annotated[
    str | None,
    typer.Option(envvar="KUBECONFIG", metavar="FILE", help="The manager's kubeconfig. Default: in-cluster."),
]
ConfigFile = Annotated[Path | None, typer.Option("--config", metavar="FILE", help="The configuration file.")]
