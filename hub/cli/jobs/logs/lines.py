"""From the chunks of a container's log to the lines on the terminal."""

import codecs
import sys

from hub.api.text import escaped

_LONGEST_LINE = 2**20


class Lines:
    """Prints whole lines, so that several containers' never mix."""

    def __init__(self, prefix: str, *, raw: bool) -> None:
        self._prefix = prefix
        self._raw = raw
        self._decode = codecs.getincrementaldecoder("utf-8")("surrogateescape" if raw else "replace").decode
        self._rest = ""

    def write(self, chunk: bytes) -> None:
        text = self._rest + self._decode(chunk)
        # A carriage return at the very end may be the first half of a line's end.
        end = max(text.rfind("\n"), -1 if self._raw else text.rfind("\r", 0, -1)) + 1
        end = len(text) if len(text) - end > _LONGEST_LINE else end
        self._rest = text[end:]
        self._print(text[:end])

    def close(self) -> None:
        rest, self._rest = self._rest, ""
        self._print(rest + self._decode(b"", final=True))

    def _print(self, text: str) -> None:
        if text and (self._prefix or not self._raw):
            lines = (text if self._raw else escaped(text)).removesuffix("\n").split("\n")
            text = "".join(f"{self._prefix}{line}\n" for line in lines)
        sys.stdout.buffer.write(text.encode(errors="surrogateescape"))
        sys.stdout.buffer.flush()
