"""`python -m tests.fuzz.search TARGET SECONDS`. An input that fails is printed, and saved in the working directory."""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["hub", "yaml"]):
    from tests.fuzz.targets import TARGETS

if __name__ == "__main__":
    name, seconds = sys.argv[1:]
    target, seeds = TARGETS[name]
    atheris.enabled_hooks.add("RegEx")
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(seeds):
            Path(corpus, str(number)).write_text(seed)
        options = [f"-max_total_time={seconds}", "-timeout=5", "-max_len=4096", f"-artifact_prefix=fuzz-{name}-"]
        atheris.Setup([name, *options, corpus], target)
        atheris.Fuzz()
