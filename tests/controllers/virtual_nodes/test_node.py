import pytest

from hub.config import VirtualNodeSettings
from hub.controllers.virtual_nodes.node import KubeletAddress, is_virtual, node_name
from hub.errors import ConfigError
from hub.install.endpoint import Endpoint


def service(url, settings):
    spec = Endpoint.of("kueue-system", url).with_virtual_nodes(settings).service_spec
    return {"spec": spec | ({} if url else {"clusterIP": "10.0.0.7"})}


@pytest.mark.parametrize(
    ("url", "given", "expected", "types"),
    [
        (None, {}, ("10.0.0.7", 9444), ["InternalIP"]),
        (None, {"address": "lb.example.com", "port": 10250}, ("lb.example.com", 10250), ["Hostname", "InternalDNS"]),
        ("https://192.0.2.1:8443", {}, ("192.0.2.1", 8444), ["InternalIP"]),
    ],
)
def test_the_node_leads_to_the_hubs_service(url, given, expected, types):
    settings = VirtualNodeSettings(enable=True, **given)
    address = KubeletAddress.of(settings, service(url, settings))
    assert (address, [entry["type"] for entry in address.entries]) == (expected, types)


def test_only_a_hub_in_the_cluster_needs_to_be_installed_again():
    on, off = VirtualNodeSettings(enable=True), VirtualNodeSettings()
    assert KubeletAddress.of(on, service("https://hub.example.com:8443", off)) == ("hub.example.com", 8444)
    with pytest.raises(ConfigError, match="run `hub install` with this configuration"):
        KubeletAddress.of(on, service(None, off))


def test_workers_with_the_longest_names_get_nodes_of_their_own():
    names = {node_name("w" * 252 + last) for last in "ab"}
    assert len(names) == 2 and all(len(name) <= 253 and is_virtual(name) for name in names)
