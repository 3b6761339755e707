import subprocess
import sys


def test_other_commands_do_not_pay_for_the_sandbox():
    probe = [sys.executable, "-c", "import sys, hub.cli.sandbox; print(*sys.modules)"]
    loaded = set(subprocess.run(probe, capture_output=True, text=True, check=True).stdout.split())
    assert not loaded & {"hub.sandbox.control", "psutil", "pydantic", "yaml", "asyncio"}
