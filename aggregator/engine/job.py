"""What `run` and `replay` share: a job turns one series' rows into events."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np

from aggregator.core.book import Update
from aggregator.core.rounds import EARLIEST
from aggregator.core.summary import Summary
from aggregator.engine.corrections import Corrections
from aggregator.engine.events import Arrival, Event
from aggregator.engine.layout import Layout
from aggregator.engine.typos import Held
from aggregator.numerics import Ints
from aggregator.settings import JobSettings
from streams.reshape.joins import Join
from streams.sources.base import listing
from streams.table import Table
from streams.time.clock import Clock


class Job:
    is_log: ClassVar[bool]
    """Whether each row is a round, with the forecasts given."""
    absence: ClassVar[str]
    """What a blank forecast means."""

    def __init__(self, settings: JobSettings, layout: Layout) -> None:
        self.settings, self.layout = settings, layout
        self.keeps_history = False
        """Whether all rows are kept, so that corrections can be learned again."""
        self.takes_snapshots = True
        """Not where series learn from each other: a correction then has all of them start again."""
        self.held = Held()
        self.skipped: Counter[str] = Counter()
        """Rows that were passed over, by cause."""
        self.corrections = Corrections()
        self._issues, self._origin = 0, EARLIEST

    @staticmethod
    def layout_of(settings: Any, table: Table, joins: Sequence[Join]) -> Layout:
        raise NotImplementedError

    @staticmethod
    def resolve(plain: dict[str, Any], layout: Layout) -> dict[str, Any]:
        """Plain settings in which lengths that mean the same on this clock are equal, such as 24 and 1d."""
        raise NotImplementedError

    def arrivals(self, table: Table, joins: Sequence[Join]) -> Iterator[Arrival]:
        """All in this input that the job has not seen. Each must be taken before the next is asked for."""
        raise NotImplementedError

    def take(self, arrival: Arrival) -> Iterator[Event]:
        """Note what is now known. Its events correct the record, and nothing is learned or issued."""
        raise NotImplementedError

    def resume(self) -> None:
        """Begin another invocation."""
        self.corrections = Corrections()

    def recall(self, update: Update) -> None:
        """Note part of the stored record, once the stored arrivals have been taken."""
        raise NotImplementedError

    def advance(self) -> Iterator[Event]:
        """Learn what has been taken, again from where it has changed, and make the issues that are due."""
        raise NotImplementedError

    @property
    def is_stale(self) -> bool:
        """Whether `advance` would go over the past again."""
        raise NotImplementedError

    def stop_waiting(self) -> None:
        """Make `advance` learn the live corrections that have been put off."""

    def unlearn(self) -> None:
        """Make `advance` start from the first row."""
        raise NotImplementedError

    def finish(self) -> Iterator[Event]:
        """End the input: issue and score what was waiting for more. A job is stored before this, never after."""
        raise NotImplementedError

    def report(self, summary: Summary) -> None:
        """Add to a summary what only the job knows, such as what was assumed to be known when."""
        summary["target"], summary["stamps"] = self.layout.target, self.layout.stamps
        skipped = +(self.skipped + Counter({"far ahead of the rows after it": self.held.dropped}))
        if skipped:
            summary["skipped"] = dict(skipped)
        if self.held.batches:
            summary["held"] = list(map(self.clock.text, self.held.times))
        if self.corrections.counts:
            summary["corrections"] = dict(self.corrections.counts)

    def notices(self) -> Iterator[str]:
        """What the user should know of this invocation."""
        yield from self.corrections.notices()
        if times := self.held.times:
            yield (
                f"{listing(map(self.clock.text, times), 3)}: far ahead of the other rows, so held until later rows "
                "confirm it. Look for a mistyped date"
            )

    def latest_target(self) -> int | None:
        """The first target of the issue that this invocation is about, where that is not simply the last."""
        return None

    @property
    def newest_outcome(self) -> int:
        """Its time, in a job that keeps its history."""
        raise NotImplementedError

    @property
    def clock(self) -> Clock:
        return self.layout.clock

    def _ages(self, origins: Ints) -> Ints | None:
        if not (self.settings.borrows and origins.size):
            return None
        ages = self._issues + np.cumsum(origins != np.append(self._origin, origins[:-1]))
        self._issues, self._origin = int(ages[-1]), int(origins[-1])
        return np.asarray(ages)


def note_unused(table: Table, used: Sequence[str]) -> None:
    if unused := [name for name in (*table.numeric, *table.text) if name not in used]:
        table.notes.append(f"not used: {listing(unused)}")


UNDATED = "without a time column, rows already seen cannot be told from new ones: give the whole file"
