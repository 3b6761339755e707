"""What happened in one run, in order: faults, users, the hub's log and commits, and pods."""

import hashlib
import re


class Story:
    def __init__(self, loop):
        self.lines = []
        self._loop = loop
        self._told_at = {}
        self._digest = hashlib.sha256()

    def tell(self, who, what, repeats=None):
        """Of lines with the same `repeats`, one in ten seconds is kept."""
        if repeats and self._loop.time() < self._told_at.get(repeats, -10) + 10:
            return
        self._told_at[repeats] = self._loop.time()
        self.lines.append(line := f"{self._loop.time():8.3f}  {who:<9} {what}")
        self.note(line)

    def note(self, detail):
        """Of something that is too small to tell, and must be the same in a replay."""
        self._digest.update(detail.encode())

    @property
    def digest(self):
        return self._digest.hexdigest()[:16]

    def about(self, names):
        """Without the lines that are about other jobs only."""
        others, ours = (
            re.compile(r"\b(red|blue|calm)/"),
            re.compile("|".join(re.escape(n).replace("/", "/(job-)?") + r"\b" for n in names)),
        )
        return [
            line for line in self.lines if "BROKEN" in line or not others.search(line) or (names and ours.search(line))
        ]
