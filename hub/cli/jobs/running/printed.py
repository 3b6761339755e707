"""A manifest as YAML that kubectl reads as it was meant."""

import re

import yaml

from hub.api.model import Json


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


# To kubectl, 1e-3 and 0o7 are numbers and y is true. PyYAML takes them for text, and would leave out their quotes.
_Dumper.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"[-+.]*[0-9][-+.\w]*$|[yYnN]$"), None)


def as_yaml(manifest: Json) -> str:
    return yaml.dump(manifest, Dumper=_Dumper, sort_keys=False)
