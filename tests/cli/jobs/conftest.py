import signal
import uuid
from functools import partial

import pytest

from tests.support.fleets import forked
from tests.support.waiting import eventually


class Started:
    """A command in a process of its own, so that many can wait at once. Both of its streams go to `said`."""

    def __init__(self, words, kubeconfig, directory):
        self._log = directory / f"{uuid.uuid4()}.log"
        # Tests that a shell runs in the background inherit that Ctrl-C is ignored.
        heed_ctrl_c = partial(signal.signal, signal.SIGINT, signal.default_int_handler)
        self.process = forked.start([*map(str, words)], {"KUBECONFIG": str(kubeconfig)}, self._log, heed_ctrl_c)

    @property
    def said(self):
        return self._log.read_text()

    def says(self, text):
        eventually(lambda: text in self.said or self.process.exitcode is not None)
        assert text in self.said

    def ends(self, status):
        self.process.join(45)
        assert self.process.exitcode == status, self.said
        assert "Traceback" not in self.said
        return self.said


@pytest.fixture
def start(ada, tmp_path):
    started = []

    def start(*words):
        started.append(Started(words, ada.kubeconfig, tmp_path))
        return started[-1]

    yield start
    for each in started:
        each.process.kill()
        each.process.join()
