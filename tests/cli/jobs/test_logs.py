import pytest

from hub.cli.jobs.logs.lines import Lines

LOG = "é\x1b[1m\r\n10%\r20%\rlast".encode() + b"\xff"


@pytest.mark.parametrize("size", [1, 2, 100])
@pytest.mark.parametrize(
    ("prefix", "raw", "expected"),
    [("[p] ", False, "[p] é\\x1b[1m\n[p] 10%\n[p] 20%\n[p] last\ufffd\n".encode()), ("", True, LOG)],
)
def test_a_log_reads_the_same_however_it_arrives(capsysbinary, size, prefix, raw, expected):
    lines = Lines(prefix, raw=raw)
    for start in range(0, len(LOG), size):
        lines.write(LOG[start : start + size])
    lines.close()
    assert capsysbinary.readouterr().out == expected
