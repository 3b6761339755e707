"""Prints what programs can rely on in whichever `hub` is on the path. It must run with every release."""

import json
import sys
from pathlib import Path

import typer
import yaml

import hub
from hub.cli.main import app
from hub.config import Config

try:
    from hub.api.crds.kinds import ALL_KINDS, crd
except ModuleNotFoundError:  # The first release has them here.
    from hub.api.kinds import ALL_KINDS, crd


def commands(command, path):
    """Each flag is listed with how it is used."""
    yield path
    for each in command.params:
        yield from [f"{path} requires {each.name}"] if each.required else []
        default = each.default() if callable(each.default) else each.default
        for name in (*each.opts, *each.secondary_opts):
            yield f"{path} {name} default={default} environment={each.envvar}"
            yield from (f"{path} {name}={choice}" for choice in getattr(each.type, "choices", ()))
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{path} {name}")


def fields(schema, path, definitions):
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    if "type" in schema:
        yield f"{path}: {schema['type']}"
    yield from (f"{path}={value}" for value in schema.get("enum", ()))
    for inner in schema.get("anyOf", ()):
        yield from fields(inner, path, definitions)
    for name, inner in schema.get("properties", {}).items():
        yield from fields(inner, f"{path}.{name}", definitions)
    for inner in (schema.get("items"), schema.get("additionalProperties")):
        if isinstance(inner, dict):
            yield from fields(inner, f"{path}[]", definitions)


def kinds():
    for kind in ALL_KINDS:
        for version in crd(kind, {})["spec"]["versions"]:
            yield from fields(version["schema"]["openAPIV3Schema"], f"{kind.crd_name}/{version['name']}", {})
            yield from (f"{kind.crd_name} column {each}" for each in version.get("additionalPrinterColumns", ()))


if __name__ == "__main__":
    root, settings = Path(hub.__file__).parents[1], Config.model_json_schema(by_alias=True)
    values = yaml.safe_load((root / "deploy/chart/values.schema.json").read_text())
    found = {
        "commands": commands(typer.main.get_command(app), "hub"),
        "configuration": fields(settings, "", settings["$defs"]),
        "kinds": kinds(),
        "chart values": fields(values, "", {}),
    }
    json.dump({name: sorted(entries) for name, entries in found.items()} | {"package": hub.__file__}, sys.stdout)
