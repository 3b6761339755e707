"""What `hub sandbox up --real-nodes` says when it cannot start."""

import os
import shutil
import subprocess
import sys

import pytest

from hub.sandbox import programs
from tests.support.fleets.hub_process import run_hub

UP = ("sandbox", "up", "--real-nodes")


@pytest.mark.parametrize(
    ("present", "named"),
    [
        (("setpriv", "mount"), "nsenter (of util-linux)"),
        (("nsenter", "unshare", "setpriv", "mount"), "ctr (of containerd)"),
    ],
)
def test_a_missing_program_is_named_with_its_package(tmp_path, present, named):
    for program in present:
        (tmp_path / program).symlink_to(shutil.which(program))
    result = run_hub(*UP, "--dir", tmp_path / "sandbox", env={"PATH": str(tmp_path)})
    assert (result.returncode, named in result.stderr, "Traceback" in result.stderr) == (1, True, False), result.stderr
    assert not (tmp_path / "sandbox").exists()


@pytest.mark.usefixtures("tools")
@pytest.mark.parametrize(("limit", "named"), [("user", "user namespaces"), ("net", "network namespaces")])
def test_a_missing_kernel_feature_is_named(tmp_path, limit, named):
    # Each user namespace has these limits for itself, so the host's stay as they are.
    forbid = f'echo 0 > /proc/sys/user/max_{limit}_namespaces && exec "$@"'
    command = ["unshare", "--user", "--map-root-user", "sh", "-c", forbid, "-", sys.executable, "-m", "hub", *UP]
    settings = {"HUB_CACHE_DIR": str(programs.cache_directory()), "HUB_SANDBOX_DIR": str(tmp_path / "sandbox")}
    result = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert (result.returncode, named in result.stderr, "Traceback" in result.stderr) == (1, True, False), result.stderr
    assert not (tmp_path / "sandbox").exists()


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--manager-nodes=1"], "add --real-nodes"),
        (["--real-nodes", "--load"], "--load has made-up images"),
        (["--real-nodes", "--nodes=9"], "at most 8 real nodes"),
    ],
)
def test_options_that_real_nodes_cannot_meet_are_refused(tmp_path, options, said):
    assert said in run_hub("sandbox", "up", *options, "--dir", tmp_path).stderr
