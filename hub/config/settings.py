"""What can be configured. Keys are Kueue's wherever the meaning is the same, so that its file loads."""

import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from hub.config.job_kinds import Integrations, KindDescription
from hub.config.section import Section

_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600, "d": 86400}
_LONGEST = timedelta(days=36500)
_DURATION_PART = r"([0-9]{1,7}(?:\.[0-9]+)?)(ns|us|µs|ms|s|m|h|d)"


def duration(value: object) -> timedelta:
    if isinstance(value, timedelta):
        return value
    text = str(value)
    if text != "0" and not re.fullmatch(f"({_DURATION_PART})+", text):
        raise ValueError(f"{value!r} is not a duration, such as 30s, 5m or 1h30m")
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_DURATION_PART, text))
    if seconds > _LONGEST.total_seconds():
        raise ValueError(f"{value!r} is longer than 100 years")
    return timedelta(seconds=seconds)


Duration = Annotated[timedelta, BeforeValidator(duration)]
_Span = Annotated[Duration, Field(gt=timedelta())]
_LabelValue = Annotated[str, Field(max_length=63, pattern=r"^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$")]
Quantity = Annotated[
    str,
    BeforeValidator(str),
    Field(max_length=64, pattern=r"^[+-]?[0-9]*\.?[0-9]+([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$"),
]


class IncrementalDispatcher(Section):
    step_size: Annotated[int, Field(ge=1)] = 3


_Argument = Annotated[str, Field(pattern=r"^[^\x00]*$")]
_NULL_IS_EMPTY = BeforeValidator(lambda value: () if value is None else value)


class _Variable(Section):
    name: Annotated[str, Field(pattern=r"^[^=\x00]+$")]
    value: _Argument = ""


class ExecConfig(Section):
    api_version: Literal["client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"]
    command: Annotated[_Argument, Field(min_length=1)]
    args: Annotated[tuple[_Argument, ...], _NULL_IS_EMPTY] = ()
    env: Annotated[tuple[_Variable, ...], _NULL_IS_EMPTY] = ()
    provide_cluster_info: bool = False
    interactive_mode: Literal["Never", "IfAvailable", "Always"] = "Never"
    install_hint: str = ""


class AccessProvider(Section):
    name: Annotated[str, Field(min_length=1)]
    exec_config: ExecConfig


class ClusterProfiles(Section):
    access_providers: tuple[AccessProvider, ...] = ()
    credentials_providers: tuple[AccessProvider, ...] = ()

    @property
    def providers(self) -> tuple[AccessProvider, ...]:
        return self.access_providers or self.credentials_providers

    @model_validator(mode="after")
    def _unambiguous(self) -> Self:
        if self.access_providers and self.credentials_providers:
            raise ValueError("set only accessProviders; credentialsProviders is its former name")
        names = [provider.name for provider in self.providers]
        if repeated := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f"provider {repeated!r} is given twice")
        return self


OnWorkerLost = Literal["Requeue", "Wait"]


class MultiKueue(Section):
    origin: _LabelValue | None = None
    gc_interval: Duration = timedelta(minutes=1)
    kubeconfig_directory: Path = Path("/etc/multikueue/kubeconfigs")
    worker_lost_timeout: Duration = timedelta(minutes=15)
    on_worker_lost: OnWorkerLost = "Requeue"
    max_unseen_deletions: Annotated[int, Field(ge=0)] = 10
    max_failed_placements: Annotated[int, Field(ge=1)] = 10
    unscheduled_timeout: Duration = timedelta(minutes=15)
    dispatcher_name: Annotated[str, Field(max_length=253, pattern=r"^[a-z0-9][-a-z0-9.]*/\S+$")] | None = None
    incremental_dispatcher_config: IncrementalDispatcher = IncrementalDispatcher()
    cluster_profile: ClusterProfiles = ClusterProfiles()


class Transformation(Section):
    input: str
    strategy: Literal["Retain", "Replace"] = "Retain"
    multiply_by: str | None = None
    outputs: dict[str, Quantity] = {}  # noqa: RUF012


_NAME = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_QualifiedName = Annotated[str, Field(max_length=253, pattern=rf"^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?{_NAME}$")]


class DeviceClassMapping(Section):
    name: _QualifiedName
    device_class_names: Annotated[tuple[_QualifiedName, ...], Field(min_length=1)]
    sources: Annotated[tuple[dict[str, object], ...], _NULL_IS_EMPTY] = ()
    """Kueue's ways to charge for a part of a device. To charge such a quota by count would make it boundless."""


class ResourceRules(Section):
    quota_check_strategy: Literal["BlockUndeclared", "IgnoreUndeclared"] = "BlockUndeclared"
    exclude_resource_prefixes: tuple[str, ...] = ()
    transformations: tuple[Transformation, ...] = ()
    device_class_mappings: tuple[DeviceClassMapping, ...] = ()

    @property
    def device_quotas(self) -> dict[str, str]:
        """By DeviceClass, the resource that one of its devices is charged as."""
        by_count = (mapping for mapping in self.device_class_mappings if not mapping.sources)
        return {name: mapping.name for mapping in by_count for name in mapping.device_class_names}

    @model_validator(mode="after")
    def _unambiguous(self) -> Self:
        names = [mapping.name for mapping in self.device_class_mappings]
        if repeated := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f"deviceClassMappings has the name {repeated!r} twice")
        classes = [name for mapping in self.device_class_mappings for name in mapping.device_class_names]
        if repeated := next((name for name in self.device_quotas if classes.count(name) > 1), None):
            raise ValueError(f"deviceClassMappings has the DeviceClass {repeated!r} twice")
        return self


class _Requirement(Section):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: tuple[str, ...] = ()


class NamespaceSelector(Section):
    match_labels: dict[str, str] = {}  # noqa: RUF012
    match_expressions: tuple[_Requirement, ...] = ()


class Metrics(Section):
    enable_cluster_queue_resources: bool = False


class SnapshotSize(Section):
    max_count: Annotated[int, Field(ge=0, le=500)] = 10


class QueueVisibility(Section):
    cluster_queues: SnapshotSize = SnapshotSize()
    update_interval_seconds: Annotated[float, Field(gt=0, le=86400)] = 5


class RequeuingStrategy(Section):
    timestamp: Literal["Eviction", "Creation"] = "Eviction"
    backoff_limit_count: Annotated[int, Field(ge=0)] | None = None
    backoff_base_seconds: Annotated[int, Field(ge=0, lt=2**31)] = 60
    backoff_max_seconds: Annotated[int, Field(ge=0, lt=2**31)] = 3600


class WaitForPodsReady(Section):
    enable: bool = True
    timeout: _Span = timedelta(minutes=30)
    recovery_timeout: Duration | None = None
    block_admission: bool = False
    requeuing_strategy: RequeuingStrategy = RequeuingStrategy()


class FairSharing(Section):
    enable: bool = True
    preemption_strategies: Annotated[
        tuple[Literal["LessThanOrEqualToFinalShare", "LessThanInitialShare"], ...], Field(min_length=1, max_length=2)
    ] = ("LessThanOrEqualToFinalShare", "LessThanInitialShare")


class AdmissionFairSharing(Section):
    usage_half_life_time: Duration = timedelta(hours=168)
    usage_sampling_interval: _Span = timedelta(minutes=5)
    resource_weights: dict[str, Annotated[float, Field(ge=0, allow_inf_nan=False)]] = {}  # noqa: RUF012


class WorkloadRetention(Section):
    after_finished: Duration | None = None
    after_deactivated_by_kueue: Duration | None = None


class Retention(Section):
    workloads: WorkloadRetention = WorkloadRetention()


class PodSecurity(Section):
    default_level: Literal["privileged", "baseline", "restricted"] = "privileged"


class Offers(Section):
    enable: bool = True
    auto_accept: bool = True
    drain_timeout: Duration = timedelta(hours=1)
    update_threshold_percent: Annotated[float, Field(ge=0, le=100)] = 5


class VirtualNodeSettings(Section):
    enable: bool = False
    address: Annotated[str, Field(max_length=253, pattern=r"^[a-z0-9:]([-a-z0-9.:]*[a-z0-9])?$")] | None = None
    port: Annotated[int, Field(ge=1, lt=2**16)] | None = None

    def port_beside(self, https_port: int) -> int:
        return self.port or https_port + 1


class KeptLogs(Section):
    enable: bool = True
    max_bytes: Annotated[int, Field(ge=0, le=2**24)] = 2**16


class KeptManifests(Section):
    enable: bool = True


class History(Section):
    retention: Duration = timedelta(days=90)
    report_role: Annotated[str, Field(min_length=1, max_length=63, pattern=r"^[^\x00]*$")] | None = None
    usage_labels: tuple[_Argument, ...] | None = None
    logs: KeptLogs = KeptLogs()
    manifests: KeptManifests = KeptManifests()


class Backlog(Section):
    window: Annotated[int, Field(ge=1, le=10_000)] = 100
    keep_finished: Duration = timedelta(minutes=5)
    max_jobs_per_user: Annotated[int, Field(ge=0, lt=2**31)] = 10_000_000


class Budgets(Section):
    nearly_spent_percent: Annotated[int, Field(ge=1, le=100)] = 80


class Notifications(Section):
    worker_receivers: tuple[
        Annotated[str, Field(max_length=253, pattern=r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$")], ...
    ] = ()
    worker_down_after: _Span = timedelta(minutes=2)
    timeout: _Span = timedelta(seconds=10)
    give_up_after: _Span = timedelta(days=3)


class GpuUse(Section):
    interval: Annotated[Duration, Field(ge=timedelta(seconds=1), le=timedelta(minutes=5))] = timedelta(minutes=1)
    timeout: Annotated[_Span, Field(le=timedelta(minutes=5))] = timedelta(seconds=20)
    idle_percent: Annotated[float, Field(gt=0, le=100)] = 5
    idle_after: Duration = timedelta(minutes=30)

    @property
    def longest_gap(self) -> timedelta:
        """After a longer time without a sample, nothing is known of the present."""
        return 3 * self.interval


class FeatureGates(Section):
    queue_visibility: Annotated[bool, Field(alias="QueueVisibility")] = False
    disable_wait_for_pods_ready: Annotated[bool, Field(alias="DisableWaitForPodsReady")] = False
    local_queue_metrics: Annotated[bool, Field(alias="LocalQueueMetrics")] = True
    cluster_profiles: Annotated[bool, Field(alias="MultiKueueClusterProfile")] = True


class Config(Section):
    api_version: Literal["config.kueue.x-k8s.io/v1beta1", "config.kueue.x-k8s.io/v1beta2"] | None = None
    kind: Literal["Configuration"] | None = None
    namespace: Annotated[str, Field(max_length=63, pattern=r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$")] = "kueue-system"
    adopt_from_kueue: bool = False
    manage_jobs_without_queue_name: bool = False
    managed_jobs_namespace_selector: NamespaceSelector | None = None
    multi_kueue: MultiKueue = MultiKueue()
    resources: ResourceRules = ResourceRules()
    metrics: Metrics = Metrics()
    queue_visibility: QueueVisibility = QueueVisibility()
    wait_for_pods_ready: WaitForPodsReady = WaitForPodsReady()
    fair_sharing: FairSharing | None = None
    admission_fair_sharing: AdmissionFairSharing = AdmissionFairSharing()
    object_retention_policies: Retention = Retention()
    offers: Offers = Offers()
    virtual_nodes: VirtualNodeSettings = VirtualNodeSettings()
    pod_security: PodSecurity = PodSecurity()
    history: History = History()
    backlog: Backlog = Backlog()
    budgets: Budgets = Budgets()
    notifications: Notifications = Notifications()
    gpu_use: GpuUse = GpuUse()
    integrations: Integrations = Integrations()
    job_kinds: tuple[KindDescription, ...] = ()
    audit_interval: _Span = timedelta(minutes=5)
    feature_gates: FeatureGates = FeatureGates()

    @property
    def pods_ready_rules(self) -> WaitForPodsReady | None:
        enabled = self.wait_for_pods_ready.enable and not self.feature_gates.disable_wait_for_pods_ready
        return self.wait_for_pods_ready if enabled else None
