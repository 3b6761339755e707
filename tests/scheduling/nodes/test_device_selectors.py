import pytest

from hub.scheduling.nodes.device_selectors import passes

DEVICE = {
    "attributes": {
        "product": {"string": "NVIDIA H100"},
        "index": {"int": 3},
        "healthy": {"bool": True},
        "firmware": {"version": "1.10.0"},
        "pci.example.com/root": {"string": "a"},
    },
    "capacity": {"memory": {"value": "80Gi"}},
}
OWN, MEMORY = "device.attributes['gpu.io']", "device.capacity['gpu.io'].memory"


@pytest.mark.parametrize(
    "expression",
    [
        "device.driver == 'gpu.io'",
        f"{OWN}.index > 2 && {OWN}.healthy",
        f"{OWN}.product.lowerAscii().matches('^.*h100$')",
        "device.attributes['pci.example.com'].root in ['a', 'b']",
        "!has(device.attributes['other.io'].root)",
        f"{MEMORY}.compareTo(quantity('40Gi')) > 0",
        f"{MEMORY}.isLessThan(quantity('0.1Ti'))",
        f"{MEMORY} == quantity('81920Mi')",
        f"{OWN}.firmware.isGreaterThan(semver('1.9.0'))",
    ],
)
def test_a_selector_and_its_opposite_are_evaluated(expression):
    assert (passes([expression], "gpu.io", DEVICE), passes([f"!({expression})"], "gpu.io", DEVICE)) == (True, False)


def test_a_device_must_pass_all_selectors_and_a_false_term_decides_despite_an_error():
    assert not passes(["true", "false"], "gpu.io", DEVICE)
    assert not passes(["device.unheardOf() && device.driver == 'nic.io'"], "gpu.io", DEVICE)


@pytest.mark.parametrize(
    "expression",
    [
        f"{OWN}.missing == 1",
        "device.unheardOf()",
        "device.driver ==",
        "[1].all(n, n == 2)",
        "device.driver.matches('x{100}')",
        "false" + " || false" * 300,
        "(" * 1000 + "false" + ")" * 1000,
    ],
    ids=lambda expression: expression[:30],
)
def test_a_selector_that_cannot_be_evaluated_or_could_be_costly_excludes_no_device(expression):
    assert passes([expression], "gpu.io", DEVICE)


def test_a_faulty_selector_does_not_fill_the_log(caplog):
    assert passes(["quantity('much') == 1"], "gpu.io", DEVICE)
    assert caplog.records == []
