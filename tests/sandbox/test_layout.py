import json
from dataclasses import replace

import pytest

from hub.errors import SandboxError
from hub.sandbox.layout import STATE_FILE, Sandbox, Shape


@pytest.fixture
def older(tmp_path):
    saved = {
        "directory": str(tmp_path),
        "runtime": "/runtime",
        "programs": "/programs",
        "shape": {"workers": 1, "nodes": 2, "hub": True, "hub_config": None, "run_jobs": True},
        "ports": {"postgres": 1, "hub-https": 2, "hub-http": 3, "manager": 4, "worker1": 5, "worker1-link": 6},
        "secrets": {"postgres": "a", "hub": "b", "admin": "c", "worker": "d"},
    }
    (tmp_path / STATE_FILE).write_text(json.dumps(saved))
    return Sandbox.load(tmp_path)


def test_a_state_file_from_before_queued_workers_loads(older):
    assert (older.workers, older.queued_workers) == (["worker1"], [])
    assert older.database_url == "postgresql://hub:b@127.0.0.1:1/hub"
    assert older.hub_flags == ["--https-address=127.0.0.1:2", "--http-address=127.0.0.1:3"]


def test_only_queued_workers_have_a_queue_process(older):
    mixed = replace(older, shape=Shape(workers=1, hub_workers=2, kueue_workers=1))
    assert mixed.workers == ["worker1", "hub1", "hub2", "kueue1"]
    assert [mixed.queue_process(worker) for worker in mixed.queued_workers] == ["hub1-hub", "hub2-hub", "kueue1-kueue"]
    with pytest.raises(SandboxError, match="no queued worker 'worker1'; it has hub1, hub2, kueue1"):
        mixed.queue_process("worker1")
