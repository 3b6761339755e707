import pytest
import yaml
from typer.testing import CliRunner

from hub.cli.sandbox import app
from hub.errors import SandboxError
from hub.sandbox import kueue_manifests


def _caller(path):
    return {"clientConfig": {"service": {"namespace": "elsewhere", "name": "other", "path": path}}}


def _webhook(group):
    return {"rules": [{"apiGroups": [group]}], **_caller(f"/{group}")}


RELEASE = [
    {"kind": "Deployment"},
    None,
    {"kind": "CustomResourceDefinition", "spec": {}},
    {"kind": "CustomResourceDefinition", "spec": {"conversion": {"webhook": _caller("/convert")}}},
    {"kind": "MutatingWebhookConfiguration", "webhooks": [_webhook(""), _webhook("batch")]},
    {"kind": "ValidatingWebhookConfiguration", "webhooks": [_webhook("kueue.x-k8s.io"), _webhook("apps")]},
]


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "release.yaml").write_text(yaml.safe_dump_all(RELEASE))
    (tmp_path / "crds.yaml").write_text(yaml.safe_dump_all(RELEASE[:4]))
    (tmp_path / "broken.yaml").write_text("{")
    return tmp_path


def test_conversion_and_the_webhooks_of_jobs_and_kueues_kinds_are_pointed_at_the_process(files):
    objects = [manifest for _, manifest in kueue_manifests.rewritten(kueue_manifests.read(files / "release.yaml"), 7)]
    _namespace, _secret, service, unconverted, converted, mutating, validating = objects
    callers = [converted["spec"]["conversion"]["webhook"], *mutating["webhooks"], *validating["webhooks"]]
    assert [caller["clientConfig"]["service"] for caller in callers] == [
        service["metadata"] | {"port": 7, "path": path} for path in ("/convert", "/batch", "/kueue.x-k8s.io")
    ]
    assert service["spec"]["externalName"] == "localhost"
    assert unconverted == RELEASE[2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--kueue-workers=1", "needs --kueue BINARY and --kueue-manifests FILE"),
        ("--kueue-workers=1 --kueue=true", "needs --kueue BINARY and --kueue-manifests FILE"),
        ("--kueue=true", "add --kueue-workers"),
        ("--kueue-workers=1 --kueue=./release.yaml --kueue-manifests=release.yaml", "is not an executable file"),
        ("--kueue-workers=1 --kueue=true --kueue-manifests=absent.yaml", "cannot read absent.yaml"),
        ("--kueue-workers=1 --kueue=true --kueue-manifests=broken.yaml", "broken.yaml is not YAML"),
        ("--kueue-workers=1 --kueue=true --kueue-manifests=crds.yaml", "holds no MutatingWebhookConfiguration"),
    ],
)
def test_bad_kueue_options_are_refused_before_anything_is_made(files, options, message):
    with pytest.raises(SandboxError, match=message):
        CliRunner().invoke(app, ["up", "--dir=made", *options.split()], catch_exceptions=False)
    assert not (files / "made").exists()
