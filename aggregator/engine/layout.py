"""A job's clock and columns: what its first input showed, and later ones must agree with."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from aggregator.errors import InputError, choices
from aggregator.kinds import Length, Names, length, split_names
from aggregator.numerics import HUGE, Floats
from aggregator.settings import JobSettings
from streams.reshape.joins import Join
from streams.sources.base import folded
from streams.table import Batch, Table
from streams.time.clock import DAY, Clock, Span
from streams.time.fitting import refined


@dataclass(frozen=True)
class Layout:
    target: str
    clock: Clock
    stamps: str
    known: Sequence[str] = ()
    forecasts: Sequence[str] = ()
    baselines: Sequence[str] = ()
    origin: str | None = None
    quantile: str | None = None
    static: Sequence[str] = ()

    @staticmethod
    def of(target: str, clock: Clock, stamps: str | None, settings: JobSettings, **columns: Any) -> "Layout":
        if columns.get("static") and not settings.series:
            raise InputError("--static tells series apart, and this input has one: name their column with --series")
        if settings.step is not None:
            step = length(settings.step, "--step")
            if isinstance(step, int) == clock.dated:
                raise InputError("--step takes a duration such as 15min or 1d, or a count where the times are numbers")
            # The times of events say nothing of where their periods start.
            seen = None if getattr(settings, "resample", None) else clock.step
            clock = dataclasses.replace(clock, step=Span(step) if isinstance(step, int) else refined(step, seen))
        return Layout(target, clock, settings.stamps or stamps or "start", **columns)

    @staticmethod
    def from_json(plain: dict[str, Any]) -> "Layout":
        return dataclasses.replace(Layout(**plain), clock=Clock(**plain["clock"]))

    def as_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def with_step(self, step: Span | None) -> "Layout":
        return dataclasses.replace(self, clock=dataclasses.replace(self.clock, step=step))

    @property
    def ahead(self) -> list[str]:
        """The columns that are known before the outcome of their row."""
        return list(dict.fromkeys([*self.known, *self.forecasts, *self.baselines, *self.static]))

    @functools.cached_property
    def step(self) -> int:
        """The step's usual length, in the unit of the times. Until it is known, a day or 1."""
        if step := self.clock.step:
            return step.micros or round(step.seconds * 1e6)
        return DAY if self.clock.dated else 1

    @functools.cached_property
    def patience(self) -> int:
        """How long closed rounds stay in memory: 90 days, but from 100 to 10,000 steps. Older ones are read back."""
        return min(max(90 * DAY, 100 * self.step), 10_000 * self.step)

    @functools.cached_property
    def silence(self) -> int:
        """A longer gap is an outage or a mistyped time: a week, but from 10 to 2,000 steps; without dates, 100.

        A calendar's weekend comes on top.
        """
        if not self.clock.dated:
            return 100 * self.step
        weekly = self.clock.step and self.clock.step.weekly
        return min(max(7 * DAY, 10 * self.step), 2000 * self.step) + (weekly.longest_closure if weekly else 0)

    def moment(self, value: Any, option: str) -> int:
        try:
            return self.clock.parse(value)
        except InputError as error:
            raise InputError(f"{option}: {error}") from None

    def in_steps(self, value: Length | Span, option: str) -> int:
        """A count or a duration as a count of steps, rounded up. Closed periods are not counted."""
        amount = length(value, option)
        if isinstance(amount, int):
            return amount
        if not self.clock.dated:
            raise InputError(f"{option} {value} needs a column of dates; without one, give a count of steps")
        if weekly := self.clock.step and self.clock.step.weekly:
            count = weekly.most_in(abs(amount.length))
            return -count if amount.length < 0 else count
        follows_months = self.step > 27 * DAY or (self.clock.step and self.clock.step.on)
        digits = 1 if follows_months else 6  # months differ in length, so their ratios are only roughly whole
        return math.ceil(round(amount.seconds * 1e6 / self.step, digits))


def outcomes_of(batch: Batch, target: str) -> Floats:
    """The target's values, with NaN for those that are infinite."""
    y = batch.columns[target]
    return np.where(np.abs(y) < HUGE, y, np.nan)


def find_columns(names: Names, option: str, table: Table, joins: Sequence[Join], *, text: bool = False) -> list[str]:
    """The columns that an option names, which must be in the input or in a joined file."""
    tables = table, *(join.table for join in joins)
    numeric = [name for one in tables for name in one.numeric]
    words = [name for one in tables for name in one.text]
    columns = numeric + words
    joined = [name for join in joins for name in join.columns]
    found = [column for name in split_names(names, columns) for column in _meant(name, columns, joined)]
    for name in found:
        if name == table.target:
            raise InputError(f"{option} names the target {name!r}, which would give away the outcome")
        if name in words and not text:
            raise InputError(f"{option} needs numbers, but the column {name!r} of {table.name} holds text")
        if name not in columns:
            raise InputError(f"{option}: {table.name} has no column {name!r}; {choices(name, columns)}")
    return found


def _meant(name: str, columns: list[str], joined: list[str]) -> list[str]:
    """The column of this name, exactly or as `folded`. Or else those that joined files have, each as FILE:NAME."""
    if name in columns:
        return [name]
    wanted = folded(name)
    alike = [column for column in columns if folded(column) == wanted]
    return alike[-1:] or [column for column in joined if folded(column).endswith(f":{wanted}")] or [name]
