"""A manifest without what the costly checks do not read, so that those are made once for many jobs.

The manifests of a sweep differ in their names, arguments, labels, annotations, images and paths.
"""

import re

import orjson

from hub.api import keys
from hub.api.model import Json

# Text and numbers, without lists or mappings.
_FLAT = rb'(?:[^"\[\]{}]++|"(?:[^"\\]++|\\.)*+")'
_TEXT = rb'"(?:[^"\\]++|\\.)++'
_NOT_OURS = rb'(?!"[^"]*?(?:%b|%b))' % (re.escape(keys.KUEUE).encode(), re.escape(keys.HUB).encode())
_FREE_FIELDS = (
    rb'(?:args|command|env)":\[(?:%b|[{}])*+\]' % _FLAT,
    rb'labels":\{%b*+\}' % _FLAT,
    rb'annotations":\{(?:[:,]|""|%b%b")*+\}' % (_NOT_OURS, _TEXT),
    rb'(?:workingDir|path|mountPath|subPath|claimName)":%b"' % _TEXT,
    rb'image":%b' % _TEXT,  # Its closing quote stays, since it matters that there is one.
)
# In compact JSON a quote inside a text follows a backslash, so this matches only real fields.
_FREE = re.compile(rb'[{,]"(?:%b)' % b"|".join(_FREE_FIELDS))


def outline_of(manifest: Json) -> bytes:
    return _FREE.sub(b"", orjson.dumps(manifest | {"metadata": _in_outline(manifest["metadata"])}))


def _in_outline(metadata: Json) -> Json:
    ours = [
        (field, key, value)
        for field in ("labels", "annotations")
        for key, value in metadata.get(field, {}).items()
        if keys.KUEUE in key or keys.HUB in key
    ]
    return {"name": len(metadata["name"]), "namespace": metadata["namespace"], "ours": ours}
