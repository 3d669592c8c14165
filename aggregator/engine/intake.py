"""How a run's arrivals enter its history: what is a correction, and what is held or refused."""

import bisect
from collections.abc import Generator, Iterator
from typing import Any

import numpy as np

from aggregator.core.rounds import EARLIEST, Records
from aggregator.core.summary import Summary
from aggregator.engine.corrections import Corrections
from aggregator.engine.early import Early
from aggregator.engine.events import Arrival, Event, Outcomes, Recall, Supersede
from aggregator.engine.history import History
from aggregator.engine.issuer import count_issues
from aggregator.engine.job import Job
from aggregator.engine.layout import Layout
from aggregator.engine.schedule import Schedule, schedule_of
from aggregator.engine.strays import Strays
from aggregator.engine.typos import CONFIRMING_TIMES, Held
from aggregator.engine.values import differ, with_nan
from aggregator.errors import InputError
from aggregator.numerics import Floats, Ints
from aggregator.settings import PoolSettings, RunSettings
from streams.reshape.joins import ALWAYS, ISSUED
from streams.table import Batch
from streams.time.clock import DAY, MINUTE

MOST_JITTER = 5 * MINUTE
"""Two stamps in one step are one row's if they differ by less than this, and by less than a tenth of the step."""


class Intake(Job):
    """Arrivals are the `rows` of a complete input, `live` rows, `withdrawn` outcomes and a join's `versions`.

    Others carry one moment: `as_of`, `reissue` and `rewind`.
    """

    settings: PoolSettings
    is_log, absence = False, "warming up, diverged or not given"

    def __init__(self, settings: PoolSettings, layout: Layout) -> None:
        super().__init__(settings, layout)
        self.early: Early | None = Early()
        self.schedule: Schedule | None = None
        self.history, self.strays = History(), Strays()
        self.repeats: dict[int, float] = {}
        """Outcomes of the second pass through autumn's hour, by time, until the first has been scored."""
        self.last_repeat = EARLIEST
        self.issued: list[int] = []
        """The first target of each issue on record."""
        self.through = self.settled = EARLIEST
        """No issue whose first target is up to `through` is recorded any more; rounds up to `settled` have closed."""
        self.as_of: int | None = None
        self.waits = self.has_news = False
        """Whether issues wait for rows with their covariates; and whether there is more than live corrections."""

    def take(self, arrival: Arrival) -> Iterator[Event]:
        if self.schedule and self.early is None:
            yield from self._take(arrival)
            return
        # Arrivals wait until the step is known, and are all taken again if it proves to be another.
        early = (self.early or Early()).after(arrival)
        earlier, times = early.arrivals[:-1], early.times
        if step := early.new_step(self.clock, self.settings):
            self.layout = self.layout.with_step(step)
            yield from self._start_afresh()
        if not self.schedule and self.clock.step and times.size:
            self.schedule = schedule_of(self.settings, self.layout, int(times[0]))
            for waiting in earlier:
                for _ in self._take(waiting):
                    pass
        if self.schedule:
            yield from self._take(arrival)
        self.early = None if early.is_over(self.clock, self.settings) else early

    def resume(self) -> None:
        super().resume()
        self.as_of = None

    def report(self, summary: Summary) -> None:
        self.skipped["outside the calendar"] = self.strays.times.size
        super().report(summary)

    def notices(self) -> Iterator[str]:
        yield from super().notices()
        if self.strays.times.size:
            last = self.clock.text(self.strays.times[-1])
            yield (
                f"the last outcome outside the calendar '{self.clock.step}' is at {last}. "
                "A job that starts with a plain --step has them all"
            )
        if self.corrections.counts and self.issued and self.issued[-1] == self.corrections.last_issue:
            yield "the last issue was made before these changes, and stands: --reissue makes it again"

    @property
    def newest_outcome(self) -> int:
        newest = self.history.newest
        return int(self._schedule().axis.times(np.array([newest]))[0]) if newest >= 0 else EARLIEST

    def stated_as_of(self) -> int | None:
        as_of = self.settings.as_of if isinstance(self.settings, RunSettings) else None
        return None if as_of is None else self.layout.moment(as_of, "--as-of")

    def _schedule(self) -> Schedule:
        if self.schedule is None:
            raise InputError("one row does not show the step between times: give more rows, or --step")
        return self.schedule

    def _start_afresh(self) -> Iterator[Event]:
        yield from self._give_way()
        self.schedule, self.history, self.held, self.strays = None, History(), Held(), Strays()

    def _give_way(self) -> Iterator[Event]:
        """Open rounds of the old step give way to those of the new."""
        if self.schedule and self.through > EARLIEST:
            self.through = newest = self.newest_outcome
            self.issued = self.issued[: bisect.bisect_right(self.issued, newest)]
            yield Supersede(lambda head: head["time"] > newest)
        self.has_news = True

    def _open_rows(self, batch: Batch) -> Generator[Event, None, Batch]:
        """Those that the calendar has a period for. An inferred one grows where outcomes keep coming outside it."""
        old = self._schedule().axis
        if not ((old.clock.step and old.clock.step.on) or self.strays.times.size):
            return batch
        is_open = old.is_open(batch.times)
        self.strays.drop(batch.times[is_open])
        if is_open.all():
            return batch
        self.strays.add(batch[~is_open & np.isfinite(batch.columns[self.layout.target])], int(batch.times.max()))
        may_grow = self.keeps_history and self.history.newest >= 0 and not self.settings.step
        if not (may_grow and (step := self.strays.wider_step(old.clock, old.start))):
            return batch[is_open]
        yield from self._give_way()
        self.layout = self.layout.with_step(step)
        self.schedule = schedule_of(self.settings, self.layout, int(old.times(np.zeros(1, np.int64))[0]))
        new, waiting = self.schedule.axis, self.strays.recent
        self.history.renumber(lambda steps: new.nearest(old.times(steps)))
        waiting = waiting[new.is_open(waiting.times)]
        self.strays.drop(waiting.times)
        if len(earlier := waiting[~np.isin(waiting.times, batch.times)]):
            yield from self._take_rows(earlier[earlier.times.argsort()], live=False)
        return batch[new.is_open(batch.times)]

    def _take(self, arrival: Arrival) -> Iterator[Event]:
        kind, batch = arrival
        if kind in ("rows", "live"):
            batch = yield from self._open_rows(batch)
            moves = np.isfinite(batch.columns[self.layout.target]) & ~batch.repeated
            if kind == "live":
                self._check_step(batch if np.count_nonzero(moves) == moves.size else batch[moves])
            for rows in self.held.admit(batch, moves, self.layout.silence):
                yield from self._take_rows(rows, live=kind == "live")
            return
        self.has_news |= kind != "withdrawn" or len(batch) > 1
        if kind == "versions":
            self._take_versions(batch)
        elif kind == "withdrawn":
            yield from self._take_outcomes(self._schedule().axis.nearest(batch.times), np.full(len(batch), np.nan))
        elif kind == "as_of":
            yield from self._take_as_of(int(batch.times[0]))
        elif kind == "reissue":
            yield from self._reissue()
        elif kind == "rewind":
            yield from self._rewind(int(batch.times[0]))

    def _check_step(self, rows: Batch) -> None:
        """Live rows of a finer step would overwrite each other's outcomes."""
        axis, step, history = self._schedule().axis, self.layout.step, self.history
        steps = axis.nearest(rows.times)
        offsets = rows.times - axis.times(steps)
        if not (np.count_nonzero(offsets) or history.jitter.steps.size):
            return
        is_taken = np.isfinite(history.outcomes.at(steps)) | np.append(False, steps[1:] == steps[:-1])
        apart = np.abs(offsets - np.nan_to_num(history.jitter.at(steps))) > min(step // 10, MOST_JITTER)
        is_off = (is_taken & apart) | ((np.abs(offsets) >= step / 4) & (step < DAY))
        if is_off.any():
            raise self._finer(self.clock.text(rows.times[is_off.argmax()]) + " lies between two steps")

    def _finer(self, fault: str) -> InputError:
        step = self.clock.step if self.clock.dated else self.layout.step
        return InputError(f"{fault} of {step}: gather the rows to one step with --resample, or give the finer --step")

    def _take_rows(self, batch: Batch, *, live: bool) -> Iterator[Event]:
        target = self.layout.target
        if np.count_nonzero(batch.repeated):
            second, batch = batch[batch.repeated], batch[~batch.repeated]
            self.repeats.update(zip(second.times.tolist(), second.columns[target].tolist(), strict=True))
            self.last_repeat, self.has_news = int(second.times.max()), True
        if len(batch) and batch.times.min() < self._schedule().axis.start:
            batch = self._begin_earlier(batch, live=live)
        axis, history = self._schedule().axis, self.history
        steps, y = axis.nearest(batch.times), batch.columns[target]
        rows = np.isfinite(y).nonzero()[0]
        if not live and (twice := (np.diff(steps[rows]) == 0).nonzero()[0]).size:
            one, other = map(self.clock.text, batch.times[rows[twice[0] : twice[0] + 2]])
            raise self._finer(f"{one} and {other} fall in one step")
        self._take_ahead(batch, steps, live=live)
        history.last_row = int(steps.max(initial=history.last_row))
        self.waits = not live and len(batch.columns) > 1
        self.has_news |= not live
        if rows.size:
            steps = steps[rows]
            self.has_news |= steps.max() > history.newest
            offsets = batch.times[rows] - axis.times(steps)
            if np.count_nonzero(offsets):
                history.jitter.put(steps, offsets.astype(float))
            yield from self._take_outcomes(steps, y[rows])

    def _begin_earlier(self, batch: Batch, *, live: bool) -> Batch:
        """Move the first step back to these rows' first, unless only a row or two lie far before it."""
        axis = self._schedule().axis
        steps = axis.nearest(batch.times)
        is_stray = batch.times < axis.start - self.layout.silence
        if 0 < is_stray.sum() < CONFIRMING_TIMES:
            self.skipped["far before the first row"] += int(is_stray.sum())
            batch, steps = batch[~is_stray], steps[~is_stray]
        if live:
            is_kept = (steps >= 0) | np.isfinite(batch.columns[self.layout.target])
            batch, steps = batch[is_kept], steps[is_kept]
        if (first := int(steps.min(initial=0))) < 0:
            self.schedule = schedule_of(self.settings, self.layout, int(axis.times(np.array([first]))[0]))
            self.history.renumber(lambda steps: steps - first)
        return batch

    def _take_ahead(self, batch: Batch, steps: Ints, *, live: bool) -> None:
        history, target = self.history, self.layout.target
        columns = {name: with_nan(cells) for name, cells in batch.columns.items() if name != target}
        if not (live and columns):
            for name, cells in columns.items():
                self._put_column(name, steps, cells)
            return
        # A row with a new outcome announces its cells as if it had come in its turn.
        is_new = np.isfinite(batch.columns[target]) & np.isnan(history.outcomes.at(steps))
        newest = np.maximum.accumulate(np.concatenate([[history.newest], np.where(is_new, steps, -1)]))[:-1]
        moments = np.where(is_new, np.minimum(newest, steps - 1), newest)
        for name, cells in columns.items():
            given = cells == cells
            history.announced[name].put(moments[given], steps[given], cells[given])

    def _put_column(self, name: str, steps: Ints, cells: Floats) -> None:
        changed = differ(cells, self.history.columns[name].at(steps))
        if self.issued:
            last_target = self._schedule().axis.nearest(np.array(self.issued[-1:]))[0] + self._schedule().horizon - 1
            self._correcting().add("known ahead", int((changed & (steps <= last_target)).sum()))
        self.history.put_column(name, steps[changed], cells[changed])

    def _take_versions(self, rows: Batch) -> None:
        axis = self._schedule().axis
        steps, moments = axis.nearest(rows.times), rows.columns[ISSUED]
        is_on_step = (steps >= 0) & (axis.times(steps) == rows.times)
        for name in [name for name in rows.columns if name != ISSUED]:
            cells = with_nan(rows.columns[name])
            given = is_on_step & (cells == cells)
            if (moments == ALWAYS).all():
                self._put_column(name, steps[given], cells[given])
            else:
                self.history.put_versions(name, moments[given], steps[given], cells[given])

    def _take_outcomes(self, steps: Ints, y: Floats) -> Iterator[Event]:
        history, axis = self.history, self._schedule().axis
        is_in_order = steps[0] > history.newest and (steps.size == 1 or (steps[1:] > steps[:-1]).all())
        if is_in_order and axis.times(steps[:1])[0] > self.settled:
            history.put_outcomes(steps, y)
            return
        steps, last = np.unique(steps[::-1], return_index=True)
        y, before = y[::-1][last], history.outcomes.at(steps)
        if not (changed := differ(y, before)).any():
            return
        steps, y, before, times = steps[changed], y[changed], before[changed], axis.times(steps[changed])
        is_past = steps <= history.newest
        if self.issued:
            self._correcting().add_outcomes(before[is_past], y[is_past])
        history.put_outcomes(steps, y)
        is_past |= times <= self.settled
        yield from self._amend(times[is_past], y[is_past])

    def _amend(self, times: Ints, y: Floats) -> Iterator[Event]:
        if times.size:
            yield Recall(lambda head: np.isin(head["time"], times), int(times[0]))
            yield Outcomes("time", times, y, overdue=True)

    def _correcting(self) -> Corrections:
        self.corrections.last_issue = self.corrections.last_issue or self.issued[-1]
        return self.corrections

    def _take_as_of(self, moment: int) -> Iterator[Event]:
        """An issue that was made far ahead of the data, under a mistyped moment, gives way to an earlier one."""
        schedule, self.as_of = self._schedule(), moment
        own = schedule.issued_by(moment)
        first = int(schedule.axis.times(schedule.issues(own - 1, own).first)[0])
        later = self.issued[bisect.bisect_left(self.issued, first) :]
        if later and later[0] > max(first, self.newest_outcome):
            self.corrections.remarks.append(
                f"the issue for {self.clock.text(later[0])} came too early, and is superseded"
            )
            yield from self._supersede_from(later[0])
        elif later and later[0] > first:
            raise InputError(
                f"no issue was made at {self.clock.text(moment)}, and later ones have been. To make it now, first run "
                f"`aggregator state rewind FILE --to {self.clock.text(moment)}`"
            )

    def _reissue(self) -> Iterator[Event]:
        """Only an issue that none of its outcomes has followed yet."""
        if self.issued and self.issued[-1] > self.newest_outcome:
            yield from self._supersede_from(self.issued[-1])

    def _rewind(self, moment: int) -> Iterator[Event]:
        schedule, history = self._schedule(), self.history
        axis = schedule.axis
        step = int(axis.clock.steps(np.array([moment]), axis.start)[0])
        made = count_issues(schedule, step + 1, lambda one: np.where(one.moment <= moment, step, step + 2))
        yield from self._supersede_from(int(axis.times(schedule.issues(made, made + 1).first)[0]))
        steps, _ = history.outcomes.between(step, history.newest)
        yield from self._amend(axis.times(steps), np.full(steps.size, np.nan))
        history.rewind(step, moment)
        self.strays.drop(self.strays.times[self.strays.times > moment])
        self.held = Held()
        self.held.newest = self.newest_outcome
        self.repeats = {time: y for time, y in self.repeats.items() if time <= moment}
        self.last_repeat, self.settled, self.as_of = min(self.last_repeat, moment), min(self.settled, moment), None

    def _supersede_from(self, first: int) -> Iterator[Event]:
        """The issues whose first target is this time or later."""
        axis = self._schedule().axis
        step = axis.nearest(np.array([first]))[0]

        def chooses(head: Records) -> Any:
            return axis.nearest(head["time"]) - head["lead"] + 1 >= step

        self.issued = self.issued[: bisect.bisect_left(self.issued, first)]
        self.through = min(self.through, self.issued[-1] if self.issued else EARLIEST)
        self.history.touch(int(step))
        self.corrections.last_issue = EARLIEST
        yield Recall(chooses, first)
        yield Supersede(chooses)
