import math
import shlex

import pytest

from hub.sandbox.simulated_nodes.scripts import Script, lacks_image

MARKUP = '<img src="x"> \x1b[31mnaïve 学习\r\\n'


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("python train.py --echo x", Script(0, 0)),
        ("sleep 2.5", Script(2.5, 0)),
        ("sleep 1; sleep 1m; exit 3; sleep 9; echo late", Script(61, 3)),
        ("sleep infinity", Script(math.inf, 0)),
        ("echo a  b && sleep 2; echo c\nsleep 1; echo", Script(3, 0, ((0, "a  b"), (2, "c"), (3, "")))),
        ("echo 'exit 3; sleep 9'; exit 4", Script(0, 4, ((0, "exit 3; sleep 9"),))),
        ('echo "a \\"b\\" && exit 3 " ; sleep 1', Script(1, 0, ((0, 'a "b" && exit 3 '),))),
        ("echo it's; exit 2", Script(0, 2, ((0, "it's"),))),
        ("echo " + shlex.quote("it's\ntwo"), Script(0, 0, ((0, "it's"), (0, "two")))),
        (f"echo '{MARKUP}'; echo {MARKUP}", Script(0, 0, ((0, MARKUP), (0, MARKUP)))),
    ],
)
def test_a_container_follows_echo_sleep_and_exit(command, expected):
    assert Script.of({"command": ["sh", "-c"], "args": [command]}) == expected


def test_only_the_tag_missing_cannot_be_pulled():
    images = ["a:missing", "host:5000/a:missing@sha256:0", "missing", "a/missing:1", "a:not-missing"]
    assert [image for image in images if lacks_image({"image": image})] == images[:2]
