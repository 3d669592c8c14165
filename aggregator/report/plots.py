"""The pieces of a Plotly figure, as plain data."""

import html
import math
import os
import zlib
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from aggregator.numerics import Floats, Ints
from streams.time.clock import Clock

Figure = dict[str, Any]
"""An `id`, a `title` and a `caption` in plain text, and Plotly's `data` and `layout`."""
Layer = dict[str, Any]
"""One of a figure's `data`, which Plotly calls a trace."""

INK, OURS, GREY, WARNING, AHEAD = "#1c2430", "#1f6fd0", "#98a1ad", "#d1402f", "#d9730d"
PALETTE = OURS, "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#7a5cc0", "#8c6d31"
YARDSTICKS = GREY, "#009e73", "#7a5cc0", "#cc79a7", "#8c6d31"
"""For the plain mean, the naive forecast and the baselines."""
LONGEST_LABEL, CONTEXT = 26, 4
"""In characters: a label's greatest length, and how much is shown of the start that some names share."""


def yardstick_colour(place: int, yardsticks: Sequence[str]) -> str:
    """Counted from the end, so that the plain mean and the naive forecast keep theirs, whatever the baselines."""
    return YARDSTICKS[(len(yardsticks) - 1 - place) % len(YARDSTICKS)]


def label(name: str) -> str:
    """A user's text as Plotly shows it literally: it would read tags and entities as markup."""
    half = LONGEST_LABEL // 2
    return html.escape(name if len(name) <= LONGEST_LABEL else f"{name[: half - 1]}…{name[-half:]}", quote=False)


def labels(names: Sequence[str]) -> list[str]:
    """Labels that tell the names apart: those that would look alike show where they begin to differ."""
    by_label = defaultdict(list)
    for name in names:
        by_label[label(name)].append(name)
    found: dict[str, str] = {}
    for text, alike in by_label.items():
        found |= zip(alike, _told_apart(alike) if len(alike) > 1 else [text], strict=True)
    return [found[name] for name in names]


def _told_apart(names: list[str]) -> list[str]:
    """From a little before their first difference, and numbered where that is not enough."""
    start = max(len(os.path.commonprefix(names)) - CONTEXT, 0)  # noqa: RUF071 (these are no paths)
    cuts = ["…" + label(name[start : start + LONGEST_LABEL - CONTEXT]) for name in names]
    return [f"{cut} {number}" if cuts.count(cut) > 1 else cut for number, cut in enumerate(cuts, 1)]


def numbers(values: Any, digits: int = 9) -> list[float | None]:
    """For JSON: rounded to so many significant digits, with None for what is not finite."""
    return [float(f"{value:.{digits}g}") if math.isfinite(value) else None for value in np.asarray(values, float)]


def ratio(above: Floats, below: Floats) -> Floats:
    """NaN where `below` is not positive."""
    return np.asarray(above / np.where(below > 0, below, np.nan))


def moments(times: Any, clock: Clock | None) -> list[Any]:
    """Times as local clocks show them, or as plain numbers where there are no dates."""
    times = np.asarray(times).round().astype(np.int64)
    if not (clock and clock.dated):
        return list(times.tolist())
    milliseconds = (clock.wall(times) + 500) // 1000
    return list(np.datetime_as_string(milliseconds.astype("M8[ms]"), "auto").tolist())


def line(name: str, x: list[Any], y: Any, colour: str, width: float = 1.8, dash: str = "solid") -> Layer:
    mode = "lines+markers" if len(x) < 30 else "lines"
    style = {"line": {"color": colour, "width": width, "dash": dash}, "marker": {"size": 5}}
    uid = f"u{zlib.crc32(name.encode())}"  # so that a line that the reader has hidden stays hidden after an update
    return {"type": "scatter", "mode": mode, "name": name, "uid": uid, "x": x, "y": numbers(y)} | style


def gaps(times: Any) -> Ints:
    """The places at which the times resume after a break. A weekend between working days is too short to be one."""
    steps = np.diff(times)
    if not steps.any():
        return np.zeros(0, np.int64)
    return np.flatnonzero(steps > 3.5 * np.median(steps[steps > 0])) + 1


def path(name: str, times: Any, values: Floats, clock: Clock | None, colour: str, width: float = 1.8) -> Layer:
    """A line that is broken at gaps; or points, where several events share a time."""
    if not np.diff(times).all():
        points = {"mode": "markers", "marker": {"size": 4, "color": colour}}
        return line(name, moments(times, clock), values, colour) | points
    times, values = broken(times, values)
    return line(name, moments(times, clock), values, colour, width)


def broken(times: Any, rows: Floats) -> tuple[Any, Floats]:
    """The times and their rows, with a blank row half a step inside each end of each gap."""
    breaks = gaps(times)
    half_step = np.diff(times).min(initial=2**62) // 2
    edges = np.column_stack([times[breaks - 1] + half_step, times[breaks] - half_step]).ravel()
    return np.insert(times, breaks.repeat(2), edges), np.insert(rows, breaks.repeat(2), np.nan, axis=0)


def titled(text: str) -> dict[str, Any]:
    """An axis with this title."""
    return {"title": {"text": label(text), "standoff": 12, "font": {"size": 12}}}


def rows_of(names: list[str]) -> dict[str, Any]:
    """An axis with a labelled row for each name, from the top."""
    ticks = {"tickvals": list(range(len(names))), "ticktext": labels(names)}
    return ticks | {"range": [len(names) - 0.5, -0.5], "zeroline": False, "fixedrange": True}


def figure(
    key: str,
    title: str,
    caption: str,
    data: list[Layer],
    *,
    x: dict[str, Any] | None = None,
    y: dict[str, Any] | None = None,
    **layout: Any,
) -> Figure:
    """`x` and `y` add to the style of the axes, and `layout` to the rest."""
    axis = {"automargin": True, "gridcolor": "#eceff3", "zerolinecolor": GREY, "exponentformat": "SI", "minexponent": 6}
    axis |= {"separatethousands": True, "ticklabelstandoff": 4}
    common = {
        "height": 320,
        "margin": {"l": 10, "r": 10, "t": 10, "b": 10},
        "paper_bgcolor": "#ffffff",
        "plot_bgcolor": "#ffffff",
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": INK},
        "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom", "traceorder": "normal"},
        "hovermode": "x unified",
        "hoverlabel": {"namelength": -1},
        "uirevision": key,
        "xaxis": axis | (x or {}),
        "yaxis": axis | (y or {}),
    }
    return {"id": key, "title": title, "caption": caption, "data": data, "layout": common | layout}
