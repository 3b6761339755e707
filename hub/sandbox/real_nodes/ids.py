"""Which of the host's users and groups those inside the namespaces are. None of them is the host's root."""

import os
import pwd
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

from hub.errors import SandboxError

_COUNT = 65536
# Above the ranges that useradd and systemd hand out. The host's root must stay unmapped: the kernel lets it write
# to sysctls and cgroups from any namespace, and a kubelet would.
_FIRST_FOR_ROOT = 0x70000000


def give_to_root_inside(*paths: Path) -> None:
    """An ordinary user is that root already."""
    if os.geteuid() == 0:
        for path in paths:
            os.chown(path, _FIRST_FOR_ROOT, _FIRST_FOR_ROOT)


def map_ids(process: int) -> None:
    for kind, own in (("uid", os.geteuid()), ("gid", os.getegid())):
        if os.geteuid() == 0:
            Path(f"/proc/{process}/{kind}_map").write_text(f"0 {_FIRST_FOR_ROOT} {_COUNT}")
            continue
        if not (program := shutil.which(f"new{kind}map")):
            raise SandboxError(f"real nodes need the program new{kind}map; on Debian, install the package uidmap")
        ranges = (0, own, 1, 1, _first_subordinate(Path(f"/etc/sub{kind}")), _COUNT - 1)
        result = subprocess.run([program, *map(str, (process, *ranges))], capture_output=True, text=True)
        if result.returncode:
            raise SandboxError(f"cannot map the ids for real nodes: {result.stderr.strip()}")


def _first_subordinate(file: Path) -> int:
    user = pwd.getpwuid(os.geteuid())
    with suppress(FileNotFoundError):
        for line in file.read_text().splitlines():
            match line.split(":"):
                case [owner, first, count] if owner in (user.pw_name, str(user.pw_uid)) and int(count) >= _COUNT:
                    return int(first)
    raise SandboxError(
        f"real nodes need {_COUNT} ids for {user.pw_name} in {file}; "
        "`usermod --add-subuids FIRST-LAST --add-subgids FIRST-LAST` gives them"
    )
