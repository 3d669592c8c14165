"""The stage that makes a hierarchy's forecasts add up.

A rule learns from its own forecast, whatever is issued. So a copy of each book can show those forecasts first, and the
real one then issues and scores the reconciled ones. The stage keeps nothing: past errors are in the books.
"""

import copy
import dataclasses
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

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
    """Each series' own forecasts and their errors, beside the forecasts that it has issued earlier."""

    def __init__(self) -> None:
        self.found: dict[str, tuple[Records, Records]] = {}
        self.patience = LATEST
        """How far back all these series' books reach."""

    def take(self, series: Series, events: Iterable[Event]) -> None:
        events, past, twin = list(events), series.book.recent().head, copy.copy(series)
        forecasts, outcomes = [_forecasts(past, is_new=False)], [_outcomes(past)]
        if any(isinstance(event, Issue) and len(event.head) for event in events):
            twin.book, twin.absences, twin.naive = copy.deepcopy((series.book, series.absences, series.naive))
            twin.facts = None
        else:
            events = []
        for event in events:
            if isinstance(event, Issue):  # a book writes in what it is given
                event = dataclasses.replace(event, head=event.head.copy(), values=event.values.copy())
            if update := twin.post(event):
                forecasts.append(_forecasts(update.issued.head, is_new=True))
                outcomes += [_outcomes(update.scored.head), _outcomes(update.amended.head)]
        self.found[series.name] = np.concatenate(forecasts), np.concatenate(outcomes)
        self.patience = min(self.patience, series.job.layout.patience)


class Reconciled(NamedTuple):
    forecasts: dict[str, Records]
    """For each series, in order of origin and time."""

    def apply(self, series: Series, event: Event) -> None:
        if not isinstance(event, Issue) or series.name not in self.forecasts:
            return
        own, head = self.forecasts[series.name], event.head
        origins = np.unique(head["origin"])
        ends = (rows["origin"].searchsorted(origins + after) for rows in (head, own) for after in (0, 1))
        for start, stop, first, last in zip(*ends, strict=True):
            rows, values = look_up(head["time"][start:stop], own["time"][first:last], own["value"][first:last])
            head["reconciled"][start + rows] = values


class Reconciliation:
    is_joint = True

    def __init__(self, plan: Plan) -> None:
        self.is_log = plan.settings.kind == "replay"
        self._reconciled: dict[str, Records] = {}

    def arrange(self, groups: Groups, notes: list[str]) -> None:
        lowest = {name: place for place, name in enumerate(dict.fromkeys(n for own in groups.values() for n in own))}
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
                found[name][0]["series"] = found[name][1]["series"] = place
                parts.append(found[name])
        forecasts, outcomes = map(np.concatenate, zip(*parts, strict=True))
        if not forecasts["is_new"].any():
            return
        (first, last), patience = self._spans(forecasts), min(survey.patience for survey in surveys)
        forecasts, past = forecasts[forecasts["origin"].argsort(kind="stable")], _Past(outcomes, len(self.names))
        for issue in np.split(forecasts, np.flatnonzero(np.diff(forecasts["origin"])) + 1):
            if issue["is_new"].any():
                origin = int(issue["origin"][0])
                self._reconcile(issue, *past.known_at(origin, patience), (first <= origin) & (origin <= last))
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
        """The origins between which each series is part of its sums. One that has failed always is."""
        made = forecasts[np.isfinite(forecasts["value"])]
        first, last = np.full(len(self.names), LATEST), np.full(len(self.names), LATEST if self.is_log else EARLIEST)
        np.minimum.at(first, made["series"], made["origin"])
        np.maximum.at(last, made["series"], made["origin"])
        return np.where(first == LATEST, EARLIEST, first), np.where(first == LATEST, LATEST, last)

    def _reconcile(
        self, issue: Records, errors: Floats, is_signed: NDArray[np.bool_], is_due: NDArray[np.bool_]
    ) -> None:
        """Change the values of one origin's forecasts. Those that were issued earlier stay as they are."""
        times, slots = np.unique(issue["time"], return_inverse=True)
        values, is_new = np.full((len(self.names), times.size), np.nan), np.zeros((len(self.names), times.size), bool)
        values[issue["series"], slots], is_new[issue["series"], slots] = issue["value"], issue["is_new"]
        is_given, alike = np.isfinite(values), defaultdict[bytes, list[int]](list)
        whole = mint.covariance(self.members, errors, np.abs(np.nan_to_num(values)).mean(axis=1))
        is_signed = is_signed | (np.isnan(errors).all(axis=0) & (values < 0).any(axis=1))
        for slot in range(times.size):
            alike[is_given[:, slot].tobytes() + is_new[:, slot].tobytes()].append(slot)
        count = self.members.shape[0]
        for columns in map(np.array, alike.values()):
            given, free = is_given[:, columns[0]], (is_given & is_new)[:, columns[0]]
            is_whole = (self.members @ (is_due & ~given)[count:] == 0) & (self.members @ given[count:] > 0)
            self.skipped += int((free[:count] & ~is_whole).sum()) * len(columns)
            sums, lowest = np.flatnonzero(free[:count] & is_whole), np.flatnonzero(given[count:])
            if not sums.size:
                continue
            members, rows = self.members[sums][:, lowest], np.concatenate([sums, count + lowest])
            part = mint.Covariance(whole.own[rows] * free[rows], whole.shared[:, rows] * free[rows])
            moved = mint.reconcile(members, values[np.ix_(rows, columns)], part)
            moved = np.maximum(moved, np.where(is_signed | ~free, -np.inf, 0.0)[count + lowest, None])
            values[np.ix_(rows, columns)] = np.vstack([members @ moved, moved])
        issue["value"] = values[issue["series"], slots]


def arrange(stages: Sequence[object], groups: Groups, notes: list[str]) -> None:
    """Tell the last stage who is in which sum. Each input says so anew."""
    assert isinstance(stages[-1], Reconciliation)
    stages[-1].arrange(groups, notes)


class _Past:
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


def _forecasts(head: Records, *, is_new: bool) -> Records:
    found = np.empty(len(head), FORECAST)
    found["origin"], found["time"], found["value"] = head["origin"], head["time"], head["forecast"]
    found["is_new"] = is_new
    return found


def _outcomes(head: Records) -> Records:
    """Suspect ones too: a verdict on them may change later, and that would be a look ahead."""
    head = head[np.isfinite(head["y"] - head["mixed"]) & (head["present"] > 0)]
    found = np.empty(len(head), OUTCOME)
    found["time"], found["known"], found["error"] = head["time"], head["known"], head["y"] - head["mixed"]
    found["is_negative"] = head["y"] < 0
    return found
