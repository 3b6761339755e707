"""Log lines: readable on a terminal, JSON anywhere else."""

import logging
import sys
from enum import StrEnum


class LogLevel(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"


def configure_logs(level: LogLevel) -> None:
    import structlog
    from structlog import processors

    # Either renderer quotes what users and workers wrote. Tracebacks show no variables: they hold credentials.
    renderer = (
        structlog.dev.ConsoleRenderer(repr_native_str=True, exception_formatter=structlog.dev.plain_traceback)
        if sys.stderr.isatty()
        else processors.JSONRenderer()
    )
    structlog.configure(
        processors=[
            processors.add_log_level,
            processors.TimeStamper("iso"),
            processors.format_exc_info,
            renderer,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(logging.getLevelNamesMapping()[level.upper()]),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )
