from datetime import timedelta

import pytest

from hub import config
from hub.errors import ConfigError


@pytest.fixture
def load(tmp_path):
    def from_text(text):
        file = tmp_path / "config.yaml"
        file.write_bytes(text if isinstance(text, bytes) else text.encode())
        return config.load(file)

    return from_text


@pytest.mark.parametrize(
    "text",
    [
        "multiKueue:\n  gcInterval: 1m30s\n",
        "\ufeffmultiKueue:\r\n  gcInterval: 90s # often\r\n",
        "multiKueue:\n  gcInterval: 1.5m\n".encode("utf-16"),
        '{"multiKueue": {"gcInterval": "90s"}}',
        '{\n\t"multiKueue": {\n\t\t"gcInterval": "90s"\n\t}\n}',
        "---\napiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\nmultiKueue: {gcInterval: 90s}\n---\n",
    ],
)
def test_files_load_as_people_save_them(load, text):
    settings, warnings = load(text)
    assert (settings.multi_kueue.gc_interval, warnings) == (timedelta(seconds=90), [])


def test_an_empty_file_or_section_means_the_defaults(load):
    assert load("") == load("multiKueue:\n") == (config.Config(), [])


def test_a_key_without_effect_is_named_in_a_warning(load):
    assert load("webhook:\n  port: 9443\n") == (config.Config(), ["webhook.port has no effect: use --https-address"])


def test_a_gate_is_either_acted_on_or_named_in_a_warning(load):
    settings, warnings = load("featureGates: {QueueVisibility: true, ElasticJobsViaWorkloadSlices: true}")
    assert settings.feature_gates.queue_visibility
    assert warnings == ["featureGates.ElasticJobsViaWorkloadSlices has no effect: the hub has no such gate"]


EXEC = "apiVersion: client.authentication.k8s.io/v1, command: login"


def providers(*exec_configs, key="accessProviders"):
    listed = ", ".join(f"{{name: cloud, execConfig: {{{text}}}}}" for text in exec_configs)
    return f"multiKueue:\n  clusterProfile:\n    {key}: [{listed}]\n"


@pytest.mark.parametrize("key", ["accessProviders", "credentialsProviders"])
def test_kueues_providers_and_their_gate_load_without_a_warning(load, key):
    text = providers(f"{EXEC}, args: [a], env: null, interactiveMode: IfAvailable, installHint: Get it", key=key)
    settings, warnings = load(text + "featureGates: {MultiKueueClusterProfile: true}")
    (provider,) = settings.multi_kueue.cluster_profile.providers
    assert (provider.name, provider.exec_config.args, provider.exec_config.env, warnings) == ("cloud", ("a",), (), [])


def test_a_program_that_wants_a_terminal_is_named_in_a_warning(load):
    (warning,) = load(providers(f"{EXEC}, interactiveMode: Always"))[1]
    assert "provider 'cloud' has no effect" in warning


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("multiKueue:\n  gcIntervall: 1m", "unknown key multiKueue.gcIntervall; did you mean multiKueue.gcInterval?"),
        ("multikueue: {}", "unknown key multikueue; did you mean multiKueue?"),
        ("webhook:\n  prot: 1", "unknown key webhook.prot"),
        ("multiKueue:\n  gcInterval: 60", "multiKueue.gcInterval: 60 is not a duration"),
        ("multiKueue:\n  origin: not a label", "multiKueue.origin: "),
        ("multiKueue: yes", "multiKueue must hold keys and values"),
        ("namespace: a\nnamespace: b", "line 2: key 'namespace' is given twice"),
        ("namespace: a\n---\nnamespace: b", "expected one YAML document, found 2"),
        ("resources: {transformations: [{input: a, outputs: {b: 5GB}}]}", "resources.transformations.0.outputs.b: "),
        (providers(EXEC, EXEC), "multiKueue.clusterProfile: provider 'cloud' is given twice"),
        (providers("command: login"), "multiKueue.clusterProfile.accessProviders.0.execConfig.apiVersion: "),
        (providers(f"{EXEC}, arg: []"), "multiKueue.clusterProfile.accessProviders.0.execConfig.arg: "),
        (
            providers(EXEC) + providers(EXEC, key="credentialsProviders").splitlines()[-1],
            "multiKueue.clusterProfile: set only accessProviders",
        ),
        ("a: [", "not valid YAML"),
    ],
)
def test_a_mistake_is_named(load, text, message):
    with pytest.raises(ConfigError) as error:
        load(text)
    assert f"config.yaml: {message}" in str(error.value)


@pytest.mark.parametrize(
    ("mappings", "problem"),
    [
        ("{name: a, deviceClassNames: [x]}, {name: a, deviceClassNames: [z]}", "the name 'a' twice"),
        ("{name: a, deviceClassNames: [x]}, {name: b, deviceClassNames: [x]}", "the DeviceClass 'x' twice"),
        ("{name: a, deviceClassNames: []}", "deviceClassNames"),
        ("{name: a b, deviceClassNames: [x]}", "name"),
    ],
)
def test_a_device_class_maps_to_one_well_named_resource(load, mappings, problem):
    with pytest.raises(ConfigError, match=problem):
        load(f"resources: {{deviceClassMappings: [{mappings}]}}")


def test_a_mapping_with_sources_loads_with_a_warning_and_charges_nothing_by_count(load):
    parts = "deviceClassNames: [mig], sources: [{counter: {name: memory}}]"
    mappings = f"{{name: example.com/gpu, deviceClassNames: [gpu]}}, {{name: a, {parts}}}, {{name: b, {parts}}}"
    loaded, warnings = load(f"resources: {{deviceClassMappings: [{mappings}]}}")
    assert loaded.resources.device_quotas == {"gpu": "example.com/gpu"}
    assert [warning.partition(" has no")[0] for warning in warnings] == [
        f"sources of the DeviceClass mapping '{name}'" for name in "ab"
    ]
