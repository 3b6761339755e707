"""The settings, and the file that they come from."""

from hub.config.file import load, read_document, read_documents, validated
from hub.config.settings import (
    AccessProvider,
    AdmissionFairSharing,
    Config,
    Duration,
    MultiKueue,
    OnWorkerLost,
    Quantity,
    ResourceRules,
    Section,
    WaitForPodsReady,
    duration,
)

__all__ = [
    "AccessProvider",
    "AdmissionFairSharing",
    "Config",
    "Duration",
    "MultiKueue",
    "OnWorkerLost",
    "Quantity",
    "ResourceRules",
    "Section",
    "WaitForPodsReady",
    "duration",
    "load",
    "read_document",
    "read_documents",
    "validated",
]
