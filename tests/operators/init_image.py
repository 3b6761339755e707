"""The image of the init container in which the training operator's workers wait for their master's name.

The operator expects `nslookup` to succeed if any search domain has the name. Busybox's fails unless all of them do.
"""

import tarfile

from hub.sandbox import control
from hub.sandbox.real_nodes import images
from hub.sandbox.real_nodes.tools import Tools

NAME = "registry.invalid/nslookup:1"
# It stands in for `sh -c`, because busybox's shell prefers its own nslookup to one on the path.
_SHELL = b"""#!/bin/sh
nslookup() { /bin/nslookup "$@" | grep ^Name:; }
eval "$2"
"""


def load(sandbox, folder):
    with tarfile.open(folder / "layer.tar", "w") as layer:
        images.add_files(layer, {"usr/local/bin/sh": _SHELL}, 0o755)
    images.write(Tools.fetch(sandbox.shape.kubernetes), folder / "image.tar", {NAME: ["sh"]}, [folder / "layer.tar"])
    control.load_image(sandbox, folder / "image.tar", ["worker1"])
