"""What must hold for any bytes given to each parser that the project wrote itself.

A target raises if it does not. `make fuzz` searches for such bytes, and test_targets.py tries the known ones.
"""

import asyncio
import json
import re
from contextlib import suppress
from datetime import timedelta
from fractions import Fraction
from functools import cache

import orjson
import yaml

from hub.api import keys, quantity, selectors
from hub.api.crds.conversion import CONVERTERS, convert
from hub.api.crds.kinds import KINDS
from hub.api.crds.schema import structural_schema
from hub.cli.backlog import manifests as submitted
from hub.config import duration
from hub.errors import ConfigError, InvalidObjectError, KubeconfigError
from hub.kube.credentials.kubeconfig import connect_worker, current_entries
from tests.support.objects import manifests

SECRET = "hunter2"


def quantities(data):
    try:
        value = quantity.parse(data.decode(errors="replace"))
    except InvalidObjectError:
        return
    for resource in ("cpu", "memory"):
        amount = quantity.round_up(resource, value)
        assert Fraction(amount, quantity.UNIT) >= value
        with suppress(InvalidObjectError):  # Its spelling may be longer than a quantity may be.
            assert quantity.amount(resource, quantity.text(resource, amount)) == amount


def label_selectors(data):
    text = data.decode(errors="replace")
    try:
        selector = selectors.parse_selector(text)
    except ValueError:
        return
    assert selector
    kept = {word for each in selector for word in (each.key, *each.values)}
    assert set(re.findall(r"[-\w./]+", text)) <= kept | {"in", "notin"}, "a term was dropped"
    spelt = {"In": "{} in ( {})", "NotIn": "{} notin ( {})", "Exists": "{}", "DoesNotExist": "!{}"}
    again = ",".join(spelt[each.operator].format(each.key, ",".join(each.values)) for each in selector)
    assert selectors.parse_selector(again) == selector


def durations(data):
    text = data.decode(errors="replace")
    try:
        span = duration(text)
    except ValueError:
        return
    assert timedelta() <= span <= timedelta(days=36500)
    assert text.replace("µ", "u").isascii()


def manifest_files(data):
    files = [submitted.File("file", data)]
    with suppress(InvalidObjectError, ConfigError):
        for manifest in submitted.manifests_in(files):
            assert len(submitted.as_json(manifest.content)) < 2**28
        list(submitted.repeated(submitted.manifests_in(files), 2))


def kubeconfigs(data):
    try:
        client = connect_worker(data)
    except KubeconfigError as error:
        assert f"token: {SECRET}" not in str(error)  # noqa: PT017 - it need not fail.
        return
    cluster, user = current_entries(data)
    assert client.server.lower().startswith("https://")
    assert not any(user.get(field) for field in ("exec", "auth-provider", "tokenFile", "client-key", "password"))
    assert not cluster.get("insecure-skip-tls-verify") and not cluster.get("certificate-authority")
    asyncio.run(client.close())


def conversion(data):
    """The bytes choose an object that its version's schema accepts, apart from patterns and rules."""
    choices = iter(data)
    kind = _pick(choices, [each for each in KINDS if each.resource.kind in CONVERTERS])
    source, target = (_pick(choices, list(kind.versions)) for _ in range(2))
    made = _instance(_schema(kind.versions[source]), choices)
    made |= {"apiVersion": f"{keys.KUEUE}/{source}", "kind": kind.resource.kind}
    made["metadata"] = {"name": "x", "annotations": {keys.PENDING_SNAPSHOT: bytes(choices).decode(errors="replace")}}
    before = orjson.dumps(made)
    converted = convert(made, target)
    assert orjson.dumps(made) == before
    assert len(orjson.dumps(converted)) < len(before) + 2**22
    assert convert(converted, source)["apiVersion"] == made["apiVersion"]


_schema = cache(structural_schema)


def _pick(choices, options):
    return options[next(choices, 0) % len(options)]


def _instance(schema, choices):
    if "enum" in schema:
        return _pick(choices, schema["enum"])
    match schema.get("type"):
        case "object":
            required, fields = schema.get("required", ()), schema.get("properties", {})
            wanted = (name for name in fields if name in required or "default" in fields[name] or next(choices, 0) % 2)
            return {name: _instance(fields[name], choices) for name in wanted}
        case "array":
            size = schema.get("minItems", 0) + next(choices, 0) % 3
            return [_instance(schema["items"], choices) for _ in range(size)]
        case "integer":
            return max(schema.get("minimum", -(2**31)), _pick(choices, [1, 2, 3, 0, -1, 50_000, 2**31 - 1]))
        case "boolean":
            return _pick(choices, [False, True])
    return _pick(choices, ["a", "b", "", "é" * 63, f"{keys.KUEUE}/workloadpriorityclass"])


_KUBECONFIG = {
    "clusters": [{"name": "c", "cluster": {"server": "https://east.example.com:6443", "proxy-url": "socks5://p:1"}}],
    "users": [{"name": "u", "user": {"token": SECRET, "client-certificate-data": "", "client-key-data": ""}}],
    "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
    "current-context": "x",
}
_EXPIRING = yaml.safe_dump(_KUBECONFIG).replace(SECRET, "a.eyJleHAiOjF9.b")
_WITH_AUTHORITY = yaml.safe_dump(_KUBECONFIG).replace("proxy-url: socks5://p:1", "certificate-authority-data: LS0t")
_JOB = manifests.job("train")
_ALIASED = "apiVersion: v1\nkind: List\nitems:\n- &a {apiVersion: v1, kind: Job, metadata: {n: 0x1_f}}\n- <<: *a\n"

TARGETS = {
    "quantities": (quantities, ["500m", "1.5Gi", "-1e3", " 2 ", ".5E", "8Ei"]),
    "selectors": (label_selectors, ["region=eu,tier in (a,b),!spot", "a.b/c!=d,e notin (f),g"]),
    "durations": (durations, ["1h30m", "0", "1.5µs", "7d"]),
    "manifests": (manifest_files, [yaml.safe_dump(_JOB), json.dumps([_JOB]), f"{json.dumps(_JOB)}\n" * 2, _ALIASED]),
    "kubeconfigs": (
        kubeconfigs,
        [yaml.safe_dump(_KUBECONFIG), json.dumps(_KUBECONFIG, indent="\t"), _EXPIRING, _WITH_AUTHORITY],
    ),
    "conversion": (conversion, [chr(kind) + way + "\1" * 300 for kind in range(4) for way in ("\0\1", "\1\0")]),
}
"""By name: the target, and sound inputs to start from."""
