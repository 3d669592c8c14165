"""What the runner's two ways of reading share: complete input, and live input."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from aggregator.core.book import Update
from aggregator.engine.series import Series
from aggregator.output.sinks import Sink
from aggregator.output.summaries import Summaries
from aggregator.runner.inputs import Input
from aggregator.settings import ReplaySettings
from streams.sources.base import quoted
from streams.store import Journal
from streams.table import Table

FEW_SERIES = 100
"""With more series, the summary leaves out the next forecasts, and compares rules only when asked."""
MOST_FAULTS_SAID = 20
Progress = Callable[[float | None], None]
"""Gets the share of the work that is done, or None where only the reader knows that."""


@dataclass
class Invocation:
    table: Table
    source: Input
    sinks: Sequence[Sink]
    summaries: Summaries
    journal: Journal | None
    progress: Progress
    failed: dict[str, str] = field(default_factory=dict)
    _faults_said: int = 0

    def expect(self, series: int) -> None:
        """Choose how much the summary can afford to tell of so many series."""
        settings, summaries = self.source.plan.settings, self.summaries
        summaries.lists_next = series <= FEW_SERIES or summaries.keeps_each
        if isinstance(settings, ReplaySettings):
            by_default = series <= FEW_SERIES and not settings.rule and not self.table.live
            summaries.compares |= settings.oracles or by_default

    def deliver(self, updates: Iterable[tuple[Series, Update]]) -> None:
        for series, update in updates:
            for sink in self.sinks:
                sink.take(series, update)

    def note_rebuild(self) -> None:
        assert self.journal
        name = self.journal.store.name
        self.table.notes.append(f"the cache of {name} was missing or stale, so it was rebuilt from the stored rows")

    def flush(self) -> None:
        """Write out what the sinks have taken, and say which series have failed."""
        for name, fault in itertools.islice(self.failed.items(), self._faults_said, MOST_FAULTS_SAID):
            self.table.notes.append(f"series {quoted(name)} failed: {fault}")
        self._faults_said = len(self.failed)
        for sink in self.sinks:
            sink.flush()
