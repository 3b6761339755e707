"""Images for real nodes, made without a registry. Whatever they need is fetched first, outside the namespaces."""

import re
import subprocess
import tarfile
import tomllib
from pathlib import Path

from hub.sandbox import programs
from hub.sandbox.real_nodes import images
from hub.sandbox.real_nodes.namespaces import new_namespaces
from hub.sandbox.real_nodes.tools import Tools
from tests.support.fleets.chart import ROOT

_GLIBC = ("c", "m", "dl", "pthread", "rt", "util", "resolv", "nss_dns", "nss_files")
_NOT_FOR_RUNNING = re.compile(r"usr/local/(include|man|conda-meta|share/(doc|man|info))$|.*\.a$")
_PIP_SETTINGS = b"[global]\nno-index = true\nfind-links = /wheels\n"
_BUILD = """
mkdir /var/lib/context /var/lib/tmp
tar --extract --no-same-owner --directory /var/lib/context
cd /var/lib
export HOME=/var/lib TMPDIR=/var/lib/tmp CONTAINERS_CONF=/var/lib/containers.conf
# It sets up no network here, but insists on finding a program for that.
ln -s /bin/false netavark
echo 'engine.helper_binaries_dir = ["/var/lib"]' > containers.conf
echo 'network.network_config_dir = "/var/lib/networks"' >> containers.conf
echo '{"default": [{"type": "insecureAcceptAnything"}]}' > policy.json
buildah() { "$BUILDAH" --root /var/lib/images --runroot /run/images --storage-driver overlay "$@"; }
stand_in=$(buildah pull --quiet --signature-policy policy.json "docker-archive:$STAND_IN")
buildah build --signature-policy policy.json --quiet --pull=never --isolation chroot --volume "$WHEELS:/wheels:ro" \
    --build-context "$BASE=container-image://$stand_in" --tag "$NAME" context >&2
buildah push --quiet --signature-policy policy.json "$NAME" "docker-archive:image.tar:$NAME" >&2
cat image.tar
"""


def of_python(tools, name, *packages):
    """The archive of an image with conda-forge's Python and those packages in /usr/local, and the host's glibc."""
    python = _python(*packages)

    def write(_, folder):
        folder.mkdir()
        with tarfile.open(folder / "layer.tar", "w") as layer:
            layer.add(python.parents[1], "usr/local", filter=_for_running)
            for library in _glibc(python):
                layer.add(library.resolve(), library, filter=_for_running)
            images.add_files(layer, {"etc/pip.conf": _PIP_SETTINGS})
        images.write(tools, folder / "image.tar", {name: ["python"]}, [folder / "layer.tar"])
        (folder / "layer.tar").unlink()

    return (
        programs.cached((name, *packages, _NOT_FOR_RUNNING.pattern, *_GLIBC), f"the files of {name}", write)
        / "image.tar"
    )


def _python(*packages):
    return (
        programs.fetch(("python 3.11.*", "pip", "libstdcxx", *packages), " and ".join(("Python", *packages))) / "python"
    )


def _for_running(entry):
    entry.uid = entry.gid = 0
    return None if _NOT_FOR_RUNNING.match(entry.name) else entry


def _glibc(python):
    linked = subprocess.run(["ldd", python], capture_output=True, text=True, check=True).stdout
    loader, libc = (Path(re.search(rf"/\S*/{name}\S*", linked)[0]) for name in ("ld-linux", r"libc\.so"))
    return [loader, *(file for name in _GLIBC for file in libc.parent.glob(f"lib{name}.so.?"))]


def _wheels():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wanted, constraints = (
        [*project["project"]["dependencies"], *project["build-system"]["requires"]],
        ROOT / "constraints.txt",
    )
    pip = [_python(), "-m", "pip", "--quiet", "--disable-pip-version-check"]

    def download(_, folder):
        subprocess.run([*pip, "download", f"--constraint={constraints}", f"--dest={folder}", *wanted], check=True)

    return programs.cached((*wanted, constraints.read_text()), "the hub's dependencies with pip", download)


def build_hub(kubernetes, name, archive):
    """From the Dockerfile as it is. Its base image is a stand-in, whose pip takes the wheels from a folder."""
    tools = Tools.fetch(kubernetes)
    (base,) = set(re.findall(r"^FROM (\S+)", (ROOT / "Dockerfile").read_text(), re.MULTILINE))
    settings = {
        "BUILDAH": programs.fetch(("buildah 1.*",), "buildah") / "buildah",
        "BASE": base,
        "STAND_IN": of_python(tools, base),
        "WHEELS": _wheels(),
        "NAME": name,
    }
    # The root inside may be unable to read the clone. Choosing among its files is left to .dockerignore.
    context = ["tar", "--create", "--exclude=./.venv", "--exclude=./.git", "--exclude=./.*_cache", "."]
    with (
        new_namespaces(tools) as inside,
        subprocess.Popen(context, cwd=ROOT, stdout=subprocess.PIPE) as sent,
        archive.open("wb") as built,
    ):
        command = inside.command("sh", "-ec", _BUILD)
        subprocess.run(command, env=tools.environment | settings, stdin=sent.stdout, stdout=built, check=True)
