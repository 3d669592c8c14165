"""A book: a mixer, the rounds that wait for their outcomes, and the accounts. Every interface keeps its rounds in one.

Each outcome has a moment at which it becomes known, and `advance` takes events in that order. Blocks, delays, origins
and deadlines only say how `origin` and `known` are derived. Rounds without times are settled by the caller's word.
"""

import copy
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from aggregator.core.closed import Closed
from aggregator.core.doubts import Doubts, Verdicts
from aggregator.core.mixer import Mixer, changes_time, in_turn
from aggregator.core.rounds import EARLIEST, LATEST, RECORDED, RELEARNED, REPEATED, Records, Rounds, look_up
from aggregator.core.scorecard import Scorecard
from aggregator.core.summary import Summary
from aggregator.errors import InputError
from aggregator.numerics import Floats, Ints

MAX_OPEN = 500_000
MANY = 256
"""From so many rounds on, it matters whether a table is a copy or a view."""


class Update(NamedTuple):
    """What one stretch of input added to the record."""

    issued: Rounds
    scored: Rounds
    amended: Rounds
    """Rounds reported earlier, whose outcome has now come or changed."""
    superseded: Rounds
    """Open rounds that others have replaced. They are never scored."""


class Book:
    def __init__(
        self,
        mixer: Mixer,
        others: Sequence[Mixer] = (),
        baselines: Sequence[str] = (),
        patience: int = 0,
        text: Callable[[int], str] = str,
    ) -> None:
        """`others` are scored beside `mixer`. A round can get a late or revised outcome `patience` after its time."""
        self.mixer, self.text = mixer, text
        self.others = [Book(other, patience=patience) for other in others]
        self.scorecard = Scorecard([*(str(other.rule) for other in others), *baselines], mixer.levels)
        self.open = self._nothing = mixer.blank(0, len(self.scorecard.rivals))
        self.closed, self.doubts = Closed(patience), Doubts()
        self.keyed: OrderedDict[Hashable, Rounds] = OrderedDict()
        self.unkeyed: deque[Rounds] = deque()
        """The open rounds that have no time, with a key and without, oldest first."""
        self.held: Rounds | None = None
        """The last time's quantiles, not yet issued, while more of its levels may come."""
        self.now = self.newest = EARLIEST
        self.issued = self.revisions = 0
        self.has_twins = False
        """Whether learning has been done again, so that some rounds are not on record."""

    def nothing(self) -> Rounds:
        """A table without rounds."""
        self._nothing = self._nothing.widened(len(self.mixer.names))
        return self._nothing

    def update(self, **parts: Rounds) -> Update:
        """An update that has only these parts."""
        nothing = self.nothing()
        return Update._make([self._on_record(parts.get(name, nothing)) for name in Update._fields])

    def summary(self, factors: Floats | float = 1.0) -> Summary:
        summary = self.mixer.summary(factors)
        self.scorecard.report(summary)
        if self.now > EARLIEST:  # rounds without times are only counted
            summary["set_aside"] = {"count": self.doubts.count, "values": self.doubts.listed(self.text)}
        summary["revised_outcomes"] = self.revisions
        return summary

    def issue(self, rounds: Rounds) -> None:
        """Issue rounds now, whatever their times."""
        self._prepare(rounds)
        self.mixer.advance(rounds, np.arange(rounds.size))

    def settle(self, rounds: Rounds) -> None:
        """Score rounds that have been given their first outcomes, and learn from them, whatever their times."""
        self._settle(rounds)
        if RECORDED in rounds.head["role"].tolist():
            self.relearn(rounds.where(rounds.head["role"] == RECORDED))

    def relearn(self, recorded: Rounds) -> None:
        """Show the rule rounds from the record, as if it issued each just now. It learns from those with an outcome."""
        twins = self.mixer.table(recorded.head.copy(), recorded.given)
        twins.trust[:], twins.head["role"] = recorded.trust, RELEARNED
        self.mixer.assign_banks(twins.head)
        wild = self.mixer.memory.wild.copy()
        self.mixer.advance(twins, in_turn(twins.size))
        self.mixer.memory.wild[:] = wild

    def revise(self, rounds: Rounds, y: Floats) -> None:
        """Score settled rounds against other outcomes. Nothing is learned twice."""
        self.scorecard.add(self.mixer, self._on_record(rounds), -1.0)
        self.mixer.rescore(rounds, y)
        self.scorecard.add(self.mixer, self._on_record(rounds))

    def advance(self, new: Rounds, now: int, *, whole: bool = False) -> Update:
        """Issue new rounds, in order of origin, and settle all that is known by `now`. `whole` waits for no level."""
        if self.held or (new.size and new.head["tau"][0]):
            new, now = self._whole_times(new, now, whole)
        for column, other in enumerate(self.others):
            other.mixer.enrol(self.mixer.names)
            twins = other.mixer.table(new.head.copy(), new.given)
            twins.head["reconciled"] = np.nan
            new.rivals[:, column] = other.play(twins, now)[0].head["forecast"]
        issued, scored = self.play(new, now)
        scored = self._on_record(scored)
        self.scorecard.add(self.mixer, scored)
        return Update(issued, scored, self._nothing, self._nothing)

    def obey(self, new: Rounds, now: int, verdicts: Verdicts) -> Update:
        """`advance` under a job's verdicts. Earlier outcomes that these restore or drop are scored again."""
        verdicts.mark(new)
        for book in self, *self.others:
            verdicts.mark(book.open)
        update = self.advance(new, now)
        self.doubts.note(verdicts.changes)
        if not verdicts.changes:
            return update
        closed = self.closed.table(self.nothing())
        rows = verdicts.rejudged(closed)
        amended = self._on_record(closed.take(rows))
        self._account(amended, -1)
        amended.head["suspect"] ^= 1
        self._account(amended, 1)
        closed.head["suspect"][rows] ^= 1
        return update._replace(amended=amended)

    def fill(self, field: str, keys: Ints, y: Floats) -> Ints:
        """Hand outcomes to the open rounds whose `field` is among the sorted keys. Returns which they are."""
        for other in self.others:
            other.fill(field, keys, y)
        if self.held:
            self.held.fill(field, keys, y)
        return self.open.fill(field, keys, y)

    def learn_instead(self, rows: Ints, y: Floats) -> None:
        """Have the open rounds of these sorted rows learn from other outcomes than they are scored against."""
        places, outcomes = look_up(self.open.head["row"], rows, y)
        for other in self.others:
            other.fill("row", rows, y)
        # Also where the two agree, or the order of learning would depend on later revisions.
        twins = self.open.take(places)
        twins.head["y"], twins.head["role"] = outcomes, RELEARNED
        self.open.head["role"][places] = RECORDED
        self.open, self.has_twins = Rounds.concat([self.open, twins]), True

    def amend(self, field: str, keys: Ints, y: Floats) -> Update:
        """Score outcomes that are overdue or have changed. NaN withdraws one."""
        for other in self.others:
            other.amend(field, keys, y)
        closed = self.closed.table(self.nothing())
        rows, outcomes = look_up(closed.head[field], keys, y)
        former = closed.head["y"][rows]
        overdue = np.isnan(former) & np.isfinite(outcomes)
        changed = np.isfinite(former) & (former != outcomes)
        closed.head["y"][rows[overdue]] = outcomes[overdue]
        late_rows = rows[overdue][closed.head["known"][rows[overdue]].argsort(kind="stable")]
        late, revised = closed.take(late_rows), closed.take(rows[changed])
        self._settle(late)
        self.newest = int(late.head["time"].max(initial=self.newest))
        if revised.size:
            limited = _count_limited(self._on_record(revised))
            self.revise(revised, outcomes[changed])
            self.mixer.memory.counts["limited"] += _count_limited(self._on_record(revised)) - limited
            revised.head["loss"][np.isnan(revised.head["y"])] = np.nan
            self.revisions += np.unique(self._on_record(revised).head[field]).size
        self.doubts.note_own(Rounds.concat([late, revised]).head)
        closed.head[late_rows], closed.head[rows[changed]] = late.head, revised.head
        filled = self.open.take(self.fill(field, keys, y))
        return self.update(scored=late, amended=Rounds.concat([late, revised, filled]))

    def score_again(self, times: Ints, y: Floats) -> Rounds:
        """Score the forecasts for these sorted times against a second outcome too."""
        closed = self._on_record(self.closed.table(self.nothing()))
        rows, outcomes = look_up(closed.head["time"], times, y)
        again = closed.take(rows)
        again.head["role"] = REPEATED
        self.mixer.rescore(again, outcomes, replace=False)
        self.scorecard.add(self.mixer, again)
        return again

    def open_on_record(self) -> Rounds:
        return self._on_record(self.open).widened(len(self.mixer.names))

    def recent(self) -> Rounds:
        """All rounds on record that are in memory."""
        return self._on_record(Rounds.concat([self.closed.table(self.nothing()), self.open]))

    def recall(self, update: Update) -> None:
        """Enter rounds from the record in the accounts. No rule is called."""
        mixer, issued, scored = self.mixer, update.issued, update.scored.widened(len(self.mixer.names))
        mixer.memory.wild[: issued.given.shape[1]] += issued.wild.sum(axis=0)
        first = scored.head["role"] != REPEATED
        mixer.memory.counts["limited"] += _count_limited(scored.where(first))
        mixer.score(mixer.memory, scored, 1.0)
        self.scorecard.add(mixer, scored)
        self.closed.add(scored.where(first))
        self.closed.tidy(int(issued.head["origin"].max(initial=EARLIEST)))

    def supersede(self, chooses: Callable[[Records], Any]) -> Update:
        """Take the rounds that a function chooses from their heads out of the book, and out of the accounts."""
        closed = self.closed.table(self.nothing())
        is_closed, is_open = chooses(closed.head), chooses(self.open.head)
        settled = closed.where(is_closed & np.isfinite(closed.head["y"]))
        self.revise(settled, np.full(settled.size, np.nan))
        update = self.update(superseded=Rounds.concat([closed.where(is_closed), self.open.where(is_open)]))
        self.mixer.memory.wild[:] -= update.superseded.widened(len(self.mixer.names)).wild.sum(axis=0)
        self.closed.replace(closed.where(~is_closed))
        self.open = self.open.where(~is_open)
        return update

    def publish(self, relearned: Rounds, names: Sequence[str]) -> Update:
        """Put rounds that another book has issued on this one's record. Its experts are that book's first."""
        self.mixer.enrol(names)
        relearned.head["role"], relearned.head["loss"] = RECORDED, np.nan
        self.has_twins = True
        self._prepare(relearned)
        self.mixer.memory.wild[:] += relearned.wild.sum(axis=0)
        self.open = Rounds.concat([self.open, relearned.copy()])
        return self.update(issued=relearned)

    def learner(self) -> "Book":
        """A copy of all that this book needs to go on learning, and none of its past."""
        twin = copy.copy(self)
        twin.closed, twin.open = Closed(self.closed.patience), self.open.where(self.open.head["role"] != RECORDED)
        twin.others = [other.learner() for other in self.others]
        return twin

    def adopt(self, learner: "Book") -> Update:
        """Go on with what another book has learned from the same past, and keep this one's record."""
        learner.mixer.enrol(self.mixer.names)
        learner.mixer.keep_accounts_of(self.mixer)
        self.mixer, self.others, self.held, self.text = learner.mixer, learner.others, learner.held, learner.text
        self.now, self.newest, self.has_twins = learner.now, learner.newest, True
        self.doubts = learner.doubts
        closed = self._on_record(self.closed.table(self.nothing()))
        closed.head["role"] = RECORDED
        reopens = np.isnan(closed.head["y"]) & (closed.head["known"] > self.now)
        self.closed.patience = learner.closed.patience
        self.closed.replace(closed.where(~reopens))
        recorded, learned = Rounds.concat([closed.where(reopens), self.open_on_record()]), learner.learner().open
        recorded.head["role"], learned.head["role"] = RECORDED, RELEARNED
        twins = Rounds.concat([self.nothing(), recorded, learned])
        self.open = twins.take(twins.head["origin"].argsort(kind="stable"))
        return self.advance(self.nothing(), self.now)

    def shed(self) -> None:
        """Drop exactly the rounds that are too old to amend, before the book is stored."""
        for book in self, *self.others:
            book.closed.shed(book.now, book.nothing())

    def _on_record(self, rounds: Rounds) -> Rounds:
        return rounds.where(rounds.head["role"] != RELEARNED) if self.has_twins and rounds.size else rounds

    def _account(self, scored: Rounds, sign: int) -> None:
        """Enter rounds in all accounts, or with sign −1 take them out."""
        self.mixer.score(self.mixer.memory, scored, float(sign))
        self.scorecard.add(self.mixer, scored, float(sign))
        self.mixer.memory.counts["limited"] += sign * _count_limited(scored)

    def _settle(self, rounds: Rounds) -> None:
        self.mixer.advance(rounds, ~np.arange(rounds.size))
        self.scorecard.add(self.mixer, self._on_record(rounds))

    def _prepare(self, new: Rounds) -> None:
        self.mixer.assign_banks(new.head)
        new.head["serial"] = np.arange(self.issued, self.issued + new.size)
        self.issued += new.size

    def play(self, new: Rounds, now: int) -> tuple[Rounds, Rounds]:
        """`advance` for this book's own rule alone. Returns the rounds that were issued, and those settled."""
        self.closed.tidy(self.now)
        if new.size:
            self._prepare(new)
        nothing, waiting = self.nothing(), self.open.size
        table = self.open = Rounds.concat([self.open, new])
        known, origins = table.head["known"], table.head["origin"][waiting:]
        due, missing = known <= now, np.isnan(table.head["y"])
        settled = (due & ~missing).nonzero()[0]
        settled = settled[known[settled].argsort(kind="stable")]
        moments = known[settled]
        # An outcome that is known at an origin comes before that issue.
        order = np.concatenate([moments, origins]).argsort(kind="stable")
        events = np.concatenate([~settled, np.arange(waiting, table.size)])[order]
        self.doubts.advance(self.mixer, table, events)

        in_a_row = settled.size > MANY and (settled == np.arange(settled.size)).all()  # a long log needs no copy
        scored = table.part(0, settled.size) if in_a_row else table.take(settled)
        issued = table.part(waiting) if new.size else nothing
        if waiting > max(MANY, new.size):  # a view would keep the whole table in memory
            issued = issued.copy()
        newest = np.maximum.accumulate(np.concatenate([[self.newest], scored.head["time"]]))
        if new.size and issued.head["newest"][0] == LATEST:
            issued.head["newest"] = newest[moments.searchsorted(origins, side="right")]
        self.doubts.follow(issued, scored)
        issued.head["clipped"] = self.mixer.rule.clipped(issued.notes)
        self.now, self.newest = max(self.now, now), int(newest[-1])
        self.open = table.where(~due)
        if self.open.size > MAX_OPEN * (1 + self.has_twins):
            raise InputError(f"more than {MAX_OPEN:,} rounds are open at once: shorten the horizon, block or delay")
        self.closed.add(scored)
        if (overdue := (due & missing).nonzero()[0]).size:
            self.closed.add(table.take(overdue))
        return issued, scored

    def _whole_times(self, rounds: Rounds, now: int, whole: bool) -> tuple[Rounds, int]:
        """Sort each time's levels, and hold back the last time's while it has fewer than there are."""
        rounds = Rounds.concat([self.held or self.nothing(), rounds])
        groups = np.cumsum(np.append(0, changes_time(rounds.head)))
        rounds = rounds.take(np.lexsort((rounds.head["tau"], groups)))
        head = rounds.head
        if (twice := head[1:][(np.diff(groups) == 0) & (np.diff(head["tau"]) == 0)]).size:
            raise InputError(
                f"{self.text(twice['time'][0])} has the level {twice['tau'][0]:g} twice: if the log holds several "
                "series or issue times, name their column with --series or --origin"
            )
        start = int(groups.searchsorted(groups[-1]))
        levels = {*self.mixer.taus, *np.unique(head["tau"]).tolist()}
        levels_are_known = start > 0 or bool(self.mixer.taus)
        if whole or now == LATEST or (levels_are_known and rounds.size - start >= len(levels)):
            self.held = None
            return rounds, now
        self.held = rounds.part(start).copy()
        return rounds.part(0, start), int(head["origin"][start])


def _count_limited(scored: Rounds) -> int:
    return int(((scored.head["suspect"] == 1) & (scored.head["present"] > 0)).sum())
