import asyncio

import pytest

from hub.server import serve


@pytest.mark.parametrize(("error", "is_reported"), [(ConnectionResetError, False), (ZeroDivisionError, True)])
async def test_of_errors_that_nobody_awaited_only_a_reset_connection_prints_no_traceback(error, is_reported, caplog):
    loop = asyncio.get_running_loop()
    loop.set_exception_handler(serve._report)
    try:
        loop.create_future().set_exception(error())
    finally:
        loop.set_exception_handler(None)
    assert any(record.name == "asyncio" for record in caplog.records) == is_reported
