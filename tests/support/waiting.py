import time


def eventually(probe, seconds=45):
    """The first truthy result of `probe`. A failed assertion inside it counts as "not yet"."""
    began = time.monotonic()
    deadline = began + seconds
    while True:
        late = time.monotonic() > deadline
        try:
            if result := probe():
                return result
        except AssertionError:
            if late:
                raise
        assert not late, f"still false after {seconds} s: {probe.__code__.co_filename}:{probe.__code__.co_firstlineno}"
        time.sleep(min(0.25, 0.05 + (time.monotonic() - began) / 20))
