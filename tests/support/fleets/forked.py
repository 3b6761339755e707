"""Runs the `hub` command in a process of its own, forked from one that has imported it, which saves seconds."""

import multiprocessing
import os
import sys

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["hub.cli.main", "hub.server.serve", "uvloop"])


def start(arguments, environment, log_path, sabotage=None):
    """`sabotage` is called in the new process first."""
    log_path.touch()
    process = _CONTEXT.Process(target=_run, args=(arguments, environment, log_path, sabotage), daemon=True)
    process.start()
    return process


def _run(arguments, environment, log_path, sabotage):
    from hub.cli.main import main

    log = os.open(log_path, os.O_WRONLY | os.O_APPEND)
    for stream in (1, 2):
        os.dup2(log, stream)
    os.environ.update(environment)
    sys.argv = ["hub", *arguments]
    if sabotage:
        sabotage()
    main()
