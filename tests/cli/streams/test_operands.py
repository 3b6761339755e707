import pytest

from hub.cli.streams.copying import Copy
from hub.cli.streams.forwarding import PortPair
from hub.cli.streams.running import require_short
from hub.errors import ConfigError


@pytest.mark.parametrize(
    ("text", "numbers"), [("80", (80, 80)), ("8080:80", (8080, 80)), (":80", (0, 80)), ("http", (81, 81))]
)
def test_ports_are_written_as_for_kubectl(text, numbers):
    assert PortPair.of(text).numbers({"http": 81}) == numbers


@pytest.mark.parametrize("text", ["", "0", "80:", "65536", "70000:80", "1:2:3", "a:80", "https"])
def test_a_bad_port_is_refused(text):
    with pytest.raises(ConfigError, match="no port"):
        PortPair.of(text).numbers({"http": 81})


@pytest.mark.parametrize(
    ("source", "destination", "meant"),
    [
        ("web:/a:b", "./c:d", Copy("web", "/a:b", "./c:d", is_upload=False)),
        (".", "Job.batch/train:", Copy("Job.batch/train", "", ".", is_upload=True)),
    ],
)
def test_one_side_of_a_copy_names_a_job(source, destination, meant):
    assert Copy.of(source, destination) == meant


@pytest.mark.parametrize(
    ("source", "destination", "said"),
    [
        ("a", "b", "one side as JOB:PATH"),
        ("a:/x", "b:/y", "one side as JOB:PATH"),
        ("a:", "b", "a path is empty"),
        ("./absent", "a:/x", "no file or directory ./absent"),
    ],
)
def test_a_copy_that_cannot_be_meant_is_refused(source, destination, said):
    with pytest.raises(ConfigError, match=said):
        Copy.of(source, destination)


def test_a_command_that_is_too_long_for_a_url_is_refused_with_a_way_out():
    with pytest.raises(ConfigError, match="the limit is 7000; pass a script as input"):
        require_short(["sh", "-c", "x" * 7000])
