"""A stream that combines posted forecasts. Rounds wait for their outcomes in the store, not in memory."""

import math
import re
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property, partial
from itertools import chain, count
from typing import Any, TypeVar

import numpy as np

from aggregator.core.book import Book
from aggregator.core.rounds import Records, Rounds
from aggregator.core.summary import Summary
from aggregator.errors import InputError
from aggregator.kinds import split_names
from aggregator.numerics import HUGE, Floats
from aggregator.output.columns import Columns
from aggregator.report.vitals import Vitals
from aggregator.service import answers, bodies, history, posts
from aggregator.service.answers import Answer
from aggregator.service.apart import compile_for, go_apart
from aggregator.service.bodies import Forecasts, Outcome, Refusal
from aggregator.service.lookout import Lookout
from aggregator.service.posts import Past
from aggregator.service.stream import Stream, Watcher, repeated
from aggregator.settings import PostedSettings
from aggregator.state import facts, learned
from aggregator.state.facts import ISSUES, OUTCOMES, REVISIONS
from streams.store import Journal, pack, unpack

CHECKPOINT_FACTS = 256
"""A restart takes the latest checkpoint, and at most so many facts after it."""
Item = TypeVar("Item", Forecasts, Outcome)
Row = dict[str, Any]
"""Each expert's forecast."""
_LEVEL = re.compile(r"0?\.\d*[1-9]\d*", re.ASCII)


class Posted(Stream):
    settings: PostedSettings
    weight = 1
    rounds: int
    events: int
    """How many of each the stream has had."""

    def __init__(self, journal: Journal) -> None:
        super().__init__(journal)
        compile_for(self.settings)
        self._start_afresh()
        self.checkpoint_at, payload = journal.checkpoint("book") or (0, None)
        if payload:
            plain, arrays = unpack(payload)
            self.rounds, self.events = plain["rounds"], plain["events"]
            if not learned.restore(self.book, plain, arrays):
                self._start_afresh()
                self.checkpoint_at = 0
        if journal.position - self.checkpoint_at > 2 * CHECKPOINT_FACTS:
            go_apart()
        self._replay(self.checkpoint_at)
        self._keep_checkpoint()

    def _start_afresh(self) -> None:
        self.book = Book(self.settings.mixer(), baselines=split_names(self.settings.baseline))
        self.book.mixer.era = self.journal.epoch.get("era", 0)
        self.rounds = self.events = 0

    def post_forecasts(self, items: list[Forecasts]) -> list[Answer]:
        keys, fresh = self._by_key(items)
        past, mixer = Past(self.journal, self.book, list(fresh)), self.book.mixer
        found: dict[str, Answer] = {}
        reissued: dict[str, int] = {}
        for key, issues in past.issues.all.items():
            item = fresh[key]
            if rows := repeated(key, item.get("revision", 0), issues, partial(self._is_same, item, past.rounds)):
                first, names = past.rounds.part(rows.start, rows.stop), mixer.names[: past.experts[rows.start]]
                (found[key],) = answers.combined([fresh.pop(key)], [len(rows)], first, names, mixer.levels)
            elif key in past.outcomes.last:
                raise Refusal(409, f"key: {key!r} has its outcome, so it cannot be issued again")
            else:
                reissued[key] = past.rounds.head["time"][past.issues.last[key].start]
                if reissued[key] < self._oldest_open:
                    raise self._closed(key)
        if fresh:
            sizes, rounds = self._new_rounds(fresh, reissued)
            self.book.issue(rounds)
            self._count(rounds)
            self._write(ISSUES, fresh, sizes, rounds)
            combined = answers.combined(fresh.values(), sizes, rounds, mixer.names, mixer.levels)
            found.update(zip(fresh, combined, strict=True))
        return [found[key] for key in keys]

    def post_outcomes(self, items: list[Outcome]) -> list[Answer]:
        keys, posted = self._by_key(items)
        past = Past(self.journal, self.book, list(posted))
        times, oldest = past.rounds.head["time"].tolist(), self._oldest_open
        found: dict[str, Answer] = {}
        changes: dict[str, dict[str, Outcome]] = {OUTCOMES: {}, REVISIONS: {}}
        for key, item in posted.items():
            y, issue = item["y"], past.issues.last.get(key)
            if issue is None:
                raise Refusal(404, f"key: no forecast was issued for {key!r}")
            if y is None or y != y:
                found[key] = _unchanged(item, past, np.full(len(issue), np.nan))
            elif not -HUGE < y < HUGE:
                raise Refusal(422, f"y: the outcome of {key!r} must be smaller than {HUGE:g}")
            elif key not in past.outcomes.last:
                if times[issue.start] < oldest:
                    raise self._closed(key)
                changes[OUTCOMES][key] = item
            elif rows := repeated(key, item.get("revision", 0), past.outcomes.all[key], partial(_has, y, past.records)):
                found[key] = _unchanged(item, past, past.records["loss"][rows])
            else:
                changes[REVISIONS][key] = item
        for kind, chosen in changes.items():
            if chosen:
                sizes = past.issues.sizes(chosen)
                outcomes = np.array([item["y"] for item in chosen.values()], float).repeat(sizes)
                rounds = self._score(kind, past, chosen, sizes, outcomes)
                self._write(kind, chosen, sizes, rounds)
                scored = answers.acknowledged(chosen.values(), sizes, rounds.head["forecast"], rounds.head["loss"])
                found.update(zip(chosen, scored, strict=True))
        return [found[key] for key in keys]

    def catch_up(self, position: int) -> None:
        start, self.journal.position = self.journal.position, position
        self._replay(start)

    def watch(self, series: str, seconds: float) -> Watcher:
        return self._lookout.watch(seconds)

    def vitals(self, series: str) -> Vitals:
        return self._lookout.vitals()

    def drawn_epochs(self, series: str) -> dict[int, str]:
        return self._lookout.epochs()

    def drawn_future(self, series: str) -> list[dict[str, Any]]:
        return self._lookout.timed(self.future(series))

    @cached_property
    def _lookout(self) -> Lookout:
        return Lookout(self.journal, self.book)

    def summary(self, series: str = "") -> Summary:
        summary = self.book.summary()
        summary["timing"] = "each round is combined knowing the outcomes that were posted before it"
        summary["rounds_without_outcome"] = self.rounds - summary["rounds"]
        return summary

    def future(self, series: str) -> list[dict[str, Any]]:
        go_apart()
        return history.upcoming(self.journal, self.book, self._oldest_open)

    def explain(self, key: str, series: str) -> dict[str, Any]:
        return history.explanation(self.journal, self.book, key)

    def export(self) -> Iterator[Columns]:
        return history.export(self.journal, self.book, self.journal.read([ISSUES]))

    def _replay(self, start: int) -> None:
        """Take stored facts. The accounts come from the forecasts on record, whatever the rule would make now."""
        book = self.book
        for fact in self.journal.read([ISSUES, OUTCOMES, REVISIONS], start=start):
            plain, arrays = unpack(fact.payload)
            if fact.kind == ISSUES:
                rounds = facts.as_issues(plain, arrays, book)
                book.relearn(rounds)
                book.mixer.memory.wild[:] += rounds.wild.sum(axis=0)
                book.issued += rounds.size
                self._count(rounds)
            else:
                keys = list(dict.fromkeys(plain["keys"]))
                past = Past(self.journal, book, keys, before=fact.position)
                self._score(fact.kind, past, keys, past.issues.sizes(keys), arrays["outcomes"]["y"].copy())

    def _score(self, kind: str, past: Past, keys: Collection[str], sizes: list[int], y: Floats) -> Rounds:
        if kind == REVISIONS:
            rounds = past.settled(keys)
            self.book.revise(rounds, y)
            self.book.revisions += len(keys)
            return rounds
        rounds = past.issued(keys)
        rounds.head["known"] = np.arange(self.events, self.events + len(keys)).repeat(sizes)
        rounds.head["y"] = y
        self.events += len(keys)
        self.book.mixer.assign_banks(rounds.head)
        self.book.settle(rounds)
        return rounds

    def _count(self, issued: Rounds) -> None:
        self.rounds = max(self.rounds, max(issued.head["time"].tolist()) + 1)
        self.events = int(issued.head["origin"][-1]) + 1

    def _write(self, kind: str, items: Mapping[str, Forecasts | Outcome], sizes: list[int], rounds: Rounds) -> None:
        keys, revisions = list(items), [item.get("revision", 0) for item in items.values()]
        if rounds.size > len(keys):
            keys, revisions = np.array(keys, object).repeat(sizes).tolist(), np.repeat(revisions, sizes).tolist()
        for fact, mentioned in posts.cut(kind, keys, revisions, rounds, self.book):
            self.journal.append(fact, keys=mentioned)
        self._keep_checkpoint()

    def _keep_checkpoint(self) -> None:
        if self.journal.position - self.checkpoint_at >= CHECKPOINT_FACTS:
            plain, arrays = learned.snapshot(self.book)
            self.journal.keep("book", pack(plain | {"rounds": self.rounds, "events": self.events}, arrays))
            self.checkpoint_at = self.journal.position

    def _by_key(self, items: list[Item]) -> tuple[list[str], dict[str, Item]]:
        """Each item's key, and each key's item."""
        _check_size(len(items), len(self.book.mixer.names))
        keys = [str(item["key"]) for item in items]
        posted = dict(zip(keys, items, strict=True))
        if len(posted) < len(items):
            for key, item in zip(keys, items, strict=True):
                if item != posted[key]:
                    raise Refusal(409, f"key: {item['key']!r} is in the list twice, with different content")
        return keys, posted

    @property
    def _oldest_open(self) -> int:
        return self.rounds - self.settings.max_open

    def _closed(self, key: str) -> Refusal:
        return Refusal(410, f"key: {key!r} closed without an outcome, after {self.settings.max_open:,} later rounds")

    def _is_same(self, item: Forecasts, rounds: Rounds, rows: range) -> bool:
        def usable(pairs: Any) -> dict[str, float]:
            return {name: value for name, value in pairs if value is not None and math.isfinite(value)}

        names, head = [*self.book.mixer.names, *self.book.scorecard.rivals], rounds.head[rows]
        cells = np.hstack([rounds.given[rows], rounds.rivals[rows]]).tolist()
        stored = [(tau, usable(zip(names, row, strict=True))) for tau, row in zip(head["tau"], cells, strict=True)]
        posted = [(tau, usable(forecasts.items())) for tau, forecasts in _levels(item["forecasts"]).items()]
        return bool(head["lead"][0] == item.get("lead", 1) and stored == posted)

    def _new_rounds(self, items: Mapping[str, Forecasts], reissued: Mapping[str, int]) -> tuple[list[int], Rounds]:
        """How many rows each item has, and the rows."""
        sizes, taus, rows = _rows([item["forecasts"] for item in items.values()])
        mixer, rivals = self.book.mixer, self.book.scorecard.rivals
        self._enrol(set(taus), rows)
        rounds, numbers = mixer.blank(len(rows), len(rivals)), count(self.rounds)
        for cells, names in (rounds.given, mixer.names), (rounds.rivals, rivals):
            if names:
                cells.ravel()[:] = np.fromiter(chain.from_iterable([map(row.get, names) for row in rows]), float)
        fields: dict[str, Any] = {
            "time": [reissued[key] if key in reissued else next(numbers) for key in items],
            "origin": np.arange(self.events, self.events + len(items)),
            "lead": [item.get("lead", 1) for item in items.values()],
        }
        for name, values in fields.items():
            rounds.head[name] = values if len(rows) == len(items) else np.repeat(values, sizes)
        rounds.head["tau"] = taus
        return sizes, rounds

    def _enrol(self, taus: set[float], rows: list[Row]) -> None:
        """Check the experts and the levels that are new, and then enrol them."""
        mixer = self.book.mixer
        new = set[str]().union(*rows).difference(self.book.scorecard.rivals, mixer.names)
        if (experts := len(mixer.names) + len(new)) > bodies.MAX_EXPERTS:
            raise Refusal(422, f"forecasts: {experts:,} experts are over the limit of {bodies.MAX_EXPERTS:,}")
        _check_size(len(rows), experts)
        if not all(len(name) <= bodies.MAX_TEXT and re.fullmatch(bodies.PRINTABLE, name) for name in new):
            raise Refusal(422, f"forecasts: an expert's name has 1 to {bodies.MAX_TEXT} printable characters")
        had_points = self.rounds and not mixer.taus
        if (0 in taus or had_points) and (any(taus) or mixer.taus):
            raise Refusal(422, "forecasts: a stream takes either quantiles or points; use another for the other")
        try:
            for tau in sorted(taus - {0}):
                mixer.enrol_level(tau)
        except InputError as error:
            raise InputError(f"forecasts: {error}") from None
        if new:
            mixer.enrol(name for name in chain.from_iterable(rows) if name in new)


def _rows(forecasts: list[Row]) -> tuple[list[int], list[float], list[Row]]:
    """How many rows each of these posts has, and each row's level and forecasts."""
    if not _has_quantiles(forecasts):
        return [1] * len(forecasts), [0.0] * len(forecasts), forecasts
    posts = list(map(_levels, forecasts))
    taus = [tau for levels in posts for tau in levels]
    return list(map(len, posts)), taus, [row for levels in posts for row in levels.values()]


def _has_quantiles(forecasts: list[Row]) -> bool:
    return dict in set(map(type, chain.from_iterable(map(dict.values, forecasts))))


def _levels(forecasts: Row) -> dict[float, Row]:
    """The experts' forecasts by rising quantile level. Points have the level 0."""
    if not _has_quantiles([forecasts]):
        return {0.0: forecasts}
    levels: dict[float, Row] = {}
    for name, quantiles in forecasts.items():
        if not isinstance(quantiles, dict | None):
            raise Refusal(422, f"forecasts: {name!r} gives a number where others give quantiles")
        for level, value in (quantiles or {}).items():
            levels.setdefault(_tau(level), {})[name] = value
    if not levels:
        raise Refusal(422, "forecasts: no expert gave a quantile")
    return dict(sorted(levels.items()))


def _tau(level: str) -> float:
    if not _LEVEL.fullmatch(level) or not 0 < float(level) < 1:
        raise Refusal(422, f'forecasts: a quantile level is written like "0.1", not {level[:60]!r}')
    return float(level)


def _has(y: float, outcomes: Records, rows: range) -> bool:
    return bool(outcomes["y"][rows.start] == y)


def _unchanged(item: Outcome, past: Past, losses: Floats) -> Answer:
    """The answer to an outcome that is blank or has been posted before."""
    forecasts = past.rounds.head["forecast"][past.issues.last[str(item["key"])]]
    return answers.acknowledged([item], [len(forecasts)], forecasts, losses)[0]


def _check_size(rounds: int, experts: int) -> None:
    if rounds * experts > bodies.MAX_LIST_FORECASTS:
        limit = f"the limit of {bodies.MAX_LIST_FORECASTS:,} forecasts: send shorter lists"
        raise Refusal(413, f"body: {rounds:,} rounds of {experts:,} experts are more than {limit}")
