import io
import tarfile

import pytest

from hub.cli.streams.archives import unpack
from hub.errors import ClusterError


def member(name, kind=tarfile.REGTYPE, link="", mode=0o644):
    made = tarfile.TarInfo(name)
    made.type, made.linkname, made.mode = kind, link, mode
    made.size = 4 if kind == tarfile.REGTYPE else 0
    return made


def archive(*members):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as tar:
        for each in members:
            tar.addfile(each, io.BytesIO(b"pod\n"))
    return io.BytesIO(file.getvalue())


DIRECTORY = member("./data", tarfile.DIRTYPE)


def files_in(directory):
    return {str(path.relative_to(directory)): path.read_text() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("wanted", "name"),
    [
        *(("data", name) for name in ("../out", "data/../out", "{outside}/out", "other", "data-2/out")),
        *((".", name) for name in ("./../out", "{outside}/out")),
    ],
)
def test_a_member_that_is_not_below_what_was_asked_for_stops_the_copy(tmp_path, wanted, name):
    with pytest.raises(ClusterError, match="would land outside"):
        list(unpack(archive(member(name.format(outside=tmp_path))), wanted, tmp_path / "into"))
    assert files_in(tmp_path) == {}


def test_links_and_devices_are_left_out_so_nothing_is_written_or_read_through_them(tmp_path):
    (secret := tmp_path / "secret").write_text("mine")
    members = [
        member("data/soft", tarfile.SYMTYPE, str(secret)),
        member("data/hard", tarfile.LNKTYPE, str(secret)),
        member("data/near", tarfile.LNKTYPE, "data/../secret"),
        member("data/device", tarfile.CHRTYPE),
    ]
    left_out = list(unpack(archive(DIRECTORY, *members, member("data/soft")), "data", tmp_path / "into"))
    assert left_out == [each.name for each in members]
    assert files_in(tmp_path) == {"secret": "mine", "into/soft": "pod\n"}


@pytest.mark.parametrize(("link", "name"), [("", "data/link/secret"), ("secret", "data/link")])
def test_a_link_that_the_destination_already_has_is_not_followed_out_of_it(tmp_path, link, name):
    (tmp_path / "secret").write_text("mine")
    (tmp_path / "into").mkdir()
    (tmp_path / "into" / "link").symlink_to(tmp_path / link)
    with pytest.raises(ClusterError, match="would land outside"):
        list(unpack(archive(DIRECTORY, member(name)), "data", tmp_path / "into"))
    assert (tmp_path / "secret").read_text() == "mine"


def test_a_hard_link_within_the_copy_becomes_a_file_and_nothing_gets_setuid(tmp_path):
    members = [member("./data/a", mode=0o6755), member("./data/b", tarfile.LNKTYPE, "./data/a")]
    assert list(unpack(archive(DIRECTORY, *members), "data", tmp_path / "into")) == []
    assert files_in(tmp_path) == {"into/a": "pod\n", "into/b": "pod\n"}
    assert (tmp_path / "into" / "a").stat().st_mode & 0o7700 == 0o700


def test_a_file_that_breaks_off_leaves_the_former_one(tmp_path):
    (tmp_path / "model").write_text("former")
    cut = io.BytesIO(archive(member("model")).read(tarfile.BLOCKSIZE + 2))
    with pytest.raises(tarfile.ReadError):
        list(unpack(cut, "model", tmp_path / "model"))
    assert files_in(tmp_path) == {"model": "former"}
