"""The stage that makes a hierarchy's forecasts add up.

A rule learns from its own forecast, whatever is issued. So a copy of each book can show those forecasts first, and the
real one then issues and scores the reconciled ones. The stage keeps nothing: past errors are in the books.
"""

import bisect
import copy
import dataclasses
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aggregator.core.book import Update
from aggregator.core.rounds import EARLIEST, LATEST, Records, look_up
from aggregator.engine import mint
from aggregator.engine.events import Event, Issue
from aggregator.engine.series import Plan, Series
from aggregator.numerics import Floats, Ints
from streams.reshape.groups import Groups
from streams.reshape.sums import membership

MOST_ERRORS = 256
"""The covariance rests on the errors of so many times, or of all that a book is sure to hold."""
FORECAST = np.dtype([("series", "i8"), ("origin", "i8"), ("time", "i8"), ("value", "f8"), ("is_new", "?")])
OUTCOME = np.dtype([("series", "i8"), ("time", "i8"), ("known", "i8"), ("error", "f8"), ("is_negative", "?")])


class Rehearsal:
    """The survey: a copy of each book takes the events, to show its series' own forecasts and their errors."""

    def __init__(self) -> None:
        self.found: dict[str, tuple[Records, Records]] = {}
        self.patience = LATEST
        """How far back all these series' books reach."""

    def take(self, series: Series, events: Iterable[Event]) -> None:
        events, past = list(events), series.book.recent().head
        forecasts, outcomes = [_forecasts(past, is_new=False)], [_outcomes(past)]
        if any(isinstance(event, Issue) and len(event.head) for event in events):
            for update in _rehearsed(series, events):
                forecasts.append(_forecasts(update.issued.head, is_new=True))
                outcomes += [_outcomes(update.scored.head), _outcomes(update.amended.head)]
        self.found[series.name] = np.concatenate(forecasts), np.concatenate(outcomes)
        self.patience = min(self.patience, series.job.layout.patience)


def _rehearsed(series: Series, events: Iterable[Event]) -> Iterator[Update]:
    """What these events would add to a series' record. The series and the events stay as they are."""
    twin = copy.copy(series)
    twin.book, twin.absences, twin.naive = copy.deepcopy((series.book, series.absences, series.naive))
    twin.facts = None
    for event in events:
        if isinstance(event, Issue):  # a book writes in what it is given
            event = dataclasses.replace(event, head=event.head.copy(), values=event.values.copy())
        if update := twin.post(event):
            yield update


class Reconciled(NamedTuple):
    forecasts: dict[str, Records]
    """For each series, in order of origin and time."""

    def apply(self, series: Series, event: Event) -> None:
        if not isinstance(event, Issue) or series.name not in self.forecasts:
            return
        own, head = self.forecasts[series.name], event.head
        for origin in np.unique(head["origin"]).tolist():
            rounds, reconciled = _of_origin(head, origin), _of_origin(own, origin)
            rows, values = look_up(rounds["time"], reconciled["time"], reconciled["value"])
            rounds["reconciled"][rows] = values


class Reconciliation:
    is_joint = True

    def __init__(self, plan: Plan) -> None:
        self.is_log = plan.settings.kind == "replay"
        self._reconciled: dict[str, Records] = {}

    def arrange(self, groups: Groups, notes: list[str]) -> None:
        names = dict.fromkeys(name for members in groups.values() for name in members)
        lowest = {name: place for place, name in enumerate(names)}
        self.members, self.names = membership(groups, lowest), [*groups, *lowest]
        self.notes, self.skipped = notes, 0
        """How many forecasts of sums were left as they were, for lack of one of their series'."""

    def survey(self) -> Rehearsal:
        return Rehearsal()

    def take(self, surveys: Iterable[Rehearsal]) -> None:
        surveys = list(surveys)
        found = {name: own for survey in surveys for name, own in survey.found.items()}
        parts = [(np.empty(0, FORECAST), np.empty(0, OUTCOME))]
        for place, name in enumerate(self.names):
            if name in found:
                own_forecasts, own_outcomes = found[name]
                own_forecasts["series"] = own_outcomes["series"] = place
                parts.append((own_forecasts, own_outcomes))
        forecasts, outcomes = map(np.concatenate, zip(*parts, strict=True))
        if not forecasts["is_new"].any():
            return
        first, last = self._spans(forecasts)
        patience = min(survey.patience for survey in surveys)
        past = _PastErrors(outcomes, len(self.names))
        forecasts = forecasts[forecasts["origin"].argsort(kind="stable")]
        for issue in np.split(forecasts, np.flatnonzero(np.diff(forecasts["origin"])) + 1):
            if issue["is_new"].any():
                origin = int(issue["origin"][0])
                errors, is_signed = past.known_at(origin, patience)
                self._reconcile(issue, errors, is_signed, is_due=(first <= origin) & (origin <= last))
        if self.skipped:
            self.notes.append(
                f"{self.skipped:,} forecasts of sums are not reconciled, since one of their series has no forecast "
                "from the same origin: give all series' rows up to the same time"
            )
        forecasts = forecasts[forecasts["is_new"]]
        forecasts = forecasts[np.lexsort((forecasts["time"], forecasts["origin"], forecasts["series"]))]
        cuts = forecasts["series"].searchsorted(np.arange(1, len(self.names)))
        self._reconciled = dict(zip(self.names, np.split(forecasts, cuts), strict=True))

    def verdict(self, names: Collection[str]) -> Reconciled:
        return Reconciled({name: self._reconciled.pop(name) for name in names if name in self._reconciled})

    def _spans(self, forecasts: Records) -> tuple[Ints, Ints]:
        """For each series, the first and last origin at which its sums need it. One without forecasts always is."""
        made = forecasts[np.isfinite(forecasts["value"])]
        first = np.full(len(self.names), LATEST)
        last = np.full(len(self.names), LATEST if self.is_log else EARLIEST)
        np.minimum.at(first, made["series"], made["origin"])
        np.maximum.at(last, made["series"], made["origin"])
        return np.where(first == LATEST, EARLIEST, first), np.where(first == LATEST, LATEST, last)

    def _reconcile(
        self, issue: Records, errors: Floats, is_signed: NDArray[np.bool_], is_due: NDArray[np.bool_]
    ) -> None:
        """Change the values of one origin's forecasts. Those that were issued earlier stay as they are."""
        times, slots = np.unique(issue["time"], return_inverse=True)
        shape, cells = (len(self.names), times.size), (issue["series"], slots)
        values, is_new = np.full(shape, np.nan), np.zeros(shape, bool)
        values[cells], is_new[cells] = issue["value"], issue["is_new"]
        is_given = np.isfinite(values)
        whole = mint.covariance(self.members, errors, sizes=np.abs(np.nan_to_num(values)).mean(axis=1))
        # Only series that have been negative, or that have no past and a negative forecast, may go below 0.
        is_signed = is_signed | (np.isnan(errors).all(axis=0) & (values < 0).any(axis=1))
        # Times at which the same forecasts are there, and free to move, are solved together.
        alike = defaultdict[bytes, list[int]](list)
        for slot in range(times.size):
            alike[is_given[:, slot].tobytes() + is_new[:, slot].tobytes()].append(slot)
        count = self.members.shape[0]
        for columns in map(np.array, alike.values()):
            given, free = is_given[:, columns[0]], (is_given & is_new)[:, columns[0]]
            lacks_none = self.members @ (is_due & ~given)[count:] == 0
            is_whole = lacks_none & (self.members @ given[count:] > 0)
            self.skipped += int((free[:count] & ~is_whole).sum()) * len(columns)
            sums, lowest = np.flatnonzero(free[:count] & is_whole), np.flatnonzero(given[count:])
            if not sums.size:
                continue
            members, rows = self.members[sums][:, lowest], np.concatenate([sums, count + lowest])
            part = mint.Covariance(whole.own[rows] * free[rows], whole.shared[:, rows] * free[rows])
            moved = mint.reconcile(members, values[np.ix_(rows, columns)], part)
            floors = np.where(is_signed | ~free, -np.inf, 0.0)
            moved = np.maximum(moved, floors[count + lowest, None])
            values[np.ix_(rows, columns)] = np.vstack([members @ moved, moved])
        issue["value"] = values[cells]


def arrange(stages: Sequence[object], groups: Groups, notes: list[str]) -> None:
    """Tell the last stage which series are in which sum. Each input says so anew."""
    assert isinstance(stages[-1], Reconciliation)
    stages[-1].arrange(groups, notes)


class _PastErrors:
    """The errors of all series, in a row for each time. Of several forecasts of a time, the latest counts."""

    def __init__(self, outcomes: Records, count: int) -> None:
        self.times, slots = np.unique(outcomes["time"], return_inverse=True)
        shape, cells = (self.times.size, count), (slots, outcomes["series"])
        self.errors, self.known, self.is_negative = np.zeros(shape), np.full(shape, LATEST), np.zeros(shape, bool)
        self.errors[cells], self.known[cells] = outcomes["error"], outcomes["known"]
        self.is_negative[cells] = outcomes["is_negative"]

    def known_at(self, origin: int, patience: int) -> tuple[Floats, NDArray[np.bool_]]:
        """The recent errors, and which series have lately been negative."""
        start, stop = self.times.searchsorted([origin - patience, origin], side="right")
        rows = slice(max(start, stop - MOST_ERRORS), stop)
        is_known = self.known[rows] <= origin
        is_signed = np.asarray((self.is_negative[rows] & is_known).any(axis=0))
        return np.where(is_known, self.errors[rows], np.nan), is_signed


def _of_origin(rows: Records, origin: int) -> Records:
    """A view, of rows that are in order of origin."""
    return rows[bisect.bisect_left(rows["origin"], origin) : bisect.bisect_right(rows["origin"], origin)]


def _forecasts(head: Records, *, is_new: bool) -> Records:
    found = np.empty(len(head), FORECAST)
    found["origin"], found["time"], found["value"] = head["origin"], head["time"], head["forecast"]
    found["is_new"] = is_new
    return found


def _outcomes(head: Records) -> Records:
    """Suspect outcomes count too: the verdict on them may change later, and using it would be look-ahead."""
    head = head[np.isfinite(head["y"] - head["mixed"]) & (head["present"] > 0)]
    found = np.empty(len(head), OUTCOME)
    found["time"], found["known"], found["error"] = head["time"], head["known"], head["y"] - head["mixed"]
    found["is_negative"] = head["y"] < 0
    return found
