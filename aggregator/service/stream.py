"""What both kinds of stream share: a journal, a watcher for the dashboard, and the rule on posting a key twice."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, ClassVar, TypeVar

from aggregator.core.rounds import Rounds
from aggregator.core.summary import Summary
from aggregator.engine.layout import Layout
from aggregator.output.columns import Columns
from aggregator.report import Trace
from aggregator.report.vitals import Vitals
from aggregator.service.bodies import Refusal
from aggregator.service.settings import of_epoch
from aggregator.settings import Settings
from aggregator.state import epochs
from streams.store import Journal

Keyed = tuple[Rounds, Mapping[int, str]]
"""Scored rounds, and the keys of their times."""
Version = TypeVar("Version")


class Watcher:
    """The trace of a series that somebody looks at: its history, read in turns, and then all that is scored."""

    def __init__(self, trace: Trace) -> None:
        self.trace, self.rounds_read = trace, 0
        self._unread: deque[Iterator[Keyed]] = deque()

    @property
    def is_current(self) -> bool:
        return not self._unread

    def follow(self, history: Iterable[Keyed]) -> None:
        self._unread.append(iter(history))

    def add(self, scored: Rounds) -> None:
        if self.is_current:
            self.trace.add(scored)
        else:
            self.follow([(scored.copy(), {})])

    def read(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self._unread:
            for scored, keys in self._unread[0]:
                self.trace.add(scored, keys)
                self.rounds_read += scored.size
                if time.monotonic() > deadline:
                    return
            self._unread.popleft()


class Stream:
    """A stream in memory, which has taken its journal's facts up to `journal.position`."""

    weight: ClassVar[int]
    """Its usual share of memory, where a stream of posted forecasts has 1."""

    def __init__(self, journal: Journal) -> None:
        self.journal, self.settings = journal, of_epoch(journal.kind, journal.epoch)

    def differences(self, settings: Settings) -> list[epochs.Change]:
        """What these settings would change."""
        stored = self.settings.plain()
        if settings.kind != self.settings.kind:
            return [epochs.Change("target", stored.get("target"), None)]
        return epochs.changed_settings(stored, settings, self.layout)

    def change(self, settings: Settings) -> list[str]:
        """Begin an era with these settings. Returns what has changed."""
        changes = self.differences(settings)
        if fixed := [change.name for change in changes if change.name in epochs.IDENTITY]:
            raise Refusal(409, f"{fixed[0]}: a stream's target, clock and series key cannot change; use another stream")
        if changes:
            epochs.begin_era(self.journal, self.journal.epoch | epochs.of_settings(settings), epochs.said(changes))
        return list(map(str, changes))

    def watch(self, series: str, seconds: float) -> Watcher:
        """The series' watcher, after reading for at most so long."""
        raise NotImplementedError

    def vitals(self, series: str) -> Vitals:
        raise NotImplementedError

    @property
    def layout(self) -> Layout | None:
        return None

    def catch_up(self, position: int) -> None:
        """Take the facts up to this position, which another process has added."""
        raise NotImplementedError

    def summary(self, series: str = "") -> Summary:
        raise NotImplementedError

    def future(self, series: str) -> list[dict[str, Any]]:
        """The forecasts from now on. Asking changes nothing."""
        raise NotImplementedError

    def totals(self, series: str) -> list[dict[str, Any]]:
        """The sum and the peak of the `future`."""
        raise Refusal(422, "name: only a stream with a target has totals")

    def explain(self, key: str, series: str) -> dict[str, Any]:
        raise NotImplementedError

    def drawn_epochs(self, series: str) -> dict[int, str]:
        """The cause of each change, by its place on the watcher's time axis."""
        return epochs.by_time(self.journal, series)

    def drawn_future(self, series: str) -> list[dict[str, Any]]:
        """The future, with the times of the watcher's trace."""
        return self.future(series)

    def export(self) -> Iterator[Columns]:
        """The history up to now, in pages, as a log from which `replay` makes the same forecasts."""
        raise NotImplementedError


def repeated(
    key: str, revision: int, earlier: Mapping[int, Version], same: Callable[[Version], bool]
) -> Version | None:
    """The earlier post that this one repeats, or None if this is a newer revision. Anything else is a conflict."""
    if revision in earlier and same(earlier[revision]):
        return earlier[revision]
    if revision <= (latest := max(earlier, default=-1)):
        raise Refusal(409, f"key: {key!r} was posted with other content; to replace it, give a revision above {latest}")
    return None
