"""Kubeconfigs as people save them, through each of the three readers."""

import json

import pytest
import yaml

from hub.errors import ConfigError, KubeconfigError
from hub.kube.credentials.kubeconfig import connect_worker
from hub.kube.credentials.own_kubeconfig import connect_trusted
from hub.kube.credentials.user_config import user_config

DOCUMENT = {
    "apiVersion": "v1",
    "kind": "Config",
    "clusters": [{"name": name, "cluster": {"server": f"https://{name}.example.com"}} for name in ("east", "west")],
    "users": [{"name": "me", "user": {"token": "hunter2"}}],
    "contexts": [{"name": name, "context": {"cluster": name, "user": "me"}} for name in ("east", "west")],
    "current-context": "west",
}
TEXT = yaml.safe_dump(DOCUMENT)
FORMS = {
    "CRLF": TEXT.replace("\n", "\r\n").encode(),
    "byte-order mark": TEXT.encode("utf-8-sig"),
    "UTF-16, as PowerShell writes": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "JSON": json.dumps(DOCUMENT).encode(),
    "JSON in an indented here-document": f"\t{json.dumps(DOCUMENT)}\n\t\n".encode(),
    "JSON with tabs and a mark": json.dumps(DOCUMENT, indent="\t").encode("utf-8-sig"),
    "comments": f"# Zürich\n{TEXT}# The end\n".encode(),
    "empty documents": f"---\n{TEXT}---\n".encode(),
}


@pytest.mark.parametrize("content", FORMS.values(), ids=FORMS)
async def test_each_usual_form_gives_the_current_contexts_cluster(content, tmp_path):
    (file := tmp_path / "config").write_bytes(content)
    clients = [await connect_trusted(str(file)), connect_worker(content), await connect_trusted(str(file), "east")]
    for client in clients:
        await client.close()
    assert [client.server for client in clients] == [f"https://{name}.example.com" for name in ("west", "west", "east")]
    assert user_config(str(file), None).cluster["server"] == "https://west.example.com"


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (f"{TEXT}---\n{TEXT}", "2 YAML documents"),
        (yaml.safe_dump(DOCUMENT | {"current-context": ""}), "current-context is not set"),
        (f"{TEXT}  - hunter2: [", "not valid YAML at line"),
    ],
)
async def test_another_form_is_refused_with_its_cause(text, named, tmp_path):
    (file := tmp_path / "config").write_text(text)
    with pytest.raises(ConfigError, match=named) as own:
        await connect_trusted(str(file))
    with pytest.raises(KubeconfigError, match=named) as workers:
        connect_worker(text.encode())
    assert "hunter2" not in f"{own.value}{workers.value}"
