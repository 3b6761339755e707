"""One plot over time, as SVG that needs no script."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple
from xml.etree.ElementTree import Element, SubElement

_WIDTH, _HEIGHT = 640, 200
_LEFT, _RIGHT, _TOP, _BOTTOM = 48, 622, 10, 178
_ROUND_SECONDS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200)
_DAY = 86400


class Series(NamedTuple):
    name: str
    colour: str
    style: Literal["stacked", "bars", "dashed"]
    values: Sequence[float]
    """One for each step."""


class Band(NamedTuple):
    """A span of time to mark, in seconds."""

    name: str
    colour: str
    start: float
    end: float


@dataclass(frozen=True)
class Axis:
    highest: float
    gap: float
    label: Callable[[float], str]

    @classmethod
    def of_numbers(cls, highest: float) -> "Axis":
        gap = _round_gap((highest or 1) / 4)
        return cls(_up_to(highest, gap), gap, lambda value: f"{value:,.10g}")

    @classmethod
    def of_seconds(cls, highest: float, gaps: int = 4) -> "Axis":
        wanted = (highest or 1) / gaps
        whole_days = _DAY * _round_gap(max(1, wanted / _DAY))
        gap = next((each for each in _ROUND_SECONDS if each >= wanted), whole_days)
        size, unit = next(((n, u) for n, u in ((_DAY, "d"), (3600, "h"), (60, "m")) if gap >= n), (1, "s"))
        return cls(_up_to(highest, gap), gap, lambda value: f"{value / size:.10g}{unit}" if value else "0")

    @property
    def ticks(self) -> list[float]:
        return [self.gap * index for index in range(int(self.highest / self.gap + 1e-9) + 1)]


def highest_of(series: Sequence[Series]) -> float:
    return max((value for _, _, top in _layers(series) for value in top), default=0)


def plot(
    series: Sequence[Series], seconds: float, axis: Axis, bands: Sequence[Band], tips: Sequence[str], title: str
) -> Element:
    """`tips` has a text for each step, which shows under the pointer."""
    svg = Element("svg", {"viewBox": f"0 0 {_WIDTH} {_HEIGHT}", "role": "img", "aria-label": title})

    def x(part: float) -> str:
        return f"{_LEFT + (_RIGHT - _LEFT) * min(1, max(0, part)):.1f}"

    def y(value: float) -> str:
        return f"{_BOTTOM - (_BOTTOM - _TOP) * value / axis.highest:.1f}"

    def column(kind: str, start: float, end: float) -> Element:
        return SubElement(svg, "path", {"class": kind, "d": f"M{x(start)} {_TOP}H{x(end)}V{_BOTTOM}H{x(start)}Z"})

    for band in bands:
        column("band", band.start / seconds, band.end / seconds).set("style", f"--fill: {band.colour}")
    for value in axis.ticks:
        SubElement(svg, "path", {"class": "level", "d": f"M{_LEFT} {y(value)}H{_RIGHT}"})
        SubElement(svg, "text", {"class": "value", "x": str(_LEFT - 6), "y": y(value)}).text = axis.label(value)
    times = Axis.of_seconds(seconds, 8)
    for time in (time for time in times.ticks if time <= seconds):
        SubElement(svg, "text", {"x": x(time / seconds), "y": str(_HEIGHT - 4)}).text = times.label(time)
    steps = len(tips)
    for each, base, top in _layers(series):
        outline = f"M{x(0)} {y(top[0])}" + "".join(f"V{y(top[i])}H{x((i + 1) / steps)}" for i in range(steps))
        if each.style != "dashed":
            outline += "".join(f"V{y(base[i])}H{x(i / steps)}" for i in reversed(range(steps))) + "Z"
        SubElement(svg, "path", {"class": each.style, "d": outline, "style": f"--fill: {each.colour}"})
    for index, tip in enumerate(tips):
        start, end = index / steps, (index + 1) / steps
        within = [band.name for band in bands if band.start < end * seconds and start * seconds < band.end]
        SubElement(column("step", start, end), "title").text = "\n".join([tip, *within])
    return svg


def _layers(series: Sequence[Series]) -> Iterator[tuple[Series, Sequence[float], Sequence[float]]]:
    """Each with its lower and its upper edge."""
    ground = height = [0.0] * len(series[0].values) if series else []
    for each in series:
        if each.style == "stacked":
            base, height = height, [below + value for below, value in zip(height, each.values, strict=True)]
            yield each, base, height
        else:
            yield each, ground, each.values


def _round_gap(wanted: float) -> float:
    power = 10.0 ** math.floor(math.log10(wanted))
    return next((factor * power for factor in (1, 2, 5) if factor * power >= wanted), 10 * power)


def _up_to(highest: float, gap: float) -> float:
    return gap * max(1, math.ceil(highest / gap - 1e-6))
