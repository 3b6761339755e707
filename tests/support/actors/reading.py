"""Reading the hub's reports, and the tables that its commands print."""

import re

from hub.api.aggregated.reports import REPORTS


def rows(text):
    return [re.split(r"\s{2,}", line.strip()) for line in text.splitlines()]


def report(kube, name, namespace="", **query):
    return kube.request("GET", REPORTS.path(namespace, name), **query).json()
