"""The dashboards' queries, with their variables and macros filled in as Grafana does it."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from pathlib import Path

DASHBOARDS = Path(__file__).parents[2] / "deploy" / "grafana" / "dashboards"

_POINTS = 200
_SHORTEST_INTERVAL = 10


def queries(variables: Mapping[str, Sequence[str]], span: timedelta, now: datetime) -> Iterator[tuple[str, str]]:
    """The title and SQL of each panel, and of each variable that has a query."""
    for path in sorted(DASHBOARDS.glob("*.json")):
        dashboard = json.loads(path.read_text())
        found = [(each["name"], each["query"]) for each in dashboard["templating"]["list"] if each["type"] == "query"]
        found += [(panel["title"], target["rawSql"]) for panel in dashboard["panels"] for target in panel["targets"]]
        for title, sql in found:
            yield f"{path.stem}: {title}", _filled(sql, variables, span, now)


def _filled(sql: str, variables: Mapping[str, Sequence[str]], span: timedelta, now: datetime) -> str:
    seconds = max(_SHORTEST_INTERVAL, int(span.total_seconds() / _POINTS))
    since, until = (f"'{each.isoformat()}'" for each in (now - span, now))
    macros = {
        r"\$__timeGroupAlias\((\w+), \$__interval\)": rf"floor(extract(epoch from \1)/{seconds})*{seconds} AS time",
        r"\$__timeFilter\((\w+)\)": rf"\1 BETWEEN {since} AND {until}",
        r"\$__timeFrom\(\)": since,
        r"\$__timeTo\(\)": until,
        r"\$__interval_ms": str(1000 * seconds),
    }
    for macro, text in macros.items():
        sql = re.sub(macro, text, sql)
    quoted = {name: ",".join("'" + v.replace("'", "''") + "'" for v in values) for name, values in variables.items()}
    return re.sub(r"\$\{(\w+):sqlstring\}", lambda found: quoted[found[1]], sql)
