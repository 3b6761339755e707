"""Reads all that a simulation is given, so that every mistake is found before it runs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from hub import config
from hub.cli.simulate.history import History
from hub.cli.terminal.output import note, warn
from hub.errors import ConfigError
from hub.scheduling.config.policy import Policy
from hub.scheduling.simulator import trace
from hub.scheduling.simulator.entries import described, streams_of
from hub.scheduling.simulator.load import Load, time_of
from hub.scheduling.simulator.replay import Stream
from hub.scheduling.simulator.scenario import Scenario, scenario_of
from hub.scheduling.simulator.trace import Trace, TraceRules


@dataclass(frozen=True)
class Sources:
    manifests: Sequence[Path]
    config: Path | None
    compared_manifests: Sequence[Path]
    compared_config: Path | None
    load: Path | None
    trace: Path | None
    trace_rules: TraceRules
    history: History | None
    start: str | None

    @property
    def files(self) -> list[Path]:
        single = (self.config, self.compared_config, self.load, self.trace)
        return [*self.manifests, *self.compared_manifests, *filter(None, single)]


@dataclass(frozen=True)
class Experiment:
    """The load under one policy."""

    name: str
    config: config.Config
    scenario: Scenario
    streams: Sequence[Stream]
    start: datetime
    time_to_stop: timedelta


def experiments_of(sources: Sources) -> list[Experiment]:
    """One, or two to compare."""
    settings, start = _config(sources.config), _start(sources.start)
    documents = _documents(sources.manifests)
    sides = {sources.manifests[0].stem: (documents, settings)}
    if changed := [*sources.compared_manifests, *filter(None, [sources.compared_config])]:
        stem = changed[0].stem
        name = f"{stem} (compared)" if stem in sides else stem
        compared_settings = _config(sources.compared_config) if sources.compared_config else settings
        sides[name] = (documents + _documents(sources.compared_manifests), compared_settings)
    load = _load(sources.load)
    if not (load.workloads or sources.trace or sources.history):
        raise ConfigError("there are no workloads; give --load with a list of workloads, --trace or --history")
    scenarios = {name: scenario_of(*side, load.workers) for name, side in sides.items()}
    for warning in dict.fromkeys(warning for scenario in scenarios.values() for warning in scenario.warnings):
        warn(warning)
    recorded = _recorded(sources, next(iter(scenarios.values())).policy)
    entries = [*recorded.entries, *described(load.workloads)]
    start = start or load.start_time or recorded.began_at or datetime.now(UTC).replace(microsecond=0)
    experiments = []
    for name, scenario in scenarios.items():
        streams = streams_of(entries, scenario.policy, sides[name][1])
        experiments.append(Experiment(name, sides[name][1], scenario, streams, start, load.time_to_stop))
    return experiments


def _config(file: Path | None) -> config.Config:
    settings, warnings = config.load(file)
    for warning in warnings:
        warn(f"{file}: {warning}")
    return settings


def _documents(files: Sequence[Path]) -> list[object]:
    return [document for file in files for document in config.read_documents(file)]


def _start(text: str | None) -> datetime | None:
    try:
        return None if text is None else time_of(text)
    except ValueError as error:
        raise ConfigError(f"--start: {error}") from None


def _load(file: Path | None) -> Load:
    if file and file.suffix.lower() == ".csv":
        raise ConfigError(f"--load takes YAML; give a trace as --trace {file}")
    return config.validated(Load, config.read_document(file), file) if file else Load()


def _recorded(sources: Sources, policy: Policy) -> Trace:
    if sources.history:
        return sources.history.fetch(policy)
    if (file := sources.trace) is None:
        return Trace([])
    rules = sources.trace_rules
    if rules.queue is None and len(policy.cluster_queues) == 1:
        rules = replace(rules, queue=next(iter(policy.cluster_queues)))
    try:
        with file.open(encoding="utf-8-sig", newline="") as lines:
            found = trace.parse(lines, rules)
    except OSError as error:
        raise ConfigError(f"{file}: cannot read it: {error.strerror}") from None
    except UnicodeError:
        raise ConfigError(f"{file}: it is not UTF-8 text; save it as CSV in UTF-8") from None
    except ConfigError as error:
        raise ConfigError(f"{file}: {error}") from None
    if found.unknown_columns:
        note(f"{file}: these columns have no effect: {', '.join(found.unknown_columns)}")
    return found
