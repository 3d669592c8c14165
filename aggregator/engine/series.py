"""One series at work: a job that drafts events from its rows, and a book that takes them."""

import copy
import functools
import pickle
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from aggregator.core.book import Book, Update
from aggregator.core.rounds import EARLIEST, Records, Rounds
from aggregator.core.scores import Errors
from aggregator.core.summary import Summary
from aggregator.engine.events import (
    PRESENT,
    Arrival,
    Event,
    Issue,
    Outcomes,
    Recall,
    Relearn,
    Resume,
    Retime,
    Snapshot,
    Supersede,
)
from aggregator.engine.job import Job
from aggregator.engine.layout import Layout
from aggregator.engine.naive import NaiveErrors
from aggregator.numerics import Ints
from aggregator.settings import JobSettings, PoolSettings

ABSENCES = "cold", "raised", "diverged"
"""What the summary calls a missing forecast of each `experts.base.Status`."""


class Plan(NamedTuple):
    """All that is needed to start a series."""

    settings: JobSettings
    layout: Layout


def job_type(settings: JobSettings) -> type[Job]:
    """Imported here, so that a replay does not load river."""
    if isinstance(settings, PoolSettings):
        from aggregator.engine.forecaster import Forecaster
        from aggregator.engine.gathering import Gathering

        return Gathering if settings.resample else Forecaster
    from aggregator.engine.replayer import Replayer

    return Replayer


def new_book(settings: JobSettings, layout: Layout) -> Book:
    score_from = EARLIEST if settings.score_from is None else layout.moment(settings.score_from, "--score-from")
    mixer = settings.mixer("pinball" if layout.quantile else "square", score_from=score_from)
    others = [mixer.under(rule) for rule in settings.rules[1:]]
    book = Book(mixer, others, layout.baselines, layout.patience, layout.clock.text)
    book.scorecard.errors = Errors(book.scorecard.rivals)
    return book


class Series:
    def __init__(self, plan: Plan, name: str = "") -> None:
        self.name, self.job = name, job_type(plan.settings)(*plan)
        self.archive: Callable[[Callable[[Records], Any]], Rounds] | None = None
        """Reads the rounds that a function chooses back from the record."""
        self.snapshots: dict[int, bytes] = {}
        self.facts: list[Arrival | Update] | None = None
        """What is still to be stored, where there is a store."""
        self.stored_rounds = 0
        """How many rounds earlier invocations issued."""
        self.absences: Counter[tuple[str, str]] = Counter()
        self.errors: dict[str, str] = {}
        self.factors: dict[str, float] = {}
        """What the latest round borrowed: a factor on each expert's prior."""
        self.naive = NaiveErrors()
        self._learner: Book | None = None
        self._unpublished: Ints | None = None

    @functools.cached_property
    def book(self) -> Book:
        return new_book(self.job.settings, self.job.layout)

    def start_recording(self) -> None:
        """From now on all is kept for a store, and can be corrected."""
        self.facts, self.job.keeps_history, self.stored_rounds = [], True, self.book.issued

    def draft(self, arrivals: Iterable[Arrival]) -> Iterator[Event]:
        yield from self.take(arrivals)
        yield from self.job.advance()

    def take(self, arrivals: Iterable[Arrival]) -> Iterator[Event]:
        """Each arrival follows its own events, so a refused one is no fact.

        A job that can be corrected learns only once it has all, since a later arrival may change an earlier one.
        """
        for arrival in arrivals:
            yield from self.job.take(arrival)
            yield arrival
            if not self.job.keeps_history:
                yield from self.job.advance()

    def post(self, event: Event) -> Update | None:
        """Enter an event in the book. Returns what it adds to the record."""
        if isinstance(event, Arrival):
            if self.facts is not None:
                self.facts.append(event)
            return None
        update = self._enter(event)
        self._follow_outcomes(event, update)
        if update and self._learner:
            update = self._publish(self._learner, update.issued)
        if update is None:
            return None
        self.count_absences(update.issued)
        if self.facts is not None:
            self.facts.append(update)
        return update

    def count_absences(self, issued: Rounds, sign: int = 1) -> None:
        if self.job.is_log:
            return
        rows, experts = np.isnan(issued.given).nonzero()
        counts = np.bincount(experts * len(ABSENCES) + issued.status[rows, experts])
        for code, count in enumerate(counts.tolist()):
            if count:
                expert, status = divmod(code, len(ABSENCES))
                self.absences[self.book.mixer.names[expert], ABSENCES[status]] += sign * count

    def summary(self) -> Summary:
        summary = self.book.summary(np.array([self.factors.get(name, 1.0) for name in self.book.mixer.names]))
        self.job.report(summary)
        if notices := list(self.job.notices()):
            summary["notices"] = notices
        scale = self.naive.scale(self.job.settings, self.job.layout)
        summary["scores"] = self.book.scorecard.scores(summary, scale)
        if (self.job.settings.borrows and self.book.mixer.rule.name != "auto") or self.job.settings.sums:
            summary["regret"]["bounds"] = {}  # they assume a fixed prior, and the rule's own forecasts
        if not self.job.is_log:
            for name, expert in summary["experts"].items():
                expert["cold"], expert["raised"], expert["diverged"] = (self.absences[name, why] for why in ABSENCES)
                expert["error"] = self.errors.get(name)
        return summary

    def _follow_outcomes(self, event: Event, update: Update | None) -> None:
        """Keep the scale of the scores up to date. A run's job has judged its outcomes, and a log's book does."""
        job = self.job
        if job.is_log and update:
            self.naive.add_scored(update.scored.head)
        elif not job.is_log and isinstance(event, Outcomes) and not event.overdue:
            self.naive.add(event.keys, event.y)
        if isinstance(event, Issue):
            if event.verdicts:
                self.naive.obey(event.verdicts)
            self.naive.tidy(event.now, len(event.head), job.settings, job.layout)

    def _enter(self, event: Event) -> Update | None:
        book = self._learner or self.book
        match event:
            case Issue(again=True):
                learner, _ = self._new_learner(Relearn(self.job.layout))
                learner.advance(self._rounds(learner, event), event.now, whole=True)
                return book.adopt(learner)
            case Issue():
                return self._issue(book, event)
            case Outcomes(field, keys, y, overdue=True):
                return book.amend(field, keys, y)
            case Outcomes(field, keys, y):
                book.fill(field, keys, y)
            case Recall(chooses, earliest) if self.archive and earliest <= book.closed.forgotten:
                old = self.archive(chooses)
                book.closed.add(old.where(~np.isin(old.head["serial"], book.recent().head["serial"])))
            case Supersede(chooses):
                update = book.supersede(chooses)
                self.count_absences(update.superseded, -1)
                return update
            case Retime(known):
                for head in (one.open.head for one in (book, *book.others) if one.open.size):
                    head["known"] = np.maximum(known(head["time"].copy()), head["origin"] + 1)
            case Snapshot(key, keys):
                self.snapshots[key] = cloudpickle.dumps((book.learner(), self.naive)) if key in keys else b""
                self.snapshots = {key: self.snapshots[key] for key in keys}
            case Relearn():
                self._learner, self.naive = self._new_learner(event)
                self._unpublished = event.publish
            case Resume(outcomes):
                self._learner = None
                if outcomes:
                    self._enter(outcomes)
                return self.book.adopt(book)
        return None

    def _new_learner(self, event: Relearn) -> tuple[Book, NaiveErrors]:
        if event.snapshot is None:
            learner, naive = new_book(self.job.settings, event.layout), NaiveErrors()
        elif event.snapshot == PRESENT:
            learner, naive = copy.deepcopy(self.book.learner()), self.naive
        else:
            learner, naive = pickle.loads(self.snapshots[event.snapshot])
        learner.mixer.enrol(self.book.mixer.names)
        return learner, naive

    def _publish(self, learner: Book, issued: Rounds) -> Update | None:
        if self._unpublished is None or not (rows := np.isin(issued.head["row"], self._unpublished)).any():
            return None
        return self.book.publish(issued.where(rows), learner.mixer.names)

    def _issue(self, book: Book, event: Issue) -> Update:
        book.closed.patience = self.job.layout.patience  # rows that come one by one show their step late
        rounds = self._rounds(book, event)
        if event.verdicts:
            update = book.obey(rounds, event.now, event.verdicts)
        else:
            update = book.advance(rounds, event.now, whole=event.first is not None)
        if event.first is not None:
            order = event.head["row"].argsort()
            book.learn_instead(event.head["row"][order], event.first[order])
        self.errors = event.errors | self.errors
        if event.second_outcomes is None:
            return update
        scored = Rounds.concat([update.scored, book.score_again(*event.second_outcomes)])
        return update._replace(scored=scored.take(scored.head["time"].argsort(kind="stable")))

    def _rounds(self, book: Book, event: Issue) -> Rounds:
        mixer, rivals = book.mixer, len(book.scorecard.rivals)
        columns: slice | list[int] = slice(None)
        if event.names != mixer.names:
            places = mixer.enrol(event.names)
            columns = columns if event.names == mixer.names else places
        if not len(event.head):
            return book.nothing()
        if isinstance(columns, slice):
            rounds = mixer.table(event.head, event.values, rivals)
        else:
            rounds = mixer.table(event.head, np.full((len(event.head), len(mixer.names)), np.nan), rivals)
            rounds.given[:, columns] = event.values
        if event.status is not None:
            rounds.status[:, columns] = event.status
        if event.baselines is not None:
            rounds.rivals[:, len(book.others) :] = event.baselines
        self.factors = {}
        if event.factors is not None:
            rounds.weights[: len(event.factors), columns] = event.factors
            self.factors = dict(zip(mixer.names, rounds.weights[-1].tolist(), strict=True))
        return rounds
