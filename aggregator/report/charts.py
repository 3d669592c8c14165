"""The figures that the report, the dashboard and notebooks share."""

import calendar
import html
from typing import Any, NamedTuple

import numpy as np

from aggregator.core.regret import EPSILONS, Regret
from aggregator.numerics import Floats
from aggregator.output.numbers import number
from aggregator.report import forecasts
from aggregator.report.plots import (
    GREY,
    INK,
    OURS,
    PALETTE,
    WARNING,
    Figure,
    Layer,
    broken,
    figure,
    label,
    labels,
    line,
    moments,
    numbers,
    path,
    ratio,
    rows_of,
    titled,
    yardstick_colour,
)
from aggregator.report.standing import Summary, experts_of
from aggregator.report.tables import contenders
from aggregator.report.tally import Tally
from aggregator.report.trace import NAIVE, ROWS, THEIR_LOSS, Trace
from aggregator.report.words import Measure
from streams.time.clock import Span

MAX_ROWS = 25
"""Charts with a row for each expert show at most so many."""
MAX_WEIGHT_ROWS = 60
OVER_TIME = "forecast", "quantile-regret", "errors", "weights", "absence", "history"
"""The figures that have a time axis."""
PROFILES: dict[str, tuple[str, Any]] = {
    "hour": ("local hour", None),
    "weekday": ("weekday", list(calendar.day_abbr)),
    "lead": ("lead", None),
    "month": ("month", list(calendar.month_abbr)[1:]),
}
"""For each of a trace's profiles, what its keys are called, and their labels if they are no plain numbers."""


def figures(trace: Trace, summary: Summary) -> list[Figure]:
    """All figures that have something to show, as plain data."""
    trace.flush()
    found = [forecasts.latest(trace, summary)]
    if trace.has_scores:
        charts = _Charts(trace, summary)
        found += [charts.regret(), charts.quantile_regret(), charts.errors(), *map(charts.profile, PROFILES)]
        found += [charts.calibration(), charts.weights(), charts.absence(), charts.history()]
        found += [charts.comparison(), charts.bound()]
    drawn = [chart for chart in found if chart]
    for chart in drawn:
        if chart["id"] in OVER_TIME:
            forecasts.annotate(chart, trace, summary)
    return drawn


class _Line(NamedTuple):
    name: str
    values: Floats
    colour: str
    width: float


class _Charts:
    def __init__(self, trace: Trace, summary: Summary) -> None:
        self.trace, self.summary, self.names, self.sums = trace, summary, trace.mixer.names, trace.buckets
        self.measure = Measure.of(summary)
        self.error_axis = titled(self.measure.name) | {"rangemode": "tozero"}
        self.regret_axis = titled("our total loss less theirs")
        self.x = moments(trace.bucket_times, trace.clock)
        span = Span(trace.width) if trace.clock.dated else f"{trace.width:,} steps"
        self.averaged = f" Each point is a mean over {span}." if trace.width > 1 else ""

    def _path(self, name: str, values: Any, colour: str, width: float = 1.8) -> Layer:
        return path(name, self.trace.bucket_times, np.asarray(values, float), self.trace.clock, colour, width)

    def _cells(self, shares: Floats) -> Layer:
        """A heat map with a row for each column of shares."""
        times, shares = broken(self.trace.bucket_times, shares.round(4))
        return {
            "type": "heatmap",
            "x": moments(times, self.trace.clock),
            "z": [numbers(row, 2) for row in shares.T],
            "zmin": 0,
            "ygap": 1,
            "hoverongaps": False,
        }

    def _mean(self, name: str) -> Floats:
        return ratio(self.sums[name], self.sums["sound"])

    def _errors(self, sums: Tally) -> list[_Line]:
        """The errors of the plain mean, the naive forecast and the baselines, and then ours."""
        yardsticks = self.trace.yardsticks
        names = labels([name.removeprefix("the ") for name in yardsticks])
        lines = []
        for k in reversed(range(len(yardsticks))):
            duel = sums["duels"][:, k]
            if duel[:, ROWS].any():
                errors = self.measure.of_loss(ratio(duel[:, THEIR_LOSS], duel[:, ROWS]))
                lines.append(_Line(names[k], errors, yardstick_colour(k, yardsticks), 1.2))
        ours = self.measure.of_loss(ratio(sums["loss"], sums["sound"]))
        return [*lines, _Line("this forecast", ours, OURS, 2)]

    def comparison(self) -> Figure | None:
        rows = [row for row in contenders(self.summary) if not row.get("note")]
        if "comparison" not in self.summary or not rows:
            return None
        data = []
        for kind, colour, symbol in ("ours", OURS, "circle"), ("rule", GREY, "circle"), ("oracle", INK, "diamond-open"):
            places = [place for place, row in enumerate(rows) if row["kind"] == kind]
            x = numbers([self.measure.of_loss(rows[place]["mean_loss"]) for place in places])
            name = {"ours": "this forecast", "rule": "other rules", "oracle": "oracles, with hindsight"}[kind]
            style = {"mode": "markers", "marker": {"color": colour, "symbol": symbol, "size": 11}, "hoverinfo": "x"}
            data.append({"type": "scatter", "name": name, "x": x, "y": places} | style)
        return figure(
            "comparison",
            "Rules and oracles",
            "Further left is better. Oracles are chosen knowing all the outcomes, so nobody could have run them.",
            data,
            x=titled(self.measure.name) | {"zeroline": False},
            y=rows_of([row["name"] for row in rows]),
            height=110 + 24 * len(rows),
            hovermode="closest",
        )

    def history(self) -> Figure | None:
        if not self.averaged or self.trace.mixer.taus:
            return None
        data = [
            self._path("forecast", self._mean("forecast"), OURS),
            self._path("outcome", self._mean("y"), INK, 1.1),
        ]
        title = titled(self.summary.get("target", ""))
        return figure("history", "The whole history", self.averaged.strip(), data, y=title)

    def errors(self) -> Figure:
        lines = self._errors(self.sums)
        data = [self._path(*one) for one in lines]
        if self.sums["duels"][:, NAIVE, ROWS].any():
            _mean, naive, *_ = data
            naive["visible"] = "legendonly"  # its errors would dwarf the rest
        caption, axis = "Lower is better." + self.averaged, self.error_axis
        ours = lines[-1].values
        if np.nanmin(ours) > np.nanmedian(ours) / 30 and np.nanmax(ours) > 8 * np.nanmedian(ours):
            caption += " The scale is logarithmic."
            axis = axis | {"type": "log", "minorloglabels": "complete"}
        return figure("errors", "Error over time", caption, data, y=axis)

    def weights(self) -> Figure:
        weights = self.sums["weight"] / self.sums["rounds"][:, None]
        shares = np.abs(self.sums["weight"]).sum(axis=0)
        order = np.argsort(-shares, kind="stable")
        leading, rest = np.sort(order[: len(PALETTE)]), order[len(PALETTE) :]
        caption = "Each expert's share of the forecast, before any offset that the rule adds." + self.averaged
        if shares[rest].sum() > shares.sum() / 4:
            return self._many_weights(weights, order[:MAX_WEIGHT_ROWS], caption)
        series = list(zip(labels([self.names[k] for k in leading]), weights[:, leading].T, PALETTE, strict=False))
        if rest.size:
            name = f"{rest.size:,} others" if rest.size > 1 else label(self.names[rest[0]])
            series.append((name, weights[:, rest].sum(axis=1), "#d5d9df"))
        data = [self._path(name, values.round(4), colour) for name, values, colour in series]
        if weights.min() >= 0 and len(self.x) > 1:
            for layer in data:
                layer |= {"stackgroup": "weights", "mode": "lines", "fillcolor": layer["line"]["color"]}
                layer["line"]["width"] = 0
        return figure("weights", "Weights over time", caption, data, y={"tickformat": ".0%"}, height=360)

    def _many_weights(self, weights: Floats, shown: Any, caption: str) -> Figure:
        """A row for each expert, where a few colours would leave most of the weight to "others"."""
        cells = self._cells(weights[:, shown]) | {"zmax": float(np.quantile(weights[:, shown], 0.99))}
        cells |= {
            "colorscale": [[0, "#f1f4f8"], [1, OURS]],
            "colorbar": {"tickformat": ".0%", "thickness": 8, "len": 0.4},
        }
        cells["hovertemplate"] = "%{y}, %{x}: %{z:.1%}<extra></extra>"
        if shown.size < len(self.names):
            caption += f" The {shown.size} with most weight are shown."
        y = rows_of([self.names[k] for k in shown]) | {"showgrid": False, "tickfont": {"size": 10}}
        layout: dict[str, Any] = {"height": 60 + 14 * shown.size, "hovermode": "closest"}
        return figure("weights", "Weights over time", caption, [cells], x={"showgrid": False}, y=y, **layout)

    def regret(self) -> Figure:
        regrets = {name: duel.ours - duel.theirs for name, duel in experts_of(self.summary, self.trace).items()}
        names = sorted(regrets, key=regrets.__getitem__, reverse=True)[:MAX_ROWS]
        values = [regrets[name] for name in names]
        bars: Layer = {
            "type": "bar",
            "orientation": "h",
            "x": numbers(values),
            "y": list(range(len(names))),
            "hovertext": [f"{html.escape(name)}: {number(regrets[name])}" for name in names],
            "hoverinfo": "text",
        }
        bars["marker"] = {"color": [WARNING if value > 0 else OURS for value in values]}
        bars |= {
            "texttemplate": "%{x:.3s}" if max(map(abs, values)) > 1e4 else "%{x:.3~g}",
            "insidetextanchor": "start",
            "insidetextfont": {"color": "#ffffff"},
            "cliponaxis": False,
        }
        beaten = sum(value < 0 for value in regrets.values())
        caption = f"This forecast beat {beaten:,} of {len(regrets):,}, each judged on the rounds that it took part in."
        greatest, lower_quartile, least = values[0], values[3 * len(values) // 4], values[-1]
        if greatest > 0:
            caption += " Red bars are those that did better."
        if len(regrets) > len(names):
            caption += f" The {len(names)} hardest to beat are shown."
        axis = self.regret_axis
        reach = 2 * max(greatest, -lower_quartile)
        if least < -2 * reach < 0:  # one hopeless expert would flatten the rest
            axis = axis | {"range": [-reach, max(greatest, 0) + 0.1 * reach]}
            caption += " Long bars are cut."
        layout: dict[str, Any] = {"height": 80 + 22 * len(names), "hovermode": "closest"}
        return figure("regret", "Regret against each expert", caption, [bars], x=axis, y=rows_of(names), **layout)

    def quantile_regret(self) -> Figure:
        regrets, seen = (self.sums[name].cumsum(axis=0) for name in ("regret", "judged"))
        ranked = [Regret.of(self.names, row, present) for row, present in zip(regrets, seen, strict=True)]
        data = [self._path("best expert", [max(found.experts.values(), default=0) for found in ranked], INK)]
        for epsilon, colour in zip(EPSILONS, PALETTE, strict=False):
            values = [found.quantiles.get(epsilon, 0) for found in ranked]
            data.append(self._path(f"best {epsilon:.0%}", values, colour))
        caption = (
            "Regret so far against the best expert so far, and against the last of the best 10%, 25% and 50%. "
            "Below zero, this forecast is ahead."
        )
        return figure("quantile-regret", "Quantile regret", caption, data, y=self.regret_axis, height=360)

    def bound(self) -> Figure | None:
        bounds = self.summary["regret"]["bounds"]
        if not bounds:
            return None
        x = [f"best {float(epsilon):.0%}" for epsilon in bounds]
        data = [
            {"type": "bar", "name": name, "x": x, "y": numbers([bound[key] for bound in bounds.values()])}
            | {"marker": {"color": colour}, "texttemplate": "%{y:.3s}"}
            for key, name, colour in (("mean", "mean regret", OURS), ("bound", "bound", GREY))
        ]
        caption = "The prior-weighted mean regret against each set of experts, and the most that the rule allows."
        return figure("bound", "Regret and its bound", caption, data, y=self.regret_axis)

    def profile(self, key: str) -> Figure | None:
        sums = self.trace.profiles.get(key)
        name, ticks = PROFILES[key]
        if not sums or sums.keys.size < 2:
            return None
        x = [ticks[place] if ticks else place for place in sums.keys.tolist()]
        data = [line(legend, x, y, colour, width) for legend, y, colour, width in self._errors(sums)]
        axis = {"dtick": 1} if sums.keys[-1] < 15 else {}
        chart = figure(
            "leads" if key == "lead" else key,
            f"Error by {name}",
            "Warm-up included.",
            data,
            x=axis,
            y=self.error_axis,
            height=280,
        )
        return chart | {"half": True}

    def calibration(self) -> Figure | None:
        if not self.trace.mixer.taus:
            return None
        sums = self.trace.profiles["level"]
        taus = np.array(self.trace.mixer.taus)[sums.keys]
        order = taus.argsort()
        ideal = line("ideal", [0, 1], [0, 1], GREY, 1, "dash") | {"mode": "lines"}
        data = [ideal, line("this forecast", taus[order].tolist(), ratio(sums["below"], sums["sound"])[order], OURS)]
        x, y = titled("quantile level"), titled("outcomes at or below") | {"tickformat": ".0%"}
        caption = "A well calibrated quantile has its level's share of the outcomes at or below it."
        return figure("calibration", "Calibration", caption, data, x=x, y=y, height=280) | {"half": True}

    def absence(self) -> Figure | None:
        absent, wild = self.sums["absent"], self.sums["wild"]
        troubled = np.flatnonzero((absent + wild).any(axis=0))
        if not troubled.size:
            return None
        weight = np.abs(self.sums["weight"]).sum(axis=0)
        shown = troubled[np.lexsort((-weight[troubled], -wild.sum(axis=0)[troubled]))][:MAX_ROWS]
        shares = absent[:, shown] / self.sums["rounds"][:, None]
        cells = self._cells(shares) | {"zmax": 1}
        cells |= {"colorscale": [[0, "#f1f4f8"], [0.001, "#cfd5dd"], [1, "#4a5565"]], "showscale": False}
        cells |= {"hovertemplate": "%{x}: absent from %{z:.0%} of rounds<extra></extra>"}
        buckets, rows = np.nonzero(wild[:, shown])
        marks: Layer = {"type": "scatter", "mode": "markers", "x": [self.x[i] for i in buckets], "y": rows.tolist()}
        marks |= {"marker": {"symbol": "x", "color": WARNING}, "hovertemplate": "%{x}: wild<extra></extra>"}
        caption = "Dark marks where an expert gave no forecast, and a red cross where a wild one was set aside."
        if troubled.size > shown.size:
            caption += f" Of {troubled.size:,} such experts, these are the wildest and those with most weight."
        layout: dict[str, Any] = {"height": 60 + 20 * shown.size, "hovermode": "closest", "showlegend": False}
        y = rows_of([self.names[k] for k in shown]) | {"showgrid": False}
        return figure(
            "absence", "Absent and wild experts", caption, [cells, marks], x={"showgrid": False}, y=y, **layout
        )
