from types import SimpleNamespace

import pytest

from hub.api.resources import Key
from hub.kube.jobs.logs import Tail


def cluster_with(log):
    async def stream(path, query):
        async def chunks():
            yield b"".join(log.splitlines(keepends=True)[-int(query["tailLines"]) :])

        return chunks()

    return SimpleNamespace(stream=stream)


@pytest.mark.parametrize("ending", [b"", b"unfinished"])
@pytest.mark.parametrize(("lines", "is_cut"), [(0, False), (10, False), (5000, True)])
async def test_a_tail_says_whether_short_lines_were_left_out(lines, is_cut, ending):
    tail, log = Tail(2**16), b"a\n" * lines + ending
    await tail.read(cluster_with(log), Key("team", "pod"), "c")
    assert (tail.content != log, bool(tail.remark)) == (is_cut, is_cut)
