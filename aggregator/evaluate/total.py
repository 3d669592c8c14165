"""One summary of many series. Counts and regrets add up, losses are means over all rounds, weights over the series."""

import heapq
import math
import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any, cast

import numpy as np

from aggregator.core.regret import Regret
from aggregator.core.summary import LISTED, RawScores, SeriesSummary, SetAside, Summary, brief
from streams.sources.base import listing

WORST, MOST_NOTICES = 5, 20
COUNTS = {"rounds", "scored", "unscored", "limited_outcomes", "revised_outcomes", "clipped_regrets", "uncapped_rounds"}
COUNTS |= {"absent", "wild", "cold", "raised", "diverged"}
MEANS = {"mean_loss", "mae", "rmse", "plain_mean_loss", "offset", "weighted_interval_score"}
MEANS |= {"our_mean_loss", "coverage", "mean_width", "interval_score"}
GREATEST = {"rule", "loss", "target", "stamps", "as_of", "error"}
"""Text that the series mostly share. The greatest is taken, so that their order does not matter."""
LEAST = {"newest_outcome_age_seconds"}
TABLES = "experts", "rivals", "intervals", "quantiles"
"""The parts of a summary that map names to rows of figures."""
_MERGED = COUNTS | MEANS | GREATEST | LEAST


class Figures:
    """Merges one row of figures over the series. A mean is weighted by the number of rounds behind it."""

    def __init__(self) -> None:
        self._values: dict[str, Any] = {}
        self._rounds: defaultdict[str, float] = defaultdict(float)

    def add(self, figures: Mapping[str, Any], rounds: float) -> None:
        values = self._values
        for key, value in figures.items():
            if key not in _MERGED:
                continue
            former = values.setdefault(key, None)
            if value is None:
                continue
            if key in COUNTS:
                values[key] = (former or 0) + value
            elif key in MEANS and rounds:
                values[key] = (former or 0) + rounds * (value * value if key == "rmse" else value)
                self._rounds[key] += rounds
            elif key not in MEANS:
                values[key] = value if former is None else (min if key in LEAST else max)(former, value)

    def result(self) -> dict[str, Any]:
        means = {key: self._values[key] / rounds for key, rounds in self._rounds.items()}
        return self._values | {key: math.sqrt(mean) if key == "rmse" else mean for key, mean in means.items()}


class Total:
    """Takes each series' summary in turn, and keeps only a brief of each."""

    def __init__(self) -> None:
        self.series: dict[str, SeriesSummary] = {}
        self._figures, self._raw = Figures(), Figures()
        self._tables: defaultdict[str, dict[str, Figures]] = defaultdict(dict)
        self._weights: defaultdict[str, float] = defaultdict(float)
        self._regrets: defaultdict[str, float] = defaultdict(float)
        self._aside: SetAside = {"count": 0, "values": []}
        self._next: list[dict[str, Any]] = []
        self._timings: dict[str, None] = {}
        self._notices: defaultdict[str, list[str]] = defaultdict(list)
        """For each notice, the series that it is about."""
        self._held: list[str] = []
        self._unfinished: list[str] = []
        self._tallies: dict[str, Counter[str]] = {"skipped": Counter(), "corrections": Counter()}
        self._missing: Counter[str] | None = None
        self._slow: defaultdict[str, list[float]] = defaultdict(list)
        self._newest: dict[str, str] = {}
        """The time of each series' newest outcome."""
        self._current_until: dict[str, str] = {}
        """A series has ended once the others have outcomes beyond this time."""

    def add(self, name: str, summary: Summary) -> None:
        self.series[name] = brief(summary)
        self._add_figures(summary)
        self._add_remarks(name, summary)
        self._add_set_aside(name, summary["set_aside"])
        self._timings[summary["timing"]] = None
        self._next += [{"series": name} | row for row in summary.get("next", ())]
        if "newest_outcome" in summary:
            self._newest[name] = summary["newest_outcome"]
        if "current_until" in summary:
            self._current_until[name] = summary["current_until"]

    def summary(self, failed: Mapping[str, str]) -> Summary:
        summary = cast(Summary, self._figures.result() | self._merged_tables() | self._remarks())
        summary["raw"], summary["set_aside"] = cast(RawScores, self._raw.result()), self._aside
        with_weights = sum(bool(one["weights"]) for one in self.series.values())
        summary["weights"] = {name: weight / with_weights for name, weight in self._weights.items()}
        regrets = np.array(list(self._regrets.values()))
        summary["regret"] = Regret.of(list(self._regrets), regrets, np.ones(regrets.size)).as_json()
        summary["timing"] = "; in other series, ".join(self._timings)
        summary["scores"] = self._scores()
        if self._newest:
            summary["newest_outcome"] = max(self._newest.values(), key=_in_time)
        summary["ended"] = ended = self._ended()
        summary["next"] = [row for row in self._next if row["series"] not in ended]
        summary["series"], summary["worst"], summary["failed"] = self.series, self._worst(), dict(failed)
        if self._missing is not None:
            summary["missing_known"] = dict(self._missing)
            summary["slow_experts"] = {name: statistics.fmean(shares) for name, shares in self._slow.items()}
        return summary

    def _add_figures(self, summary: Summary) -> None:
        parts, scored = cast(dict[str, Any], summary), summary["scored"]
        self._figures.add(summary, scored)
        self._raw.add(summary["raw"], summary["raw"]["scored"])
        for table in filter(parts.__contains__, TABLES):
            rows = self._tables[table]
            for label, row in parts[table].items():
                _row(rows, label).add(row, row.get("rounds", scored))
        for table in filter(parts.__contains__, ("comparison", "oracles")):
            rows = self._tables[table]
            for row in parts[table]:
                label = re.sub(r"with \d+ switch(es)?", "with switches", row["name"])
                _row(rows, label).add({score: row[score] for score in ("mean_loss", "rmse", "mae")}, scored)
        for expert, weight in summary["weights"].items():
            self._weights[expert] += weight
        for expert, regret in summary["regret"]["experts"].items():
            self._regrets[expert] += regret

    def _add_remarks(self, name: str, summary: Summary) -> None:
        for notice in summary.get("notices", ()):
            self._notices[notice].append(name)
        self._held += [f"{name} {time}" for time in summary.get("held", ())]
        if summary.get("unfinished"):
            self._unfinished.append(name)
        self._tallies["skipped"].update(summary.get("skipped", {}))
        self._tallies["corrections"].update(summary.get("corrections", {}))
        if "missing_known" in summary:
            self._missing = self._missing or Counter()
            self._missing.update(summary["missing_known"])
        for expert, share in summary.get("slow_experts", {}).items():
            self._slow[expert].append(share)

    def _add_set_aside(self, name: str, aside: SetAside) -> None:
        self._aside["count"] += aside["count"]
        if aside["values"]:
            values = self._aside["values"] + [value | {"series": name} for value in aside["values"]]
            values.sort(key=lambda value: (_in_time(value["time"]), value["series"]))
            self._aside["values"] = values[-LISTED:]

    def _merged_tables(self) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        for table, rows in self._tables.items():
            if table in TABLES:
                merged[table] = {label: row.result() for label, row in rows.items()}
            else:
                merged[table] = [{"name": label} | row.result() | {"p_value": None} for label, row in rows.items()]
        return merged

    def _remarks(self) -> dict[str, Any]:
        """Only those that have something to say."""
        notices = [f"series {listing(names, 3)}: {notice}" for notice, names in self._notices.items()]
        if len(notices) > MOST_NOTICES:
            notices[MOST_NOTICES:] = [f"{len(notices) - MOST_NOTICES:,} more such notices, about other series"]
        remarks: dict[str, Any] = {"notices": notices, "held": self._held}
        remarks |= {key: dict(tally) for key, tally in self._tallies.items()}
        if self._unfinished:
            names = listing(self._unfinished, 3)
            remarks["unfinished"] = f"the last period of series {names} is unfinished, so its rows are not used yet"
        return {key: remark for key, remark in remarks.items() if remark}

    def _scores(self) -> dict[str, float | None]:
        """Each measure's mean over the series that have it. The counts of scored forecasts are summed."""
        values = defaultdict[str, list[float]](list)
        for one in self.series.values():
            for name, value in one["scores"].items():
                values[name] += [] if value is None else [value]
        means = {name: statistics.fmean(own) if own else None for name, own in values.items()}
        return means | {name: sum(own) for name, own in values.items() if name.endswith("scored")}

    def _ended(self) -> dict[str, str]:
        """The series that are far behind the others, with their newest outcomes."""
        if not self._current_until:
            return {}
        newest = sorted(self._newest[name] for name in self._current_until)
        now = newest[-1 - len(newest) // 10]  # up to a tenth of the series may run ahead of the rest
        return {name: self._newest[name] for name, until in self._current_until.items() if until < now}

    def _worst(self) -> dict[str, list[str]]:
        losses = {name: loss for name, one in self.series.items() if (loss := one["mean_loss"]) is not None}
        ratios = {name: loss / plain for name, loss in losses.items() if (plain := self._plain_mean_loss(name)) > 0}
        orders = {"by_loss": losses, "against_plain_mean": ratios}
        return {order: heapq.nlargest(WORST, scores, key=scores.__getitem__) for order, scores in orders.items()}

    def _plain_mean_loss(self, name: str) -> float:
        return self.series[name]["plain_mean_loss"] or 0.0


def _row(rows: dict[str, Figures], label: str) -> Figures:
    if label not in rows:
        rows[label] = Figures()
    return rows[label]


def _in_time(text: str) -> tuple[int, str]:
    """A key that sorts times as a summary writes them: ISO 8601, or whole numbers."""
    return (int(text), "") if text.lstrip("-").isdigit() else (0, text)
