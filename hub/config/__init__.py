"""The settings, and the file that they come from."""

from hub.config.file import in_effect, load, parse, read_document, read_documents, validated
from hub.config.job_kinds import KindDescription, PodSetDescription, StatusTest
from hub.config.section import Section
from hub.config.settings import (
    AccessProvider,
    AdmissionFairSharing,
    Config,
    Duration,
    GpuUse,
    History,
    KeptLogs,
    MultiKueue,
    OnWorkerLost,
    Quantity,
    ResourceRules,
    VirtualNodeSettings,
    WaitForPodsReady,
    duration,
)

__all__ = [
    "AccessProvider",
    "AdmissionFairSharing",
    "Config",
    "Duration",
    "GpuUse",
    "History",
    "KeptLogs",
    "KindDescription",
    "MultiKueue",
    "OnWorkerLost",
    "PodSetDescription",
    "Quantity",
    "ResourceRules",
    "Section",
    "StatusTest",
    "VirtualNodeSettings",
    "WaitForPodsReady",
    "duration",
    "in_effect",
    "load",
    "parse",
    "read_document",
    "read_documents",
    "validated",
]
