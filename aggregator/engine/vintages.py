"""Outcomes with versions. A round learns from those that were out at its origin, and is scored on the last."""

from dataclasses import replace

import numpy as np

from aggregator.core.rounds import EARLIEST
from aggregator.engine.events import Issue
from aggregator.numerics import Floats, Ints
from streams.reshape.joins import ISSUED, Lookup
from streams.table import Batch

EXACT_ISSUES = 32
"""Learning from a revision means going over the whole past. After n issues, that is done only every n / 32 issues."""


class Vintages:
    """Follows one series' issues, each of which has one origin and the last version of its outcomes."""

    def __init__(self, versions: Lookup | None = None) -> None:
        self.versions = versions
        self._past: list[Issue] = []
        self._is_stale = False
        self._learned_at, self._learned_issues = EARLIEST, 0
        """The origin at which the past was last learned again, and how many issues there were by then."""

    def take(self, versions: Batch, delay: int) -> None:
        """All versions so far, in order of publication. Each counts as out `delay` after its date."""
        delayed = versions.columns | {ISSUED: versions.columns[ISSUED] + delay}
        self.versions = Lookup(replace(versions, columns=delayed), "y")
        self._is_stale = True

    def events(self, issue: Issue) -> list[Issue]:
        """The issue, to be learned from its outcomes' first versions. If the past was revised, that comes first."""
        origin, events = int(issue.head["origin"][0]), []
        if self._past and (self._is_stale or self._is_revised(origin)):
            events.append(self._past_as_of(origin))
            self._learned_at, self._learned_issues = origin, len(self._past)
        self._is_stale = False
        self._past.append(replace(issue, head=issue.head.copy(), values=issue.values.copy()))
        issue.first, published = self.first(issue.head["time"])
        issue.head["known"] = np.maximum(issue.head["known"], published)
        return [*events, issue]

    def _is_revised(self, origin: int) -> bool:
        assert self.versions
        if len(self._past) - self._learned_issues < len(self._past) / EXACT_ISSUES:
            return False
        is_revision = np.diff(self.versions.times) == 0
        published = self.versions.issued[1:][is_revision]
        return bool(((self._learned_at < published) & (published <= origin)).any())

    def first(self, times: Ints) -> tuple[Floats, Ints]:
        """Each outcome's first version, and when that came out."""
        assert self.versions
        places = self.versions.times.searchsorted(times)
        found = np.append(self.versions.times, EARLIEST)[places] == times
        published = np.where(found, np.append(self.versions.issued, EARLIEST)[places], EARLIEST)
        return self.versions.at(times, published), published

    def _past_as_of(self, origin: int) -> Issue:
        """All earlier rounds as one event, with the outcomes' versions that were out at this origin."""
        assert self.versions
        head = np.concatenate([issue.head for issue in self._past])
        _, published = self.first(head["time"])
        head["y"] = self.versions.at(head["time"], np.maximum(published, origin))
        head["known"] = np.maximum(head["known"], published)
        names = dict.fromkeys(name for issue in self._past for name in issue.names)
        columns = {name: k for k, name in enumerate(names)}
        values, start = np.full((len(head), len(columns)), np.nan), 0
        for issue in self._past:
            values[start : start + len(issue.head), [columns[name] for name in issue.names]] = issue.values
            start += len(issue.head)
        ages = [issue.ages for issue in self._past if issue.ages is not None]
        again = Issue(head, list(columns), values, self._past[-1].now, first=head["y"], again=True)
        again.ages = np.concatenate(ages) if len(ages) == len(self._past) else None
        return again
