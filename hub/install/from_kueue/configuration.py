"""The hub's configuration that continues Kueue's."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from hub import config
from hub.api.model import Json
from hub.errors import ConfigError
from hub.jobs.registry import JobKinds, framework_of
from hub.kube import kueue
from hub.kube.client import Cluster
from hub.kube.patches import patched
from hub.lifecycle.transitions.kueue_adoption import origin_to_keep


@dataclass(frozen=True)
class TakeoverConfig:
    source: str
    document: Json
    settings: config.Config
    warnings: list[str]

    @classmethod
    async def of(cls, manager: Cluster, file: Path | None) -> Self:
        namespace = await kueue.namespace_of(manager) or config.Config().namespace
        gates = await kueue.feature_gates(manager, namespace)
        if file:
            return cls.after(config.read_document(file), gates, str(file), namespace)
        if found := await kueue.configuration(manager, namespace):
            return cls.after(found[1], gates, f"ConfigMap {found[0]}", namespace)
        raise ConfigError(
            f"found no ConfigMap of Kueue's with {kueue.CONFIGURATION} in namespace {namespace}; "
            "check the context, or name its configuration with --kueue-config FILE"
        )

    @classmethod
    def after(cls, original: object, gates: dict[str, bool], source: str, namespace: str) -> Self:
        if gates and isinstance(original, dict):
            original = patched(original, {"featureGates": gates})
        settings, warnings = config.parse(original, source)
        kept, kinds = config.in_effect(original, source)[0], JobKinds(settings)
        if frameworks := settings.integrations.frameworks:
            queued = {framework_of(each) for each in (*(kind.resource for kind in kinds), *kinds.pod_parents)}
            kept["integrations"] = {"frameworks": [name for name in frameworks if name in queued]}
        kept["multiKueue"] = kept.get("multiKueue", {}) | {"origin": origin_to_keep(kept, None)}
        document = {"adoptFromKueue": True, "namespace": namespace}
        document |= {key: value for key, value in kept.items() if key not in ("apiVersion", "kind")}
        return cls(source, document, config.parse(document, source)[0], [*warnings, *kinds.warnings])
