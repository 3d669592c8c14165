"""A stream that runs the pool of experts on raw rows, of one series or many."""

import copy
import time
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from aggregator.core.book import Update
from aggregator.core.rounds import EARLIEST, Rounds
from aggregator.core.summary import Summary
from aggregator.engine.layout import Layout
from aggregator.engine.series import Plan, Series
from aggregator.errors import InputError
from aggregator.numerics import HUGE
from aggregator.output import columns
from aggregator.output.columns import Columns
from aggregator.output.explain import explain
from aggregator.output.last_issue import last_issue, upcoming, whole_last_issue
from aggregator.report import Trace
from aggregator.report.latest import latest
from aggregator.report.vitals import Vitals, of_many, vitals_of
from aggregator.runner.rows import RowFeed, plan_of, replanned
from aggregator.service.apart import go_apart
from aggregator.service.bodies import MAX_POOL_FORECASTS, MAX_SERIES, Refusal
from aggregator.service.keys import Post, event_key, is_keyed, row_key, time_of
from aggregator.service.stream import Stream, Watcher, repeated
from aggregator.settings import PooledSettings
from aggregator.state import facts
from aggregator.state.facts import InJournal
from aggregator.state.record import Record
from aggregator.state.session import Session
from streams.arrow import from_texts
from streams.store import Fact, Journal, pack, unpack
from streams.store.base import PAGE
from streams.time.clock import SECOND, Clock

CHECKPOINT_SECONDS = 1.0
"""The series are cached after so much work, which is then the most that a restart repeats."""
MOST_WATCHED = 8
"""So many of a stream's series keep their figures up to date."""
POSTS = "posts"
"""The facts that hold each row's key, revision and content, and the origin and first time of each issue it made."""


class Pooled(Stream):
    settings: PooledSettings
    weight = 100

    def __init__(self, journal: Journal) -> None:
        go_apart()
        super().__init__(journal)
        self.feed: RowFeed | None = None
        self.unsaved_seconds, self.rewinds = 0.0, journal.epoch.get("rewinds", ())
        self.watchers: dict[str, Watcher] = {}
        self._vitals: dict[str, Vitals] = {}
        if "layout" in journal.epoch:
            started = time.thread_time()
            self._open(replanned(self.settings, Layout.from_json(journal.epoch["layout"])))
            self._keep_checkpoint(started)

    @property
    def layout(self) -> Layout | None:
        return next((series.job.layout for series in self._chosen("")), None)

    def post_observations(self, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """A row with an outcome has its time for a key. One without only announces covariates."""
        if not rows:
            return []
        started, answers, fresh, issued = time.thread_time(), list[Post](), list[Post](), 0
        with self.journal.store.all_or_nothing():
            feed = self.feed or self._open(plan_of(self.settings, rows[0]))
            try:
                posts = self._posts(feed, rows)
            except Refusal as refusal:
                if feed.session.engine.series:
                    raise
                raise InputError(str(refusal)) from None  # the stream is read again, without this row's layout
            for post, row in zip(posts, rows, strict=True):
                if "issues" not in post:
                    post["issues"], post["answer"] = [], []
                    for series, update in self._watched(feed.take(row)):
                        if (issued := issued + update.issued.size) > MAX_POOL_FORECASTS:
                            raise InputError(_TOO_MANY)
                        post["answer"] += _forecasts(series, update.issued)
                        post["issues"] += _first_times(update.issued)
                    fresh.append(post)
                answers += post["answer"] if "answer" in post else self._answer_again(feed.name_of(row), post)
            for _ in self._watched(feed.drain()):
                pass
            self._write([post for post in fresh if is_keyed(post)])
            feed.session.flush()
            self._keep_checkpoint(started)
        return answers

    def catch_up(self, position: int) -> None:
        assert self.feed  # the first rows begin an epoch, after which the stream is read again
        started, start, self.journal.position = time.thread_time(), self.journal.position, position
        for _ in self._watched(self.feed.session.catch_up(start)):
            pass
        self.feed.forget_positions()
        self.unsaved_seconds += time.thread_time() - started

    def clock(self, series: str) -> Clock:
        return next((one.job.clock for one in self._chosen(series)), Clock(dated=False))

    def watch(self, series: str, seconds: float) -> Watcher:
        if not (chosen := self._chosen(series)):
            return Watcher(Trace(self.settings.mixer()))
        book, clock = chosen[0].book, chosen[0].job.clock
        if series not in self.watchers or self.watchers[series].trace.clock != clock:
            self.watchers = dict(list(self.watchers.items())[1 - MOST_WATCHED :])
            self.watchers[series] = Watcher(Trace(book.mixer, clock, book.scorecard.rivals[len(book.others) :]))
            self.watchers[series].follow((rounds, {}) for rounds in self.scored(series, as_learned=False))
        self.watchers[series].trace.mixer = book.mixer
        self.watchers[series].read(seconds)
        return self.watchers[series]

    def vitals(self, series: str) -> Vitals:
        each = [self._vitals_of(one) for one in self._chosen(series)]
        return each[0] if len(each) == 1 else of_many(each)

    def vitals_of_each(self) -> dict[str, Vitals]:
        return {one.name: self._vitals_of(one) for one in self._chosen("")}

    def _vitals_of(self, series: Series) -> Vitals:
        if series.name not in self._vitals:
            book, clock = series.book, series.job.clock
            rounds = book.recent()
            recent = latest(rounds.where(np.isfinite(rounds.head["y"])))
            found = self._vitals[series.name] = vitals_of(recent, last_issue(series), book.mixer, clock)
            if "newest_outcome_seconds" in found:  # for a clock without a zone, that of the service stands in
                found["newest_outcome_seconds"] -= 0 if clock.zone else time.localtime().tm_gmtoff
        return self._vitals[series.name]

    def summary(self, series: str = "") -> Summary:
        if not self.feed:
            return self.settings.mixer().summary() | {"next": []}
        summary = self._chosen(series)[0].summary() if series else self.feed.summary()
        summary["next"] = self._last_issues(series)
        return summary

    def future(self, series: str) -> list[dict[str, Any]]:
        """The whole horizon from the newest outcome, also between issues."""
        return [row for one in self._finished(series) for row in _forecasts(one, last_issue(one))]

    def totals(self, series: str) -> list[dict[str, Any]]:
        return [row for one in self._finished(series) for row in _forecasts(one, whole_last_issue(one), columns.totals)]

    def _finished(self, series: str) -> list[Series]:
        if not (self.feed and self._chosen(series)):
            return []
        engine = copy.copy(self.feed.session.engine)
        if series and not engine.is_joint:
            engine.series = {series: engine.series[series]}
        try:
            finished = engine.peek().series
        except InputError:  # too few rows to forecast from
            return []
        return [one for name, one in finished.items() if series in ("", name)]

    def _last_issues(self, series: str) -> list[dict[str, Any]]:
        found = []
        for one in self._chosen(series):
            rounds = last_issue(one)
            named = {"series": one.name} if one.name and not series else {}
            found += [named | row for row in upcoming(one, rounds.where(np.isnan(rounds.head["y"])))]
        return found

    def explain(self, key: str, series: str) -> dict[str, Any]:
        """The key is the time that was forecast."""
        if self.settings.series and not series:
            raise Refusal(422, "series: this stream has many, so name one, as in ?series=north")
        clock, issues = self.clock(series), []
        try:
            moment = clock.parse(key)
        except InputError as error:
            raise Refusal(422, f"key: {error}") from None
        for one in self._chosen(series):
            for rounds in self._issues_about(one, moment):
                for row in np.flatnonzero(rounds.head["time"] == moment).tolist():
                    issue = {"origin": clock.text(rounds.head["origin"][row]), "lead": int(rounds.head["lead"][row])}
                    mixer = one.book.mixer
                    issues.append(issue | explain(rounds, row, mixer.names, mixer.levels, mixer.quantiles))
        if not issues:
            raise Refusal(404, f"key: no forecast was issued for {key!r}")
        posts = self._posted([row_key(moment, series)]).get(row_key(moment, series), {})
        outcomes = [{"revision": revision, "y": post["content"][0]} for revision, post in posts.items()]
        return {"key": key, **issues[-1], "issues": issues, "outcomes": outcomes}

    def scored(self, series: str, *, as_learned: bool = True) -> Iterator[Rounds]:
        """All rounds that have had an outcome by now: with the first, or else with the latest."""
        records = [
            (one, Record(InJournal(self.journal, one.name), as_learned=as_learned)) for one in self._chosen(series)[:1]
        ]
        return (update.scored for one, record in records for update in record.updates(one.book))

    def export(self) -> Iterator[Columns]:
        """The ledger of `run`. An outcome that came out of turn was learned just after the newest one before it."""
        if not (chosen := self._chosen("")):
            yield {name: np.zeros(0) for name in ("origin", "time", "lead", "y", "forecast")}
        names = list(dict.fromkeys(name for one in chosen for name in one.book.mixer.names))
        for series in chosen:
            newest, late = np.array([EARLIEST]), np.zeros(1, np.int64)
            yield _ledger(series, series.book.nothing(), np.zeros(0), names)
            for rounds in (rounds for rounds in self.scored(series.name) if rounds.size):
                times = rounds.head["time"]
                newest = np.maximum.accumulate(np.maximum(times, newest[-1]))
                late = late[-1] + np.cumsum(times < newest)
                waited = (newest - times + late) / SECOND if series.job.clock.dated else newest - times + 1
                yield _ledger(series, rounds, np.where(times < newest, waited, 0.0), names)

    def _open(self, plan: Plan) -> RowFeed:
        self.feed = RowFeed(Session(plan, self.journal), keyed=True)
        return self.feed

    def _chosen(self, name: str) -> list[Series]:
        """The series of this name, or all."""
        series = self.feed.session.engine.series if self.feed else {}
        if name and name not in series:
            raise Refusal(404, f"series: the stream has no series {name!r}")
        return [series[name]] if name else list(series.values())

    def _watched(self, updates: Iterable[tuple[Series, Update]]) -> Iterator[tuple[Series, Update]]:
        for series, update in updates:
            self._vitals.pop(series.name, None)
            corrected = set(update.amended.head["serial"].tolist()) - set(update.scored.head["serial"].tolist())
            if corrected or update.superseded.size:  # these have to be taken out of the sums
                self.watchers.pop(series.name, None)
            if series.name in self.watchers:
                self.watchers[series.name].add(update.scored)
            yield series, update

    def _keep_checkpoint(self, started: float) -> None:
        self.unsaved_seconds += time.thread_time() - started
        if self.feed and self.feed.session.stored and self.unsaved_seconds > CHECKPOINT_SECONDS:
            self.feed.session.checkpoint()
            self.feed.session.stored.prune()
            self.unsaved_seconds = 0.0

    def _posts(self, feed: RowFeed, rows: list[dict[str, Any]]) -> list[Post]:
        """Each row's key, revision and content, checked. One that was posted before has its `issues` too."""
        fields, column = [feed.layout.target, *feed.layout.ahead], str(self.settings.time)
        names, times = list(map(feed.name_of, rows)), [time_of(row, column, feed.layout.clock) for row in rows]
        series = feed.session.engine.series
        if len(series) + len(set(names) - series.keys()) > MAX_SERIES:
            raise Refusal(422, f"{self.settings.series}: a stream holds at most {MAX_SERIES:,} series")
        keys = list(map(event_key, times, names, rows) if self.settings.resample else map(row_key, times, names))
        past, posts = self._posted([key for key in keys if key]), []
        for key, row in zip(keys, rows, strict=True):
            y, revision = row.get(fields[0], ""), row.get("revision", 0)
            if isinstance(y, str) or abs(y or 0) >= HUGE:
                raise Refusal(422, f"{fields[0]}: each row needs a number, or null where it only announces covariates")
            if not (isinstance(revision, int | float) and 0 <= revision < 2**53 and revision % 1 == 0):
                raise Refusal(422, f"revision: it is a whole number from 0, not {revision!r}")
            content = [None if (value := row.get(field)) != value else value for field in fields]
            post: Post = {"key": key, "revision": int(revision), "content": content}
            if is_keyed(post):
                earlier = past.setdefault(post["key"], {})
                same = repeated(row[column], int(revision), earlier, lambda other: other["content"] == content)  # noqa: B023
                post = earlier[int(revision)] = same or post
            posts.append(post)
        return posts

    def _posted(self, keys: list[str]) -> dict[str, dict[int, Post]]:
        """The posts for these keys and some others, by revision, but for those that a rewind has undone."""
        found: dict[str, dict[int, Post]] = {}
        for fact in self.journal.mentioning(keys):
            for post in unpack(fact.payload)[0]:
                if not self._is_undone(post, fact.position):
                    found.setdefault(post["key"], {})[post["revision"]] = post
        return found

    def _is_undone(self, post: Post, position: int) -> bool:
        moment, _, name = post["key"].partition(" ")
        later = (only for at, to, only in self.rewinds if at > position and int(moment) > to)
        return any(only in (None, name) or (self.settings.resample and name.startswith(f"{only} ")) for only in later)

    def _write(self, posts: list[Post]) -> None:
        for start in range(0, len(posts), PAGE):
            page = [{name: post[name] for name in post if name != "answer"} for post in posts[start : start + PAGE]]
            self.journal.append(Fact(POSTS, pack(page, {})), keys=list({post["key"] for post in page}))

    def _answer_again(self, name: str, post: Post) -> list[dict[str, Any]]:
        (series,), answer = self._chosen(name), []
        for origin, first in post["issues"]:
            for rounds in self._issues_about(series, first):
                answer += _forecasts(series, rounds.where(rounds.head["origin"] == origin))
        return answer

    def _issues_about(self, series: Series, moment: int) -> Iterator[Rounds]:
        stored = self.journal.about(facts.ISSUES, series.name, moment)
        superseded = Record(InJournal(self.journal, series.name)).superseded if self.rewinds else ()
        tables = (facts.as_issues(*unpack(fact.payload), series.book) for fact in stored)
        return (rounds.where(~np.isin(rounds.head["serial"], superseded)) for rounds in tables)


_TOO_MANY = (
    f"these rows bring about more than the limit of {MAX_POOL_FORECASTS:,} forecasts: "
    "send shorter lists, or look for a mistyped time"
)


def _first_times(issued: Rounds) -> list[tuple[int, int]]:
    return list(issued.head[issued.head["lead"] == 1][["origin", "time"]].tolist())


def _forecasts(series: Series, rounds: Rounds, shape: columns.Shape = columns.forecasts) -> list[dict[str, Any]]:
    if not rounds.size:
        return []
    named = {"series": series.name} if series.name else {}
    return [named | row for row in columns.as_records(shape(series, rounds, series.job.clock.format))]


def _ledger(series: Series, rounds: Rounds, late_by: Any, names: list[str]) -> Columns:
    """With a column for each of these experts, which other series may have and this one not."""
    own = columns.ledger(series, rounds.widened(len(series.book.mixer.names)), series.job.clock.format)
    experts = {name: own.pop(columns.expert_column(name, ()), np.full(rounds.size, np.nan)) for name in names}
    named = {"series": from_texts([series.name] * rounds.size)} if series.name else {}
    return (
        named | own | {columns.expert_column(name, ()): cells for name, cells in experts.items()} | {"late_by": late_by}
    )
