"""Which of a log's columns are experts."""

from collections.abc import Sequence

from aggregator.engine.layout import Layout, find_columns
from aggregator.errors import InputError
from aggregator.kinds import split_names
from aggregator.settings import ReplaySettings
from streams.infer.experts import is_no_expert
from streams.reshape.joins import Join
from streams.table import Batch, Table


def find_experts(settings: ReplaySettings, layout: Layout, table: Table, joins: Sequence[Join]) -> list[str]:
    """Those that the settings name, or else all columns of numbers that have no other role."""
    named = split_names(settings.ignore, [*table.numeric, *table.text])
    named = [name for name in named if name not in (*table.time, table.origin)]
    ignored = find_columns(named, "--ignore", table, joins, text=True)
    tables = table, *(join.table for join in joins)
    numeric = dict.fromkeys(name for one in tables for name in one.numeric)
    others = {*ignored, *layout.baselines, layout.quantile, layout.target, *table.counters}
    experts = list(layout.forecasts) or [
        name for name in numeric if name not in others and not is_no_expert(name, numeric)
    ]
    if not experts:
        raise InputError(
            f"{table.name} has no column of forecasts beside {layout.target!r}: name them with --forecasts, "
            "or forecast a raw series with `aggregator run`"
        )
    return experts


def experts_of(layout: Layout, batch: Batch) -> list[str]:
    """The experts among the columns of a batch that has been read."""
    roles = layout.target, layout.origin, layout.quantile, "lead", "late_by", *layout.baselines
    return [name for name in batch.columns if name not in roles or name in layout.forecasts]
