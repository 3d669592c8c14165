"""How an input gets its sums. Imported only under `--hierarchy`, since scipy is slow to load."""

from aggregator import kinds
from aggregator.engine.schedule import counts
from aggregator.engine.series import Plan
from aggregator.errors import InputError
from aggregator.losses import Pinball, as_loss
from aggregator.settings import FileSettings, RunSettings
from aggregator.state import facts
from aggregator.state.job import StoredJob
from streams.reshape.groups import TOTAL, Groups
from streams.reshape.sums import Summed
from streams.table import Table


def summed(table: Table, settings: FileSettings) -> Summed:
    is_run = isinstance(settings, RunSettings)
    used = [name for option in ("known", "static") for name in kinds.split_names(getattr(settings, option, ()))]
    return Summed(table, kinds.chains(settings.hierarchy), used, is_log=not is_run)


def prepare(table: Table, plan: Plan, stored: StoredJob | None) -> None:
    """Tell the table what only the plan and the state know, before its rows are read."""
    assert isinstance(table, Summed)
    settings, layout = plan
    check(plan)
    table.amounts = [*layout.forecasts, *layout.baselines]
    table.earlier = dict(stored.steps) if stored else {}
    table.clock = layout.clock
    if isinstance(settings, RunSettings) and settings.issue_at is None:
        _horizon, every, *_ = counts(vars(settings), layout)
        table.every = max(every, 1)
    if stored and TOTAL in stored.steps:
        arrivals = map(facts.as_arrival, facts.InJournal(stored.journal, TOTAL).read(facts.OBSERVATIONS))
        table.start = next((int(batch.times[0]) for kind, batch in arrivals if kind == "rows"), None)


def check(plan: Plan) -> None:
    """Refuse the settings that a hierarchy cannot go with."""
    settings, layout = plan
    if layout.quantile or isinstance(as_loss(settings.loss or "square"), Pinball):
        raise InputError("--hierarchy reconciles point forecasts, as quantiles do not add up: use run --quantiles")
    if getattr(settings, "resample", None):
        raise InputError("--hierarchy takes one row for each series and step: resample the rows first")


def groups_of(table: Table) -> Groups:
    assert isinstance(table, Summed)
    return table.groups
