"""All that a page shows, as plain data, for view.js to draw: the answer first, and then the causes."""

from collections.abc import Mapping
from typing import Any

from typing_extensions import TypedDict

from aggregator.core.rounds import Rounds
from aggregator.output.numbers import counted
from aggregator.report import coming
from aggregator.report.charts import figures
from aggregator.report.standing import Standing, Summary
from aggregator.report.tables import of_vitals, tables
from aggregator.report.trace import Trace
from aggregator.report.vitals import Vitals, troubles, vitals_of
from aggregator.report.words import attention, headline, named

ORDER = (
    "many",
    "next",
    "verdict",
    "regret",
    "quantile-regret",
    "worst",
    "errors",
    "hour",
    "weekday",
    "leads",
    "month",
    "calibration",
)
"""The figures and tables that come first, after the forecast and the words."""
TROUBLES = {
    "stalled": "Outcomes have stopped for",
    "error up": "The error is far above its usual for",
    "wild": "An expert was wild lately for",
    "absent": "An expert is missing for",
    "low coverage": "The interval holds too few outcomes for",
}


class View(TypedDict, total=False):
    coming: str
    headline: list[str]
    attention: list[str]
    settings: dict[str, str | None]
    figures: list[dict[str, Any]]
    tables: list[dict[str, Any]]
    order: list[str]


def vitals_now(trace: Trace, issue: Rounds | None = None) -> Vitals:
    trace.flush()
    return vitals_of(trace.recent, issue or trace.mixer.blank(0), trace.mixer, trace.clock, trace.keys)


def of_one(trace: Trace, summary: Summary, vitals: Vitals | None = None, now: float = 0.0) -> View:
    """`now`, in seconds since 1970, tells whether outcomes have stopped."""
    standing = Standing.of(summary, trace)
    return {
        "coming": coming.sentence(summary),
        "headline": headline(summary, trace, standing),
        "attention": list(attention(summary, trace, vitals or vitals_now(trace), now)),
        "settings": _settings(summary) | {"Times": trace.clock.zone},
        "figures": figures(trace, summary),
        "tables": tables(summary, trace, standing),
        "order": list(ORDER),
    }


def of_many(summary: Summary, each: Mapping[str, Vitals], now: float, standing: Standing | None = None) -> View:
    """The overview of many series, with a table that has a row for each."""
    failed = dict.fromkeys(summary.get("failed", ()), "failed")
    series = of_vitals("Series", {name: Vitals() for name in failed} | dict(each), now, failed)
    opening = f"{counted(len(each), 'series')}."
    if forecasts := _next_of_each(summary):
        opening += " The table has each one's next forecast."
        series["columns"].insert(1, "Next")
        for cells in series["rows"]:
            cells.insert(1, forecasts.get(cells[0], ""))
    return {
        "coming": opening,
        "headline": headline(summary, None, standing),
        "attention": [*attention(summary, None, {}, now), *who_needs_attention(each, now)],
        "settings": _settings(summary),
        "figures": [],
        "tables": [series, *tables(summary, None, standing)],
        "order": list(ORDER),
    }


def who_needs_attention(each: Mapping[str, Vitals], now: float) -> list[str]:
    found: dict[str, list[str]] = {trouble: [] for trouble in TROUBLES}
    for name, one in sorted(each.items(), key=lambda item: -item[1].get("recent_over_usual", 0)):
        dates = {"stalled": f" (after {one.get('newest_outcome')})", "error up": f" (since {one.get('recent_since')})"}
        for trouble in troubles(one, now):
            found[trouble].append(name + dates.get(trouble, ""))
    return [f"{TROUBLES[trouble]} {named(names)}." for trouble, names in found.items() if names]


def _settings(summary: Summary) -> dict[str, str | None]:
    return {"Rule": summary["rule"], "Loss": summary["loss"], "Timing": summary.get("timing", "")[:300]}


def _next_of_each(summary: Summary) -> dict[str, str]:
    """Each series' first coming forecast."""
    found: dict[str, str] = {}
    for row in coming.rows_of(summary):
        if (name := row["series"]) not in found:
            found[name] = coming.centre(coming.texts_of(row, summary["series"][name]["mae"]))
    return found
