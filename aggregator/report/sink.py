"""The report of a job, collected while it runs."""

import heapq
from collections import Counter
from typing import NamedTuple, Self

from aggregator.core.book import Update
from aggregator.engine.series import Series
from aggregator.output.last_issue import last_issue
from aggregator.output.sinks import Sink
from aggregator.report import view
from aggregator.report.document import document
from aggregator.report.standing import Duel, Standing, Summary
from aggregator.report.trace import Trace
from aggregator.report.vitals import Vitals
from aggregator.report.words import joined

MOST_DETAILS = 8
"""Of many series, so many get a page of their own for each of the `_reasons`."""


class Detail(NamedTuple):
    trace: Trace
    summary: Summary


class Reporter(Sink):
    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._traces: dict[str, Trace] = {}
        self._details: dict[str, Detail] = {}
        self._vitals: dict[str, Vitals] = {}
        self._standings: dict[str, Standing] = {}

    def take(self, series: Series, update: Update) -> None:
        self._trace(series).add(update.scored, amended=update.amended)

    def close(self, series: Series) -> None:
        name, trace, summary = series.name, self._trace(series), series.summary()
        self._vitals[name] = view.vitals_now(trace, last_issue(series))
        self._standings[name] = Standing.of(summary, trace)
        self._keep({name: Detail(self._traces.pop(name), summary)})

    def drop(self, name: str) -> None:
        for kept in self._traces, self._details, self._vitals, self._standings:
            kept.pop(name, None)

    def merge(self, fork: Self) -> None:
        self._vitals |= fork._vitals
        self._standings |= fork._standings
        self._keep(fork._details)

    def page(self, summary: Summary, title: str | None = None) -> str:
        title = title or f"Forecasts of {summary['target']}"
        if "series" not in summary:
            ((name, only),) = self._details.items()
            return document(title, view.of_one(only.trace, summary, self._vitals[name]))
        now = max((one.get("newest_outcome_seconds", 0.0) for one in self._vitals.values()), default=0.0)
        whole = view.of_many(summary, self._vitals, now, self._total())
        verdict, rest = whole["headline"][:2], whole["headline"][2:]
        whole["headline"] = [*verdict, *self._wins(), *rest]
        whole["tables"][0]["caption"] += " Age is before the newest outcome of all. The worst and the largest open."
        if largest := max(self._details, key=lambda name: self._vitals[name].get("size", 0), default=None):
            charts = [chart for chart in self._view(largest, summary, now)["figures"] if chart["id"] == "forecast"]
            whole["figures"] = [chart | {"title": f"The largest series: {largest}"} for chart in charts]
        return document(title, whole, ((name, self._view(name, summary, now)) for name in self._details))

    def _view(self, name: str, total: Summary, now: float) -> view.View:
        """The page of one series among many."""
        trace, own = self._details[name]
        rows = [row for row in total["next"] if row["series"] == name]
        coming = [{key: value for key, value in row.items() if key != "series"} for row in rows]
        summary = {**own, "next": coming, "epochs": total.get("epochs", {})}
        return view.of_one(trace, summary, self._vitals[name], now)

    def _total(self) -> Standing:
        totals: dict[str, Duel] = {}
        for duel in (duel for standing in self._standings.values() for duel in standing.duels):
            totals[duel.name] = totals[duel.name].plus(duel) if duel.name in totals else duel
        return Standing(list(totals.values()), "of all series, each after its warm-up")

    def _wins(self) -> list[str]:
        """Totals follow the largest series, so the series are counted too."""
        duels = [duel for standing in self._standings.values() for duel in standing.duels]
        met = Counter(duel.name for duel in duels)
        won = Counter(duel.name for duel in duels if duel.ours < duel.theirs)
        counts = [f"{name} in {won[name]:,} of {count:,}" for name, count in met.items()]
        return [f"Series by series, it beat {joined(counts)}."] if counts else []

    def _trace(self, series: Series) -> Trace:
        book, trace = series.book, self._traces.get(series.name)
        if trace is None or (trace.clock != series.job.clock and not trace.has_scores):  # the step is known by now
            baselines = book.scorecard.rivals[len(book.others) :]
            trace = self._traces[series.name] = Trace(book.mixer, series.job.clock, baselines)
        trace.mixer = book.mixer  # a book that has learned again has a new one
        return trace

    def _keep(self, details: dict[str, Detail]) -> None:
        """Of the details so far and these, keep those that lead for some reason: each reason's first, and so on."""
        candidates = self._details | details
        figures = {name: _reasons(self._vitals[name]) for name in candidates}
        rankings = [
            heapq.nlargest(MOST_DETAILS, zip(by_series, figures, strict=True))
            for by_series in zip(*figures.values(), strict=True)
        ]
        self._details = {name: candidates[name] for equal_rank in zip(*rankings, strict=True) for _, name in equal_rank}


def _reasons(vitals: Vitals) -> list[float]:
    """Figures that make a series worth a page, the greater the more."""
    return [
        vitals.get("scaled_error", 0),
        vitals.get("recent_over_usual", 0),
        vitals.get("size", 0),
        -vitals.get("newest_outcome_seconds", 0),
        len(vitals["absent"] + vitals["wild"]),
    ]
