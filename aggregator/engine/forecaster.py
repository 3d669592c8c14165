"""The job of `run`: a raw series feeds a pool of experts, whose forecasts are issued on a schedule and combined."""

import contextlib
import pickle
from collections.abc import Iterator, Sequence
from typing import Any

import cloudpickle
import numpy as np

from aggregator.core.book import Update
from aggregator.core.rounds import EARLIEST, LATEST, REPEATED
from aggregator.core.summary import Summary
from aggregator.engine import schedule as schedules
from aggregator.engine.events import PRESENT, Arrival, Event, Issue, Outcomes, Relearn, Resume, Snapshot
from aggregator.engine.history import NOWHERE, Extent
from aggregator.engine.intake import Intake
from aggregator.engine.issuer import Issuer, count_issues
from aggregator.engine.layout import Layout, find_columns
from aggregator.engine.news import News
from aggregator.errors import InputError
from aggregator.settings import PoolSettings, RunSettings
from streams.reshape.joins import Join
from streams.table import Table

SPACINGS = 256, 2048, 16_384, 131_072
"""Snapshots are kept at the last two multiples of each, in steps, so a change costs in proportion to its age."""
FIRST_SNAPSHOT = 1024
"""A shorter history is quick to learn from its start."""
LATE_STEPS = 3
"""One of many series has ended once it is behind the others by more than this, and by more than the horizon."""


class Forecaster(Intake):
    """What it has learned is always that of a fresh run on its history. The issues on record are never made twice."""

    def __init__(self, settings: PoolSettings, layout: Layout) -> None:
        super().__init__(settings, layout)
        self.issuer: Issuer | None = None
        self.snapshots: dict[int, tuple[Extent, bytes]] = {}
        self._costs: tuple[dict[str, float], dict[str, int]] = {}, {}

    @staticmethod
    def layout_of(settings: RunSettings, table: Table, joins: Sequence[Join]) -> Layout:
        return Layout.of(
            str(table.target),
            table.clock,
            table.stamps,
            settings,
            known=find_columns(settings.known, "--known", table, joins, text=True),
            forecasts=find_columns(settings.forecasts, "--forecasts", table, joins),
            baselines=find_columns(settings.baseline, "--baseline", table, joins),
            static=find_columns(settings.static, "--static", table, joins, text=True),
        )

    @staticmethod
    def resolve(plain: dict[str, Any], layout: Layout) -> dict[str, Any]:
        return schedules.resolve(plain, layout)

    def arrivals(self, table: Table, joins: Sequence[Join]) -> Iterator[Arrival]:
        return News(self).arrivals(table, joins)

    def recall(self, update: Update) -> None:
        issued, scored = update.issued.head, update.scored.head
        self.issued += issued["time"][issued["lead"] == 1].tolist()
        self.through = max([self.through, *self.issued[-1:]])
        self.settled = int(scored["time"].max(initial=self.settled))
        for time in scored["time"][scored["role"] == REPEATED].tolist():
            self.repeats.pop(time, None)

    @property
    def is_stale(self) -> bool:
        return self.schedule is not None and not self._can_wait() and self.issuer is not None and self._is_outdated()

    def stop_waiting(self) -> None:
        self.has_news |= self.history.changed != NOWHERE

    def unlearn(self) -> None:
        self.history.changed, self.has_news = Extent(EARLIEST, EARLIEST, EARLIEST), True

    def advance(self) -> Iterator[Event]:
        if self.schedule is None or self._can_wait():
            return
        is_outdated = self.issuer is None or self._is_outdated()
        had_begun, snapshot = self.issuer is not None, self._go_back() if is_outdated else PRESENT
        issuer, on_record = self._issuer(), self._issues_on_record()
        self.history.changed, self.has_news = NOWHERE, False
        repeats_issues = issuer.made < on_record and issuer.upcoming.origin[0] <= self.history.newest
        if repeats_issues or (is_outdated and (had_begun or self.issued)):
            yield Relearn(self.layout, snapshot)
            yield from self._catch_up(most=on_record, recording=False)
            steps, y = self.history.outcomes.between(-1, issuer.newest)
            yield Resume(Outcomes("time", self.schedule.axis.times(steps), y, overdue=False))
        yield from self._catch_up(reach=self.history.last_row if self.waits else LATEST)
        if self.as_of is not None:
            yield from self._issue_as_of(self.as_of)
            self.as_of = None
        if not self.keeps_history:
            self.history.forget(issuer.read, issuer.feeder.origin)

    def finish(self) -> Iterator[Event]:
        schedule, as_of = self._schedule(), self.stated_as_of()
        if self.history.newest < 0:
            raise InputError(f"the column {self.layout.target!r} has no value to forecast from")
        self.takes_snapshots, self.waits = False, False
        issuer = self._issuer()
        yield from self._catch_up()
        known = issuer.newest if as_of is None else schedule.known_by(as_of)
        made = max(issuer.made, self._issues_on_record())
        if known >= issuer.newest and (issues := schedule.extra(known, made)):
            yield self._recorded(issuer.issue_now(self.history, issues))
        # Many finished series may wait in memory, and the pool is most of each.
        self._costs, self.issuer, self.snapshots = self._pool_costs(), None, {}

    def latest_target(self) -> int | None:
        as_of, schedule = self.stated_as_of(), self.schedule
        if as_of is None or not schedule:
            return None
        made = schedule.issued_by(as_of)
        extra = schedule.extra(schedule.known_by(as_of), made)
        return int(schedule.axis.times((extra or schedule.issues(made - 1, made)).first)[0])

    def report(self, summary: Summary) -> None:
        super().report(summary)
        summary["timing"] = self.schedule.describe() if self.schedule else "no forecast has been issued yet"
        if self.schedule and self.history.newest >= 0:
            axis, as_of, steps = self.schedule.axis, self.stated_as_of(), self.history.outcomes.steps
            summary["slow_experts"], summary["missing_known"] = self._pool_costs() if self.issuer else self._costs
            newest = steps[-1] if as_of is None else steps[steps <= self.schedule.known_by(as_of)].max(initial=steps[0])
            summary["newest_outcome"] = self.clock.text(axis.times(np.array([newest]))[0])
            if self.settings.series and self.clock.dated:
                lag = max(self.schedule.horizon, LATE_STEPS)
                summary["current_until"] = self.clock.text(axis.times(np.array([newest + lag]))[0])
            if as_of is not None:
                summary["as_of"] = self.clock.text(as_of)
                summary["newest_outcome_age_seconds"] = (as_of - axis.end_of(newest)) / 1e6

    def _issuer(self) -> Issuer:
        assert self.issuer
        return self.issuer

    def _pool_costs(self) -> tuple[dict[str, float], dict[str, int]]:
        feeder = self._issuer().feeder
        return feeder.slow_experts(self.settings.models), feeder.pool.missing_known

    def _can_wait(self) -> bool:
        """Live corrections tend to come in a row, so they are learned together with the next new outcome."""
        return self.issuer is not None and not self.has_news

    def _is_outdated(self) -> bool:
        issuer = self._issuer()
        if issuer.schedule != self.schedule or issuer.has_run_ahead:
            return True
        return not issuer.read.precedes(self.history.changed)

    def _go_back(self) -> int | None:
        """To the latest snapshot that no change has touched, whose key is returned, or else to the start."""
        if self.issuer and self.issuer.schedule != self.schedule:
            self.snapshots = {}
        changed = self.history.changed
        self.snapshots = {key: one for key, one in self.snapshots.items() if one[0].precedes(changed)}
        key = max(self.snapshots, default=None)
        if key is None:
            self.issuer = Issuer(self.settings, self.layout, self._schedule())
            self._issues, self._origin = 0, EARLIEST
        else:
            self.issuer = pickle.loads(self.snapshots[key][1])
        return key

    def _issues_on_record(self) -> int:
        """How many of the schedule's issues lie before the end of the record."""
        schedule, issuer = self._schedule(), self._issuer()
        if self.through < schedule.axis.times(issuer.upcoming.first)[0]:
            return 0
        return count_issues(schedule, int(schedule.axis.nearest(np.array([self.through]))[0]), lambda one: one.first)

    def _catch_up(self, *, reach: int = LATEST, most: int = LATEST, recording: bool = True) -> Iterator[Event]:
        """Hand the issuer the outcomes that it has not had, and make the issues that they bring about."""
        history, issuer, schedule = self.history, self._issuer(), self._schedule()
        steps, y = history.outcomes.between(issuer.newest, history.newest)
        if most < LATEST:
            needed = steps.searchsorted(schedule.issues(most - 1, most).origin[0]) + 1 if most > issuer.made else 0
            steps, y = steps[:needed], y[:needed]
        marks = self._marks(steps)
        silences = self._silences(steps)
        start = 0
        for stop in sorted({*marks, *silences, steps.size}):
            if start in silences and stop > start:
                # Nothing is issued through a silence, but for the issues whose targets reach beyond it.
                issuer.skip_to(
                    min(count_issues(schedule, steps[start] - 1, lambda one: one.first + one.size - 1), most)
                )
            if stop > start:
                yield issuer.take(steps[start:stop], y[start:stop])
            for event in issuer.issue_due(history, reach=reach, most=most):
                yield self._recorded(event) if recording else self._aged(event)
            if stop in marks:
                yield from self._snapshot(marks[stop])
            start = stop
        if recording and self.repeats and min(self.repeats) <= issuer.now:
            yield self._recorded(issuer.settle())

    def _silences(self, steps: Any) -> set[int]:
        """The places of the outcomes that end one."""
        newest, longest = self._issuer().newest, self.layout.silence // self.layout.step
        if not steps.size or steps[-1] - newest <= longest:
            return set()
        return set(np.flatnonzero(np.diff(steps, prepend=newest if newest >= 0 else steps[0]) > longest).tolist())

    def _marks(self, steps: Any) -> dict[int, int]:
        """After how many of these outcomes a snapshot is due, with its key."""
        issuer, finest = self._issuer(), SPACINGS[0]
        if (
            not (self.keeps_history and self.takes_snapshots and steps.size)
            or steps[-1] // finest == issuer.newest // finest
        ):
            return {}
        due = sorted(key for key in self._wanted_keys() if issuer.newest < key <= steps[-1])
        return {int(steps.searchsorted(key, side="right")): key for key in due}

    def _wanted_keys(self) -> set[int]:
        keys = {(self.history.newest // spacing - back) * spacing for spacing in SPACINGS for back in (0, 1)}
        return {key for key in keys if key >= FIRST_SNAPSHOT}

    def _snapshot(self, key: int) -> Iterator[Snapshot]:
        with contextlib.suppress(Exception):  # a user's model that cannot be pickled is learned again from the start
            self.snapshots[key] = self._issuer().read, cloudpickle.dumps(self.issuer)
        wanted = self._wanted_keys()
        self.snapshots = {key: one for key, one in self.snapshots.items() if key in wanted}
        yield Snapshot(key, list(self.snapshots))

    def _issue_as_of(self, moment: int) -> Iterator[Event]:
        """Make the issue that is due at this moment, with what there is. Earlier ones without data are skipped."""
        schedule, issuer, history = self._schedule(), self._issuer(), self.history
        own = schedule.issued_by(moment)
        yield from self._catch_up(most=own)
        issues = schedule.issues(own - 1, own)
        if own <= max(issuer.made, self._issues_on_record()) or issuer.newest < 0:
            return
        if skipped := own - 1 - max(issuer.made, self._issues_on_record()):
            newest = self.clock.text(schedule.axis.times(np.array([issuer.newest]))[0])
            self.corrections.remarks.append(
                f"the data end at {newest}, so this issue is made from stale data, and the {skipped:,} before it are "
                "left out. If --as-of is mistyped, run again with the right one"
            )
        issuer.skip_to(own)
        yield self._recorded(issuer.issue_now(history, issues))

    def _aged(self, event: Issue) -> Issue:
        event.ages = self._ages(event.head["origin"])
        return event

    def _recorded(self, event: Issue) -> Issue:
        head = self._aged(event).head
        self.settled = max(self.settled, event.now)
        if len(head):
            firsts = head["time"][head["lead"] == 1].tolist()
            self.issued += firsts if self.keeps_history else ()
            self.through = firsts[-1]
        if self.repeats:
            times = np.array(sorted(time for time in self.repeats if time <= event.now), dtype=np.int64)
            y = np.array([self.repeats.pop(time) for time in times.tolist()])
            event.second_outcomes = times[np.isfinite(y)], y[np.isfinite(y)]
        return event
