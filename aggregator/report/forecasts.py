"""Forecasts against their outcomes, with bands: the latest with the future, and any one day or issue."""

import html
from collections.abc import Sequence
from typing import Any

import numpy as np

from aggregator.core.intervals import interval_names
from aggregator.core.rounds import Records, Rounds
from aggregator.output.numbers import counted, forecast_decimals, number
from aggregator.report.fan import Fan
from aggregator.report.latest import first_and_last_issues
from aggregator.report.plots import (
    AHEAD,
    GREY,
    INK,
    OURS,
    PALETTE,
    WARNING,
    Figure,
    Layer,
    figure,
    gaps,
    label,
    labels,
    line,
    moments,
    numbers,
    path,
    rows_of,
    titled,
    yardstick_colour,
)
from aggregator.report.standing import Summary, set_aside
from aggregator.report.trace import Trace
from streams.time.clock import Clock

KEY_TICKS = 4
LEADING = 3


def latest(trace: Trace, summary: Summary) -> Figure | None:
    recent, clock = trace.recent, trace.clock
    earliest, last = first_and_last_issues(recent.head)
    future = [row for row in summary.get("next", ()) if "time" in row]
    data: list[Layer] = []
    caption = ""
    if recent.size:
        data += _scored(recent.where(last), trace, summary)
        caption = f"The latest {counted(np.unique(recent.head['time']).size, 'time')}, as forecast before the event."
        if not (last.all() or trace.mixer.taus):
            first = recent.head[earliest]
            data.append(path("earliest forecast", first["time"], first["forecast"], clock, GREY, 1.2))
            caption += " Each was forecast more than once: the blue line and its bands are the last issue's."
    if future:
        data += _draw(_coming(future, trace), clock, summary, AHEAD, bands_in_legend=not recent.size)
        caption += " Orange is still to come."
    if not data:
        return None
    return figure(
        "forecast", "Forecast and outcome", caption.strip(), data, y=titled(summary.get("target", "")), height=380
    )


def _coming(rows: list[dict[str, Any]], trace: Trace) -> Fan:
    """From a summary's next forecasts."""
    rows = sorted(rows, key=lambda row: trace.moment(row["time"]))
    times = np.array([trace.moment(row["time"]) for row in rows])
    taus, forecasts = (np.array([row.get(name) for row in rows], float) for name in ("quantile", "forecast"))
    names = interval_names(trace.mixer.levels, trace.mixer.quantiles)
    bounds = np.array([[row.get(name) for name in names] for row in rows], float)
    return Fan.of(times, taus, forecasts, bounds, trace.mixer)._replace(name="next forecast")


def case(rounds: Rounds, title: str, trace: Trace, summary: Summary) -> Figure:
    """One day or issue, with the experts that had most weight in it."""
    data, fan = _scored(rounds, trace, summary), Fan.of_rounds(rounds, trace.mixer)
    leading = np.argsort(-np.abs(rounds.weights).sum(axis=0), kind="stable")[:LEADING]
    for k, name, colour in zip(leading, labels([trace.mixer.names[k] for k in leading]), PALETTE[1:], strict=False):
        given = np.where(rounds.trust[fan.rows, k] > 0, rounds.given[fan.rows, k], np.nan)
        expert = path(name, fan.times, given, trace.clock, colour, 1.2)
        data.append(expert | {"uid": f"expert{k}", "line": expert["line"] | {"dash": "dot"}})
    target = titled(summary.get("target", ""))
    if fan.times.size == 1:
        return _dots(title, [part for part in data if "fill" not in part], fan, target)
    caption = "Dotted lines are the experts that had most weight."
    return figure("case", title, caption, data, y=target, height=360, uirevision=title)


def _dots(title: str, lines: list[Layer], fan: Fan, axis: dict[str, Any]) -> Figure:
    """A single time: a row for each line, the first of which is our forecast with its bands."""
    marker = {"size": 10, "color": [part["line"]["color"] for part in lines]}
    dots: Layer = {
        "x": [part["y"][0] for part in lines],
        "y": list(range(len(lines))),
        "mode": "markers",
        "marker": marker,
    }
    bar: Layer = {"y": [0, 0], "mode": "lines", "line": {"width": 14, "color": OURS}, "opacity": 0.2}
    bands = [{"x": numbers([band.low[0], band.high[0]])} | bar for band in fan.bands]
    data = [{"type": "scatter", "hoverinfo": "x"} | part for part in (*bands, dots)]
    rows = rows_of([""] * len(lines)) | {"ticktext": [part["name"] for part in lines]}
    layout: dict[str, Any] = {
        "height": 70 + 26 * len(lines),
        "showlegend": False,
        "hovermode": "closest",
        "uirevision": title,
    }
    return figure("case", title, "With the experts that had most weight.", data, x=axis, y=rows, **layout)


def annotate(chart: Figure, trace: Trace, summary: Summary) -> None:
    """Put suspect outcomes and epochs on a figure's time axis, and rounds' keys in place of their numbers."""
    times = trace.recent.head["time"] if chart["id"] == "forecast" else trace.bucket_times
    if not times.size:
        return
    start = times[0] - trace.width
    suspects = set_aside(summary, trace)
    epochs = summary.get("epochs", {})
    marks = ("set aside", suspects, "triangle-up", WARNING), ("epoch", epochs, "diamond", INK)
    for name, texts, symbol, colour in marks:
        if shown := {time: text for time, text in texts.items() if time >= start}:
            x = moments(list(shown), trace.clock)
            style: Layer = {
                "mode": "markers",
                "marker": {"symbol": symbol, "size": 9, "color": colour},
                "cliponaxis": False,
            }
            hover: Layer = {"hovertext": list(map(html.escape, shown.values())), "hoverinfo": "x+text", "yaxis": "y2"}
            chart["data"].append(line(name, x, np.zeros(len(x)), colour) | style | hover)
            chart["layout"]["yaxis2"] = {"overlaying": "y", "range": [0, 1], "visible": False, "fixedrange": True}
    _name_ticks(chart, {time: key for time, key in trace.keys.items() if time >= start})


def _name_ticks(chart: Figure, keys: dict[int, str]) -> None:
    """Label the time axis with a few of the rounds' keys, evenly spread."""
    if not keys:
        return
    times = np.array(sorted(keys))
    places = times.searchsorted(np.linspace(times[0], times[-1], KEY_TICKS)).clip(max=times.size - 1)
    ticks = np.unique(times[places]).tolist()
    chart["layout"]["xaxis"] |= {"tickvals": ticks, "ticktext": [label(keys[time]) for time in ticks]}


def _scored(rounds: Rounds, trace: Trace, summary: Summary) -> list[Layer]:
    fan, clock = Fan.of_rounds(rounds, trace.mixer), trace.clock
    data = _draw(fan, clock, summary, OURS)
    for k, name in enumerate(labels([f"baseline {name}" for name in trace.baselines])):
        colour = yardstick_colour(k, trace.yardsticks)
        data.append(path(name, fan.times, rounds.rivals[fan.rows, k], clock, colour, 1.2))
    outcomes = _outcomes(rounds.head[fan.rows], clock)
    if trace.keys and len(outcomes["x"]) == fan.times.size:
        outcomes["hovertext"] = [html.escape(trace.when(time)) for time in fan.times.tolist()]
    return [*data, outcomes]


def _draw(fan: Fan, clock: Clock, summary: Summary, colour: str, *, bands_in_legend: bool = True) -> list[Layer]:
    data: list[Layer] = []
    for rank, (percent, low, high) in reversed(list(enumerate(fan.bands))):
        shown, name = np.flatnonzero(np.isfinite(low + high)), f"{percent:g}% interval"
        x: list[Any] = []
        y: list[float | None] = []
        for rows in np.split(shown, gaps(fan.times[shown])):  # each stretch is a polygon: along low, and back on high
            x += [*moments(fan.times[np.append(rows, rows[::-1])], clock), None]
            y += [*numbers(np.append(low[rows], high[rows[::-1]])), None]
        # A band about a single time has no area, so it is drawn as a bar.
        edge = {"width": 10 if shown.size == 1 else 0, "color": colour}
        style = {"fill": "toself", "fillcolor": colour, "opacity": 0.25 / (1 + 0.6 * rank), "line": edge}
        legend = {"name": name, "legendgroup": name, "showlegend": bands_in_legend, "legendrank": 2000 + rank}
        band = {"type": "scatter", "mode": "lines", "uid": f"band{colour[1:]}{rank}", "hoverinfo": "skip"}
        data.append({**band, "x": x, "y": y, **style, **legend})
    centre = path(fan.name, fan.times, fan.centre, clock, colour)
    return [*data, centre | _hover(fan, centre["y"], summary)]


def _hover(fan: Fan, drawn: Sequence[float | None], summary: Summary) -> Layer:
    """Each forecast with its intervals."""
    rows = np.flatnonzero(np.isfinite(fan.centre))
    decimals = forecast_decimals(float(np.abs(fan.centre[rows]).max(initial=0)), summary["mae"])

    def text(row: int) -> str:
        known = [band for band in fan.bands if np.isfinite(band.low[row])]
        ends = [
            f"{percent:g}%: {number(low[row], decimals)} to {number(high[row], decimals)}"
            for percent, low, high in known
        ]
        return "<br>".join([number(fan.centre[row], decimals), *ends])

    texts = map(text, rows.tolist())
    return {"hovertext": ["" if y is None else next(texts) for y in drawn], "hovertemplate": "%{hovertext}"}


def _outcomes(head: Records, clock: Clock) -> Layer:
    y = np.where(head["suspect"] == 0, head["y"], np.nan)
    outcomes = path("outcome", head["time"], y, clock, INK, 1.2) | {"legendrank": 1, "yhoverformat": ",.9~g"}
    if np.isin(head["y"], (0, 1)).all():
        outcomes |= {"mode": "markers", "marker": {"size": 4, "color": INK}}
    return outcomes
