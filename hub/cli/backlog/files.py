"""The files that `-f` names."""

import hashlib
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from hub.errors import ConfigError

_SUFFIXES = (".yaml", ".yml", ".json", ".jsonl")
_MOST_NAMED = 10


class File(NamedTuple):
    name: str
    content: bytes


def read_files(
    names: Iterable[str], *, recursive: bool = False, tell: Callable[[str], None] = lambda text: None
) -> list[File]:
    """`tell` hears what is skipped in a folder."""
    files, skipped = [], list[str]()
    try:
        for name in names:
            if name == "-":
                files.append(File("stdin", sys.stdin.buffer.read()))
                continue
            paths = _in_folder(Path(name), recursive, skipped) if Path(name).is_dir() else [Path(name)]
            files += [File(str(each), each.read_bytes()) for each in paths]
    except OSError as error:
        raise ConfigError(f"{error.filename}: cannot read it: {error.strerror}") from None
    for text in skipped[:_MOST_NAMED]:
        tell(f"skipped {text}")
    if len(skipped) > _MOST_NAMED:
        tell(f"skipped {len(skipped) - _MOST_NAMED:,} more like those")
    return files


def _in_folder(folder: Path, recursive: bool, skipped: list[str]) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if not path.is_dir():
            if path.suffix.lower() in _SUFFIXES:
                yield path
            else:
                skipped.append(f"{path}, since its name does not end in {', '.join(_SUFFIXES)}")
        elif not recursive:
            skipped.append(f"the folder {path}; -R reads subfolders too")
        elif path.is_symlink():  # It could lead in a circle.
            skipped.append(f"{path}, a link to a folder; name it with -f")
        else:
            yield from _in_folder(path, recursive, skipped)


def fingerprint(files: Iterable[File], *settings: object) -> str:
    digest = hashlib.sha256(repr(settings).encode())
    for file in files:
        digest.update(hashlib.sha256(file.content).digest())
    return digest.hexdigest()
