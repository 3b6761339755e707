"""Reading the configuration file.

A key that the hub knows but does not act on yields a warning, and any other is an error: nothing
is ignored in silence.
"""

import difflib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import ValidationError

from hub.config.section import Section
from hub.config.settings import Config
from hub.errors import ConfigError
from hub.yaml_documents import documents_in

_HTTP = "use --http-address"
_NOT_NEEDED = "the hub needs no such setting"
_UNSUPPORTED = "the hub does not support it"
_NO_EFFECT = {
    path: why
    for why, paths in {
        _HTTP: "health.healthProbeBindAddress health.readinessEndpointName health.livenessEndpointName "
        "metrics.bindAddress",
        "use --https-address": "webhook.port webhook.host visibilityServer.bindAddress visibilityServer.bindPort",
        "the hub keeps its own certificate": "webhook.certDir internalCertManagement.enable "
        "internalCertManagement.webhookServiceName internalCertManagement.webhookSecretName",
        "the leader holds a lease in Postgres": "leaderElection.leaderElect leaderElection.resourceName "
        "leaderElection.resourceNamespace leaderElection.resourceLock leaderElection.leaseDuration "
        "leaderElection.renewDeadline leaderElection.retryPeriod",
        _NOT_NEEDED: "controller.groupKindConcurrency controller.cacheSyncTimeout clientConnection.qps "
        "clientConnection.burst pprofBindAddress",
        "describe the kind under jobKinds": "integrations.externalFrameworks multiKueue.externalFrameworks",
        "use managedJobsNamespaceSelector": "integrations.podOptions",
        _UNSUPPORTED: "tls.minVersion tls.cipherSuites tls.curvePreferences "
        "metrics.customLabels metrics.localQueueMetrics",
    }.items()
    for path in paths.split()
}


def load(path: Path | None) -> tuple[Config, list[str]]:
    """The configuration, and a warning for each key that has no effect."""
    return parse(read_document(path), path) if path else (Config(), [])


def in_effect(document: object, source: Path | str) -> tuple[dict[str, Any], list[str]]:
    """The keys that the hub acts on, and a warning for each of the others."""
    warnings: list[str] = []
    try:
        return _effective(document, "", warnings), warnings
    except ConfigError as error:
        raise ConfigError(f"{source}: {error}") from None


def parse(document: object, source: Path | str) -> tuple[Config, list[str]]:
    effective, warnings = in_effect(document, source)
    config = validated(Config, effective, source)
    warnings += [
        f"interactiveMode: Always of provider {provider.name!r} has no effect: its program gets no terminal"
        for provider in config.multi_kueue.cluster_profile.providers
        if provider.exec_config.interactive_mode == "Always"
    ]
    warnings += [
        f"sources of the DeviceClass mapping {mapping.name!r} has no effect: {_UNSUPPORTED}, and refuses its claims"
        for mapping in config.resources.device_class_mappings
        if mapping.sources
    ]
    return config, warnings


S = TypeVar("S", bound=Section)


def validated(model: type[S], document: object, source: Path | str) -> S:
    try:
        return model.model_validate(document)
    except ValidationError as error:
        problems = "; ".join(
            f"{'.'.join(map(str, e['loc'])) or 'the file'}: {e['msg'].removeprefix('Value error, ')}"
            for e in error.errors()
        )
        raise ConfigError(f"{source}: {problems}") from None


class _StrictLoader(yaml.CSafeLoader):
    """YAML lets the last of two equal keys win, which would drop settings without a word."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        names = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value in names[:index]:
                raise ConfigError(f"line {key.start_mark.line + 1}: key {key.value!r} is given twice")
        return super().construct_mapping(node, deep)


def read_documents(path: Path) -> list[object]:
    try:
        return documents_in(path.read_bytes(), _StrictLoader)
    except OSError as error:
        raise ConfigError(f"{path}: cannot read it: {error.strerror}") from None
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None
    except Exception as error:  # A tag such as !!bool makes the parser raise errors of any type.
        raise ConfigError(f"{path}: not valid YAML: {error}") from None


def read_document(path: Path) -> object:
    documents = read_documents(path)
    if len(documents) > 1:
        raise ConfigError(f"{path}: expected one YAML document, found {len(documents)}")
    return documents[0] if documents else {}


def _paths(section: type[Section], prefix: str = "") -> Iterator[str]:
    for field in section.model_fields.values():
        if isinstance(field.annotation, type) and issubclass(field.annotation, Section):
            yield from _paths(field.annotation, f"{prefix}{field.alias}.")
        else:
            yield f"{prefix}{field.alias}"


def _effective(section: object, prefix: str, warnings: list[str]) -> dict[str, Any]:
    """The part of `section` that the hub acts on."""
    if not isinstance(section, dict):
        raise ConfigError(f"{prefix.rstrip('.') or 'the file'} must hold keys and values")
    settings = set(_paths(Config))
    known = {p[len(prefix) :].partition(".")[0] for p in (*settings, *_NO_EFFECT) if p.startswith(prefix)}
    kept: dict[str, Any] = {}
    for key, value in section.items():
        path = f"{prefix}{key}"
        if key not in known and prefix == "featureGates.":
            warnings.append(f"{path} has no effect: the hub has no such gate")
            continue
        if key not in known:
            similar = difflib.get_close_matches(str(key), known, n=1)
            hint = f"did you mean {prefix}{similar[0]}?" if similar else "see docs/configuration.md"
            raise ConfigError(f"unknown key {path}; {hint}")
        if value is None:
            continue
        if path in settings:
            kept[key] = value
        elif path in _NO_EFFECT:
            warnings.append(f"{path} has no effect: {_NO_EFFECT[path]}")
        elif inner := _effective(value, f"{path}.", warnings):
            kept[key] = inner
    return kept
