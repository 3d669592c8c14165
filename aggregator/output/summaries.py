"""The sink that makes each series' summary, and the total of many."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Self

from aggregator.core.book import Update
from aggregator.core.rounds import Rounds
from aggregator.core.summary import Summary
from aggregator.engine.series import Series
from aggregator.errors import InputError, choices
from aggregator.evaluate.total import Total
from aggregator.kinds import Names, split_names
from aggregator.output.last_issue import LastIssue, upcoming
from aggregator.output.sinks import Collected, Sink


class Summaries(Sink):
    def __init__(self, require: Names = ()) -> None:
        self.require = require
        """The experts without which the last issue is refused."""
        self.compares = False
        """Whether the main rules and the oracles are compared, which keeps all of a series' rounds."""
        self.lists_next = True
        """Whether each summary has its series' next forecasts."""
        self.keeps_each = False
        """Whether `each` holds every series' own summary, also once it is in the total."""
        self.clear()

    def clear(self) -> None:
        self.each: dict[str, Summary] = {}
        self._total = Total()
        self._latest: defaultdict[str, LastIssue] = defaultdict(LastIssue)
        self._scored: defaultdict[str, Collected] = defaultdict(Collected)

    def take(self, series: Series, update: Update) -> None:
        self._latest[series.name].add(series, update.issued)
        if self.compares:
            scored = self._scored[series.name]
            # The comparison reads no weights, so their memory is let go.
            scored.add(update.scored._replace(weights=update.scored.trust))
            scored.amend(update.amended)

    def close(self, series: Series) -> None:
        latest = self._latest.pop(series.name, LastIssue())
        scored = self._scored.pop(series.name, Collected())
        names = series.book.mixer.names
        last = latest.rounds and latest.rounds.widened(len(names))
        self._check_required(series, last)
        summary = series.summary()
        summary["next"] = upcoming(series, latest.upcoming(series)) if self.lists_next else []
        if series.job.layout.quantile and last:  # each level has weights of its own
            means = dict(zip(names, last.weights.mean(axis=0).tolist(), strict=True))
            summary["weights"] = {name: means[name] for name in summary["weights"]}
        if self.compares:
            from aggregator.evaluate.comparison import compare

            summary["comparison"], summary["oracles"] = compare(series, scored.rounds(series))
        self.each[series.name] = summary

    def drop(self, name: str) -> None:
        for kept in self.each, self._latest, self._scored:
            kept.pop(name, None)

    def merge(self, fork: Self) -> None:
        for name, summary in fork.each.items():
            self._total.add(name, summary)
        if self.keeps_each:
            self.each |= fork.each

    def total(self, failed: Mapping[str, str]) -> Summary | None:
        """None where no series has been done."""
        for name, summary in self.each.items():
            if name not in self._total.series:
                self._total.add(name, summary)
        return self._total.summary(failed) if self._total.series else None

    def _check_required(self, series: Series, last: Rounds | None) -> None:
        names = series.book.mixer.names
        for name in split_names(self.require, names):
            if name not in names:
                raise InputError(f"--require: there is no expert {name!r}; {choices(name, names)}")
            if not last:
                continue
            missing = last.head["time"][last.trust[:, names.index(name)] == 0]
            if missing.size:
                raise InputError(
                    f"the required expert {name!r} has no usable forecast for {missing.size} of the {last.size} times "
                    f"of the last issue, from {series.job.clock.text(missing[0])}: add them and run again"
                )
