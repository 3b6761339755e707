"""`--chart`: one HTML file that needs nothing else. Two policies stand side by side, on the same scales."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import timedelta
from importlib import resources
from statistics import fmean
from typing import TextIO
from xml.etree.ElementTree import Element, tostring

from hub.api import quantity
from hub.api.meta import timestamp
from hub.api.text import one_line
from hub.cli.simulate.plot import Axis, Band, Series, highest_of, plot
from hub.cli.simulate.result import Result, span
from hub.scheduling.simulator.figures import Figures
from hub.scheduling.simulator.replay import Stream
from hub.scheduling.simulator.timeline import Timeline

_STEPS = 160
_COLOURS = 8
_MOST_RESOURCES = 4
_MOST_SIZES = 12
_RESERVED, _MAINTENANCE = "var(--reserved)", "var(--maintenance)"
_BANDS = {_RESERVED: "Reservation", _MAINTENANCE: "maintenance"}
_GIB = 2**30
_NOTHING_LOADS = "default-src 'none'; style-src 'unsafe-inline'"


def write(results: Sequence[Result], stream: TextIO) -> None:
    length = max(result.length for result in results) or timedelta(seconds=1)
    page, title = _Page(results, Timeline(length, _STEPS)), " and ".join(result.name for result in results)
    style = _element("style")
    style.text = resources.files(__package__).joinpath("page.css").read_text(encoding="utf-8")
    head = _element(
        "head",
        Element("meta", {"charset": "utf-8"}),
        Element("meta", {"http-equiv": "Content-Security-Policy", "content": _NOTHING_LOADS}),
        Element("meta", {"name": "viewport", "content": "width=device-width"}),
        _element("title", text=f"Simulation: {title}"),
        style,
    )
    about = f"{results[0].overall.submitted:,} workloads, from {timestamp(results[0].experiment.start)}"
    rows = (_element("div.row", *cards) for cards in page.rows())
    body = _element("body", _element("h1", text=f"Simulation: {title}"), _element("p", text=about), *rows)
    html = tostring(_element("html", head, body, lang="en"), encoding="unicode", method="html")
    stream.write(f"<!doctype html>\n{html}\n")


class _Page:
    def __init__(self, results: Sequence[Result], timeline: Timeline) -> None:
        self._results = results
        self._timeline = timeline
        queues = sorted({name for result in results for name in result.by_queue})
        self._colours = {name: f"var(--series-{index % _COLOURS})" for index, name in enumerate(queues)}

    def rows(self) -> Iterator[list[Element]]:
        """Each has a card for each policy."""
        results = self._results
        used = {resource for result in results for _, resource in result.overall.used}
        shown = sorted(used, key=lambda name: ("/" not in name, name))[:_MOST_RESOURCES]
        yield [_headline(result) for result in results]
        yield self._plots("Wait, by time of submission", list(map(self._waits, results)), Axis.of_seconds, span)
        yield self._plots("Workloads that wait", [self._stack(self._timeline.waiting(r.stories)) for r in results])
        for resource in shown:
            title = f"Use of {resource}, in GiB" if quantity.counts_bytes(resource) else f"Use of {resource}"
            yield self._plots(title, [self._use(result, resource) for result in results])
        if shown:
            yield [_by_size(result, shown[0]) for result in results]

    def _waits(self, result: Result) -> list[Series]:
        waits = self._timeline.waits(result.stories)
        return [
            Series("longest", "var(--longest)", "bars", [max(step, default=0) for step in waits]),
            Series("mean", "var(--mean)", "bars", [fmean(step or [0]) for step in waits]),
        ]

    def _use(self, result: Result, resource: str) -> list[Series]:
        policy, unit = result.experiment.scenario.policy, _unit(resource)
        holders = [
            *(queue.quotas for queue in policy.cluster_queues.values()),
            *(c.quotas for c in policy.cohorts.values()),
        ]
        nominal = sum(quota.nominal for quotas in holders for slot, quota in quotas.items() if slot[1] == resource)
        stack = self._stack(self._timeline.use(result.stories, resource), unit)
        # A quota that is meant never to bind would flatten the rest.
        if 0 < nominal / unit <= 4 * highest_of(stack):
            stack.append(Series("nominal quota", "var(--muted)", "dashed", [nominal / unit] * _STEPS))
        return stack

    def _stack(self, by_queue: Mapping[str, Sequence[float]], unit: int = 1) -> list[Series]:
        return [
            Series(name, self._colours[name], "stacked", [value / unit for value in values])
            for name, values in by_queue.items()
        ]

    def _plots(
        self,
        title: str,
        sides: Sequence[Sequence[Series]],
        axis_for: Callable[[float], Axis] = Axis.of_numbers,
        text: Callable[[float], str] = "{:,.1f}".format,
    ) -> list[Element]:
        axis, seconds = axis_for(max(map(highest_of, sides))), self._timeline.length.total_seconds()
        cards = []
        for result, series in zip(self._results, sides, strict=True):
            bands = [band for band in _bands(result) if band.start < seconds and band.end > 0]
            tips = [
                ", ".join(
                    [f"At {span(seconds * step / _STEPS)}"]
                    + [f"{each.name} {text(each.values[step])}" for each in series if each.values[step] > 1e-6]
                )
                for step in range(_STEPS)
            ]
            keys = [_key(each.name, each.style, each.colour) for each in series]
            keys += [_key(_BANDS[colour], "band", colour) for colour in dict.fromkeys(band.colour for band in bands)]
            drawing = plot(series, seconds, axis, bands, list(map(one_line, tips)), title)
            cards.append(_element("section", _element("h3", text=title), drawing, _element("div.legend", *keys)))
        return cards


def _headline(result: Result) -> Element:
    figures = result.overall
    facts = {
        "Finished": f"{figures.finished:,} of {figures.submitted:,}",
        "Mean wait": span(figures.mean_wait),
        "p95": span(figures.wait(0.95)),
        "Longest": span(figures.wait(1)),
        "Preempted": f"{figures.preempted:,}",
        "Simulated": span(result.length.total_seconds()),
    }
    tiles = (_element("div", _element("dt", text=name), _element("dd", text=value)) for name, value in facts.items())
    return _element("section", _element("h2", text=result.name), _element("dl", *tiles))


def _by_size(result: Result, resource: str) -> Element:
    """Large jobs that starve hardly show in a mean. Many sizes are grouped by the next power of two."""
    unit = _unit(resource)

    def size_of(stream: Stream) -> float:
        return sum(each.count * dict(each.charges).get(resource, 0) for each in stream.demand.pod_sets) / unit

    sizes = [size_of(stream) for stream in result.experiment.streams]
    is_grouped = len(set(sizes)) > _MOST_SIZES
    by_size = defaultdict[float, Figures](Figures)
    for story in result.stories:
        size = sizes[story.entry]
        by_size[2 ** math.ceil(math.log2(size)) if is_grouped and size else size].add(story)
    names = (f"{resource}, up to" if is_grouped else resource, "Finished", "Mean wait", "p95", "Longest")
    rows = [_element("tr", *(_element("th", text=name) for name in names))]
    for size, figures in sorted(by_size.items()):
        waits = map(span, (figures.mean_wait, figures.wait(0.95), figures.wait(1)))
        cells = (f"{size:,.10g}", f"{figures.finished:,} of {figures.submitted:,}", *waits)
        rows.append(_element("tr", *(_element("td", text=cell) for cell in cells)))
    return _element("section", _element("h3", text="Wait, by size of job"), _element("table", *rows))


def _bands(result: Result) -> Iterator[Band]:
    policy, start = result.experiment.scenario.policy, result.experiment.start
    windows = [(f"Reservation {each.name}", _RESERVED, each.window) for each in policy.reservations]
    windows += [(f"Maintenance of {name}", _MAINTENANCE, w) for name, own in policy.maintenance.items() for w in own]
    for name, colour, window in windows:
        yield Band(one_line(name), colour, (window.start - start).total_seconds(), (window.end - start).total_seconds())


def _unit(resource: str) -> int:
    return quantity.UNIT * (_GIB if quantity.counts_bytes(resource) else 1)


def _key(name: str, style: str, colour: str) -> Element:
    return _element("span", _element(f"i.{style}", style=f"--fill: {colour}"), _element("span", text=name))


def _element(selector: str, *children: Element, text: str = "", **attributes: str) -> Element:
    """`selector` is a tag, or a tag and a class as in `div.row`."""
    tag, _, kind = selector.partition(".")
    element = Element(tag, attributes | ({"class": kind} if kind else {}))
    element.text = one_line(text)
    element.extend(children)
    return element
