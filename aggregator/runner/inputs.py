"""An input as a job needs it: opened under the settings, with its joined files and the plan that it implies."""

import dataclasses
import datetime
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from aggregator.core.groups import POOL
from aggregator.engine.events import Arrival
from aggregator.engine.replayer import Replayer
from aggregator.engine.series import Plan, Series, job_type
from aggregator.kinds import codes, listed, split_names
from aggregator.settings import FileSettings, ReplaySettings, RunSettings
from streams.excerpt import Excerpt
from streams.infer.years import WEEKS
from streams.reader import read
from streams.reshape.joins import Join, open_joins
from streams.sources.dataset import DataSet
from streams.table import Batch, Long, Reading, Spelling, Table
from streams.time.fitting import own_step


def reading_of(settings: FileSettings) -> Reading:
    """What the reader needs of the settings."""
    alike = {name: getattr(settings, name) for name in ("series", "tz", "dayfirst", "weeks", "decimal", "sheet")}
    common = Reading(
        time=tuple(split_names(settings.time)), missing=codes(settings.missing), encoding=settings.encoding, **alike
    )
    if not isinstance(settings, ReplaySettings):
        targets = ",".join(map(str, listed(settings.target))) or None
        return dataclasses.replace(common, target=targets, events=bool(getattr(settings, "resample", None)))
    step = settings.plain()["step"]
    return dataclasses.replace(
        common,
        target=settings.target,
        ignored=tuple(split_names(settings.ignore)),
        step=f"{step}us" if isinstance(step, int) else step,
        long=Long(settings.model, settings.value, settings.quantile, settings.outcomes, settings.output_type),
        origin=settings.origin,
        find_origin=settings.block is None,
    )


def open_table(source: Any, settings: FileSettings, earlier: Spelling, *, follow: bool) -> Table:
    """`earlier` is how a state's earlier inputs were written, which settles what this one leaves open."""
    reading = dataclasses.replace(reading_of(settings), many=True, earlier=earlier, follow=follow)
    if settings.hierarchy:
        from aggregator.runner.hierarchy import summed

        return summed(read(source, reading), settings)
    is_folder = isinstance(source, str | os.PathLike) and Path(source).is_dir()
    return (is_folder and DataSet.open(Path(source), reading)) or read(source, reading)


@dataclass(frozen=True)
class Input:
    """All that a worker needs to draft any series of an input."""

    plan: Plan
    header: Excerpt
    joins: Sequence[Join]
    columns: Sequence[str] = ()
    """Those that the jobs of many series read, beside the target and the origin."""
    first_row: int = 0
    """How many rows earlier inputs have brought to the state."""

    @staticmethod
    def of(table: Table, settings: FileSettings) -> "Input":
        reading_of_joins = Reading(
            tz=table.clock.zone,
            dayfirst=settings.dayfirst,
            weeks=table.spelling.part if table.spelling.part in WEEKS else None,
            encoding=settings.encoding,
            missing=codes(settings.missing),
            needs_target=False,
        )
        joins = open_joins(listed(settings.join), reading_of_joins, table)
        settings, header = _completed(settings, table), Excerpt(table)
        plan = Plan(settings, job_type(settings).layout_of(settings, table, joins))
        if not table.series:
            return Input(plan, header, joins)
        # A log takes every column of numbers for an expert, unless they are named.
        uses_all = isinstance(settings, ReplaySettings) and not settings.forecasts
        joins = [join.loaded(join.table.numeric if uses_all else plan.layout.ahead) for join in joins]
        # Try a series without rows, so that a mistake in the settings is raised once, and not for each series.
        trial, series = header.holding(()), Series(plan)
        for _ in series.job.arrivals(trial, joins):
            pass
        series.summary()
        table.notes += trial.notes
        return Input(plan, header, joins, trial.asked)

    def arrivals(self, series: Series, rows: Table | Iterable[Batch]) -> Iterator[Arrival]:
        """From the whole table of a single series, or from some rows of one of many."""
        job = series.job
        if isinstance(rows, Iterable):
            # A log numbers its rows on from its own last, and here they count through all series.
            shift = self.first_row - (job.next_row if isinstance(job, Replayer) else 0)
            rows = self.header.holding(dataclasses.replace(batch, rows=batch.rows + shift) for batch in rows)
        yield from job.arrivals(rows, self.joins)

    def fitted(self, batches: Iterable[Batch]) -> tuple[Plan, Iterable[Batch]]:
        """The plan for a new series, and its batches again. It has the input's step unless it plainly keeps another."""
        rest, (settings, layout) = iter(batches), self.plan
        if (first := next(rest, None)) is None:
            return self.plan, ()
        if not settings.step and (own := own_step(first.times, layout.clock)) != layout.clock.step:
            layout = layout.with_step(own)
        return Plan(settings, layout), itertools.chain([first], rest)


def _completed(settings: FileSettings, table: Table) -> FileSettings:
    """The settings with what the input decides, and without frames that have been read, which workers do not need."""
    changes: dict[str, Any] = {"series": table.series, "join": ()}
    if isinstance(settings, ReplaySettings):
        changes["outcomes"] = None
        is_ledger = {"lead", "forecast"} <= {*table.numeric}
        if is_ledger and any(rule.takes_groups for rule in settings.rules):  # group its experts as its run did
            changes["groups"] = split_names([*settings.grouping, POOL])
    if isinstance(settings, RunSettings) and isinstance(settings.as_of, str) and settings.as_of == "now":
        changes["as_of"] = datetime.datetime.now(datetime.UTC if table.clock.zone else None).replace(microsecond=0)
    return dataclasses.replace(settings, **changes)
