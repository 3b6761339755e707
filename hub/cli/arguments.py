"""The spellings of flags that kubectl takes and Typer does not."""

import re
from collections.abc import Container, Sequence

from hub.errors import ConfigError

_NEEDS_VALUE = ("-n", "--namespace", "--context", "--kubeconfig", "-o", "--output")
_IS_WHOLE = re.compile(r"-[no].+|--(namespace|context|kubeconfig|output)=.*|-A|--all-namespaces", re.DOTALL)
_TWO_CLUSTERS = (["cluster", "add"], ["cluster", "remove"])


def in_typers_order(words: Sequence[str], groups: Container[str]) -> list[str]:
    """Flags may stand before the command, or between a group and its command. `-n=a` means `-n a`.

    What follows `--` is another program's, and stays as it is.
    """
    end = words.index("--") if "--" in words else len(words)
    rest = [part for word in words[:end] for part in (word.split("=", 1) if re.match("-[noc]=", word) else [word])]
    command: list[str] = []
    early: list[str] = []
    while rest and (not command or (len(command) == 1 and command[0] in groups)):
        size = 2 if rest[0] in _NEEDS_VALUE else 1
        (early if size == 2 or _IS_WHOLE.fullmatch(rest[0]) else command).extend(rest[:size])
        rest = rest[size:]
    if command in _TWO_CLUSTERS and any(word.partition("=")[0] == "--context" for word in early):
        raise ConfigError(
            f"`hub {' '.join(command)}` works on two clusters. "
            "After the command, name the manager with --manager-context and the worker with --context"
        )
    return [*command, *early, *rest, *words[end:]]
