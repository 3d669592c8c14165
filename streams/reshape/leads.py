"""A log that says how far ahead each row was forecast, given the origins that follow from that."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from aggregator_errors import InputError
from streams.arrow import Ints
from streams.excerpt import View
from streams.infer.issues import ISSUE_NAME, LEAD_NAME, find_lead
from streams.sources.base import folded, quoted
from streams.table import ROWS_AT_ONCE, Batch, Reading, Table, rows_by_value
from streams.time.clock import Clock, Span
from streams.time.fitting import own_step

_UNITS = {"hr": "h", "wk": "w", "step": None, "period": None}


def with_origins(table: Table, reading: Reading) -> Table:
    """The table itself, unless it has leads and no issue times."""
    ignored = {*map(folded, reading.ignored)}
    lead = find_lead(name for name in (*table.numeric, *table.text) if folded(name) not in ignored)
    return _WithOrigins(table, lead, reading.step or reading.earlier.step) if lead and not table.origin else table


class _WithOrigins(View):
    """A complete input is held in memory, to be sorted by origin."""

    def __init__(self, table: Table, lead: str, step: str | None) -> None:
        """A few new rows may not show their `step`, so it is kept from the first input."""
        super().__init__(table)
        self._keep_step(Span.parse(step) if step else table.clock.step)
        self._lead = lead
        self.origin, self.in_order = f"time less {lead}", table.live
        self.numeric, self.text = ([name for name in names if name != lead] for names in (table.numeric, table.text))
        match = LEAD_NAME.fullmatch(folded(lead))
        assert match
        unit = match["unit"] or match["counted"]
        self._unit = _UNITS.get(unit, unit) if table.clock.dated else None
        self._starts_at_zero = False
        counts = f", in {self._unit or 'steps'}" if lead in table.numeric else ""
        table.notes.append(f"{lead!r} says how far ahead each row was forecast{counts}")

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[Batch]:
        parts = self.table.batches(None if columns is None else [*columns, self._lead])
        if self.live:
            yield from self._arriving(parts)
            return
        whole = self._with_origins(Batch.concat(parts))
        order = np.lexsort((whole.times, whole.repeated, whole.columns[str(self.origin)]))
        for start in range(0, len(order), ROWS_AT_ONCE):
            yield whole[order[start : start + ROWS_AT_ONCE]]

    def _keep_step(self, step: Span | None) -> None:
        self.clock = replace(self.clock, step=step)
        self.spelling = replace(self.spelling, step=str(step) if step else None)

    def _are_issue_times(self, batch: Batch) -> bool:
        """`forecast_date` may be either. It is the time of issue if rows that share it have other outcomes."""
        name = folded(self.time[0]) if len(self.time) == 1 else ""
        if not re.search("forecast|fcs?t|prediction", name):
            return bool(ISSUE_NAME.search(name))
        if not self.target:
            return False
        known = batch[np.isfinite(batch.columns[self.target])]
        keys = list(zip(known.times, known.columns[self.series] if self.series else known.times, strict=True))
        return len(set(zip(keys, known.columns[self.target].tolist(), strict=True))) > len(set(keys))

    def _arriving(self, parts: Iterator[Batch]) -> Iterator[Batch]:
        waiting, latest = [], dict[Any, int]()
        for part in parts:
            waiting.append(part)
            self._keep_step(self.clock.step or self.table.clock.step)
            if self.clock.step is None:
                continue
            batch, waiting = self._with_origins(Batch.concat(waiting)), []
            names = batch.columns[self.series] if self.series else [None] * len(batch)
            for row, (name, origin) in enumerate(zip(names, batch.columns[str(self.origin)].tolist(), strict=True)):
                if origin < latest.get(name, origin):
                    raise self._refusal(batch, row, "was issued before the row above it: give the log as a file")
                latest[name] = origin
            yield batch
        if waiting:
            yield self._with_origins(Batch.concat(waiting))

    def _with_origins(self, batch: Batch) -> Batch:
        cells, origins = batch.columns[self._lead], np.empty(len(batch), np.int64)
        self._starts_at_zero |= cells.dtype != object and bool((cells == 0).any())
        looks_ahead = self._are_issue_times(batch)
        if self.clock.step is None and cells.dtype != object and not self._unit:
            raise InputError(
                f"{self.name} has one time, which does not show the step that its leads count: give --step"
            )
        for clock, own in self._clocks(batch):
            for lead, among_own in rows_by_value(cells[own]):
                rows = own[among_own]
                try:
                    span = self._span(lead)
                    if looks_ahead:
                        batch.times[rows] = _moved(batch.times[rows], span, 1, clock)
                    # Where leads count from 0, that is the first time whose outcome was not known.
                    is_short = not span or (isinstance(span, int) and self._starts_at_zero)
                    known = _moved(batch.times[rows], span, -1, clock)
                    origins[rows] = _moved(known, 1, -1, clock) if is_short else known
                except InputError:
                    advice = "is no lead: write a count of steps from 0, or a duration such as 36h, or give --ignore"
                    raise self._refusal(batch, rows[0], advice) from None
        del batch.columns[self._lead]
        batch.columns[str(self.origin)] = origins
        return batch

    def _clocks(self, batch: Batch) -> Iterator[tuple[Clock, Ints]]:
        """Each series' rows, with its step."""
        step, everything = self.clock.step or Span(1), np.arange(len(batch))
        if not self.series or self.live:
            yield replace(self.clock, step=step), everything
            return
        for _, rows in rows_by_value(batch.columns[self.series]):
            own = own_step(np.unique(batch.times[rows]), self.clock) or step
            yield replace(self.clock, step=own), rows

    def _span(self, lead: float | str) -> Span | int:
        if isinstance(lead, str):
            span = Span.parse(re.sub(r"(\d+):(\d\d):(\d\d)$", r"\1h\2min\3s", lead))
            return span if span.seconds > 0 else 0
        if not 0 <= lead < 1e6:
            raise InputError(str(lead))
        return Span.parse(f"{lead:f}{self._unit}") if self._unit and lead else int(np.ceil(lead))

    def _refusal(self, batch: Batch, row: Any, reason: str) -> InputError:
        cell = batch.columns[self._lead][row]
        place = f"{self.name}, line {self.line(batch.rows[row])}, column {self._lead!r}"
        return InputError(f"{place}: {quoted(cell if cell == cell else '')} {reason}")


def _moved(times: Ints, lead: Span | int, sign: int, clock: Clock) -> Ints:
    """The times that lie a duration, or so many steps, after these, or before them."""
    start = int(times.min())
    if isinstance(lead, Span):
        clock = replace(clock, step=Span(months=1) if lead.months else lead)
        lead = lead.months or 1
    steps = clock.steps(times, start)
    return clock.times(steps + sign * lead, start) + (times - clock.times(steps, start))
