"""How long panels, commands and pages take with a million workloads in history, on a sandbox under load."""

import asyncio
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import psycopg
import typer
from playwright.sync_api import sync_playwright
from psycopg.conninfo import make_conninfo
from tenacity import Retrying, stop_after_delay

from benchmarks.history import costs, job_lists, panels
from hub.sandbox import control
from hub.sandbox.layout import Sandbox, Shape
from hub.store.db import database as store
from hub.store.rollups import accounts, pruning, waits

_ROUNDS = 5
_SETTLED_AT_ONCE = 50_000
_GPU = "nvidia.com/gpu"
_OLD_JOB = "SELECT namespace, job_name FROM hub.workloads WHERE job_name = 'train-7'"
_DISPATCH = """
    SELECT count(*), percentile_cont(ARRAY[0.5, 1]) WITHIN GROUP (ORDER BY date_part('epoch', started_at - assigned_at))
    FROM report.attempts WHERE started_at > %s AND assigned_at > %s"""

Database = psycopg.Connection[tuple[Any, ...]]


def _one(database: Database, query: str, *parameters: object) -> tuple[Any, ...]:
    while (row := database.execute(query, parameters or None).fetchone()) is None:
        time.sleep(1)
    return row


def _time_all(what: str, work: Mapping[str, Callable[[], object]], before: Callable[[], object] = lambda: None) -> None:
    medians, longest = [], 0.0
    for name, run in work.items():
        times = []
        for _ in range(_ROUNDS):
            before()
            began = time.monotonic()
            run()
            times.append(time.monotonic() - began)
        print(f"  {statistics.median(times):5.2f} s, at most {max(times):5.2f} s  {name}", flush=True)
        medians.append(statistics.median(times))
        longest = max(longest, *times)
    print(f"{len(work)} {what}: medians {min(medians):.2f} to {max(medians):.2f} s, longest {longest:.2f} s\n")


def _until(database: Database, what: str, is_behind: str) -> None:
    """With the hub's own measure of whether that holds up its work."""
    began = datetime.now(UTC)
    while _one(database, is_behind)[0]:
        time.sleep(5)
    count, times = _one(database, _DISPATCH, began, began)
    took = f"{what} took {(datetime.now(UTC) - began).total_seconds():.0f} s"
    dispatch = (
        f"; meanwhile {count} jobs were dispatched in {times[0]:.2f} s, at most {times[1]:.2f} s" if count else ""
    )
    print(f"{took}{dispatch}\n", flush=True)


def _size_postgres(sandbox: Sandbox) -> None:
    """The default of 128 MB is for a toy."""
    with psycopg.connect(sandbox.superuser_url, autocommit=True) as admin:
        admin.execute("ALTER SYSTEM SET shared_buffers = '2GB'")
        admin.execute("ALTER SYSTEM SET max_wal_size = '8GB'")
    control.stop_process(sandbox, "postgres")
    control.start_process(sandbox, "postgres")


def _fill(sandbox: Sandbox, database: Database, count: int, jobs_only: bool) -> None:
    _one(database, "SELECT 1 FROM hub.workloads WHERE final_status IS NOT NULL")
    control.stop_process(sandbox, "hub")
    psql = [str(sandbox.programs / "psql"), "-qX", "-v", "ON_ERROR_STOP=1", "-v", f"count={count}", "-o", "/dev/null"]
    psql += ["-v", f"jobs_only={jobs_only}"]
    as_superuser = make_conninfo(sandbox.superuser_url, dbname=database.info.dbname)
    subprocess.run([*psql, "-f", Path(__file__).with_name("history.sql"), as_superuser], check=True)
    if not jobs_only:
        database.execute("ANALYZE")
        began = time.monotonic()
        asyncio.run(_add_up(store.Database(sandbox.database_url)))
        print(f"Adding up the totals and waits took {time.monotonic() - began:.0f} s", flush=True)
    database.execute("VACUUM ANALYZE")
    restarted_at = datetime.now(UTC)
    control.start_process(sandbox, "hub")
    _one(database, "SELECT 1 FROM report.attempts WHERE started_at > %s", restarted_at)
    # After so long an absence, the manager takes a while to notice that the hub's API is back.
    Retrying(stop=stop_after_delay(120), reraise=True)(_run, sandbox, "status")


async def _add_up(database: store.Database) -> None:
    """As the leader does it, but in larger batches and without its pauses."""
    now, accounts.BATCH = datetime.now(UTC), _SETTLED_AT_ONCE
    thin_out = partial(pruning.prune, retention=timedelta(), now=now)
    for chore in (partial(accounts.settle, labels=None), partial(waits.count_waits, now=now), thin_out):
        has_more = True
        while has_more:
            async with database.aside(600) as transaction:
                await transaction.exec_driver_sql("SET LOCAL work_mem = '512MB'")
                has_more = await chore(transaction)
    await database.close()


def _panels(database: Database) -> Iterator[tuple[str, Callable[[], object]]]:
    namespace, job = _one(database, _OLD_JOB)
    queues = [f"queue-{number}" for number in range(20)] + [
        *_one(database, "SELECT array_agg(name) FROM report.cluster_queues")[0]
    ]
    variables = {"queue": queues, "resource": [_GPU], "label": ["project"], "namespace": [namespace], "job": [job]}
    for span in (timedelta(hours=3), timedelta(days=31), timedelta(days=90)):
        for title, sql in panels.queries(variables, span, datetime.now(UTC)):
            yield f"{title}, over {span}", partial(_fetch, database, sql)


def _fetch(database: Database, sql: str) -> None:
    database.execute(sql).fetchall()


def _jobs(database: Database) -> Iterator[tuple[str, Callable[[], tuple[Any, ...]]]]:
    newest = (
        "SELECT namespace, job_name FROM hub.workloads WHERE NOT closed AND state = %s ORDER BY arrival DESC LIMIT 1"
    )
    yield "an old job", partial(_one, database, _OLD_JOB)
    for state in ("pending", "running"):
        yield f"a {state} job", partial(_one, database, newest, state)


def _run(sandbox: Sandbox, *words: str) -> None:
    command = [sys.executable, "-m", "hub", *words, "--kubeconfig", str(sandbox.kubeconfig())]
    result = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    # `hub wait` also ends with a status of its own for jobs that failed or have not ended.
    if result.returncode and not (words[0] == "wait" and result.stderr.startswith("note: ")):
        raise RuntimeError(f"hub {' '.join(words)}: {result.stderr}")


def _time_lines(sandbox: Sandbox, what: str, lines: list[str]) -> None:
    _time_all(what, {f"hub {line}": partial(_run, sandbox, *line.split()) for line in lines})


def _job_lists(sandbox: Sandbox, database: Database, count: int, jobs_only: bool) -> None:
    _time_lines(sandbox, "start of the command alone", ["jobs -n empty --state running"])
    for what, lines in job_lists.of_history("team-0").items():
        _time_lines(sandbox, what, lines)
    if jobs_only:
        _time_lines(sandbox, "commands on a finished sweep", job_lists.OF_THE_SWEEP)
        database.execute(job_lists.FILL_BACKLOG, {"count": count, "manifest": job_lists.MANIFEST})
        database.execute("VACUUM ANALYZE hub.backlog")
        _time_lines(sandbox, f"commands on {count:,} more jobs in the backlog", job_lists.OF_THE_BACKLOG)
        database.execute(job_lists.EMPTY_BACKLOG)


def _commands(sandbox: Sandbox, database: Database) -> None:
    run = partial(_run, sandbox)
    lines = ["status", "cluster list", "cluster check", "offer list", "usage -n team-7", "usage -A"]
    lines += [
        f"usage -A --from 90d --by {groups}"
        for groups in ("user", "label:project", "worker", "day,queue -o csv", "user,worker")
    ]
    _time_lines(sandbox, "commands", lines)
    for what, find in _jobs(database):
        namespace, job = find()
        verbs = ["explain", "history", *["logs"] * ("pending" not in what)]
        _time_all(f"commands on {what}", {f"hub {verb}": partial(run, verb, job, "-n", namespace) for verb in verbs})


def _usual_pages(database: Database) -> dict[str, str]:
    paths = ["overview", "overview?seconds=2592000", "queues", "queues?seconds=2592000", "workers", "workloads"]
    paths += [f"workloads?{query}" for query in ("show=failed", "search=train-7777", "search=no-such-job")]
    of_jobs = {what: "workload?namespace={}&name={}".format(*find()) for what, find in _jobs(database)}
    return {path: path for path in paths} | of_jobs


def _pages(sandbox: Sandbox, what: str, paths: Mapping[str, str]) -> None:
    command = [sys.executable, "-m", "hub", "ui", "--no-browser", "--kubeconfig", str(sandbox.kubeconfig())]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as ui, sync_playwright() as playwright:
        try:
            assert ui.stdout
            (url,) = re.findall(r"http\S+", ui.stdout.readline())
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            page.goto(url)

            def show(path: str) -> None:
                page.goto(f"{url.partition('#')[0]}#/{path}", wait_until="commit")
                page.wait_for_function(
                    "() => document.querySelector('main[aria-busy=false]:not(:has(section[role=alert]))')"
                )

            def leave() -> None:
                page.goto(f"{url.partition('#')[0]}#/nowhere")
                page.wait_for_selector("section[role=alert]")

            work = {name: partial(show, path) for name, path in paths.items()}
            _time_all(f"{what}, by a link", work, leave)
            _time_all(f"{what}, in an empty tab", work, partial(page.goto, "about:blank"))
        finally:
            ui.terminate()


def _is_about_costs(panel: str) -> bool:
    return panel.startswith(f"{costs.DASHBOARD}:")


def _costs(sandbox: Sandbox, database: Database) -> None:
    _time_all("panels of costs", {title: run for title, run in _panels(database) if _is_about_costs(title)})
    of_gpus = [*costs.GPU_QUERIES, costs.SAMPLES_OF_A_JOB.format(*_one(database, _OLD_JOB))]
    _time_all("queries of GPU use", {sql: partial(_fetch, database, sql) for sql in of_gpus})
    _time_lines(sandbox, "commands on costs", costs.COMMANDS)
    _pages(sandbox, "pages of costs", {path: path for path in costs.pages()})


def _measure(sandbox: Sandbox, database: Database, count: int, jobs_only: bool, costs_only: bool) -> None:
    sizes = "SELECT count(*), pg_size_pretty(pg_database_size(current_database())) FROM hub.workloads"
    print("{} workloads, in {}.".format(*_one(database, sizes)), f"The median of {_ROUNDS} runs each:")
    if not costs_only:
        _job_lists(sandbox, database, count, jobs_only)
    if not (jobs_only or costs_only):
        _time_all("panels", {title: run for title, run in _panels(database) if not _is_about_costs(title)})
        _commands(sandbox, database)
        _pages(sandbox, "pages", _usual_pages(database))
    if not jobs_only:
        _costs(sandbox, database)


def _prune(sandbox: Sandbox, database: Database) -> None:
    Path(str(sandbox.shape.hub_config)).write_text("history: {retention: 87d}")
    control.stop_process(sandbox, "hub")
    control.start_process(sandbox, "hub")
    _until(database, "Pruning two days", "SELECT min(ended_at) < now() - interval '87 days 1 hour' FROM hub.workloads")


def main(
    workloads: Annotated[int, typer.Option(min=10)] = 1_000_000,
    keep: Annotated[
        Path | None, typer.Option(help="Leave the sandbox running here, unpruned, or use it again.")
    ] = None,
    jobs_only: Annotated[
        bool, typer.Option("--jobs-only", help="Only `hub jobs` and `hub wait`, with most jobs in one namespace.")
    ] = False,
    costs_only: Annotated[bool, typer.Option("--costs-only", help="Only costs, budgets and waste.")] = False,
) -> None:
    if jobs_only and costs_only:
        raise typer.BadParameter("give either --jobs-only or --costs-only")
    with ExitStack() as stack:
        parent = keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        parent.mkdir(exist_ok=True)
        directory, config = parent.absolute() / "sandbox", parent.absolute() / "config.yaml"
        if is_new := not config.exists():
            config.write_text("{}")
            control.up(
                directory, Shape(workers=3, nodes=4, load=True, hub_config=str(config)), outlive_caller=bool(keep)
            )
        if not keep:
            stack.callback(control.down, directory)
        sandbox = Sandbox.load(directory)
        if is_new:
            _size_postgres(sandbox)
        database = stack.enter_context(psycopg.connect(sandbox.database_url, autocommit=True, prepare_threshold=None))
        if is_new:
            _fill(sandbox, database, workloads, jobs_only)
        _measure(sandbox, database, workloads, jobs_only, costs_only)
        if not (keep or jobs_only or costs_only):
            _prune(sandbox, database)


if __name__ == "__main__":
    typer.run(main)
