"""The features of an issue: computed once, on first use, and shared by every expert."""

import functools
from typing import Any

import numpy as np

from experts.features import covariates, cycles, days, lags
from experts.features.calendars import Targets
from experts.features.columns import Columns
from experts.features.decomposition import WINDOW, Adjusted, Decomposition
from experts.features.track import Track
from experts.features.views import FADING, GUIDES, RECIPES, View, add_prior, project
from experts.jit import Floats, Ints, compiled
from experts.models import pfn
from experts.models.sparse import is_sparse
from experts.setup import Setup

MAX_GUIDES = 4
LONGEST_SILENCE = 256
ROW_LEVELS = {
    "last": "last",
    "season_1": "day1",
    "season_2": "day2",
    "long_season_1": "week1",
    "usual": "usual",
    "season_mean": "day",
}
"""Users' names for the levels that their experts get."""
_ROW_COLUMNS = np.array([lags.LEVELS.index(level) for level in ROW_LEVELS.values()])
ANNUAL, WEEKLY, CLOCK = 8, 8, 8
"""The numbers of columns for the time of year, for the day of the week, and for the time of day and the lead."""


class Issue:
    """One set of targets, and all that was known when they were forecast."""

    def __init__(
        self, span: Targets, history: Track, columns: Columns, decomposition: Decomposition, gauges: dict[str, Floats],
        setup: Setup,
    ) -> None:  # fmt: skip
        self.mean, gap = setup.mean, max(setup.gap, 0)
        self.setup, self.decomposition = setup, decomposition
        self.span = span
        self.history = history
        self.columns = columns
        self.gauges = gauges
        self.seasons = seasons = history.seasons
        self.places: list[int] = span.places.tolist()
        self.steps = range(span.first, span.first + len(self.places))
        # After a long silence the targets are drawn nearer by whole seasons, which bounds the work.
        skipped = max(self.places[0] - history.newest - gap - LONGEST_SILENCE, 0) // seasons.long * seasons.long
        self.anchor = history.newest + skipped
        """The place that the newest outcome stands for."""
        self.lead_list = [place - self.anchor if place > self.anchor else 1 for place in self.places]
        self.leads = np.array(self.lead_list)
        self.reach = max(self.lead_list)
        self.views: dict[str, View] = {}

    def view(self, name: str) -> View:
        if name not in self.views:
            self.views[name] = self._project(name)
        return self.views[name]

    def level(self, name: str) -> Floats:
        return self.levels[:, lags.LEVELS.index(name)]

    @property
    def levels(self) -> Floats:
        return self._levels[0]

    @functools.cached_property
    def adjusted(self) -> Adjusted:
        values = self.history.values[-self.decomposition.span :]
        return self.decomposition.adjust(values, self.history.newest, self.reach, self.covariate_table(len(values)))

    def covariate_table(self, past: int) -> Floats:
        """A row for each covariate that has had a value: `past` places up to the origin, and on to the last target."""
        known = [column for column in self.columns.covariates if column.track]
        rows = [column.window(self.anchor + self.reach, past + self.reach) for column in known]
        return np.array(rows).reshape(len(known), past + self.reach)

    @functools.cached_property
    def prior(self) -> Floats | None:
        """The forecast of the prior-fitted network, where the series has a week, and two weeks of history."""
        return self.prior_for(self.seasons.short) if self.seasons.has_week else None

    def prior_for(self, day: int) -> Floats | None:
        """The same with any period taken for the day."""
        values = self.history.values
        return pfn.predict(values, self.leads, day, mean=self.mean) if len(values) >= days.FEWEST_DAYS * day else None

    @functools.cached_property
    def is_sparse(self) -> bool:
        history, (short, long, _) = self.history, self.seasons
        return history.low == 0 < history.high and is_sparse(history.values[-max(WINDOW, 3 * long) :], short, long)

    @functools.cached_property
    def demands(self) -> float:
        """The share of recent steps that had any demand, where that is sparse, and else 1."""
        recent = self.history.values[-max(WINDOW, self.seasons.long) :]
        return int(np.count_nonzero(recent)) / len(recent) if self.is_sparse else 1.0

    @functools.cached_property
    def rows(self) -> list[dict[str, Any]]:
        """For each target, the features that users' regressors and functions get, in the units of the series."""
        names = (*ROW_LEVELS, "lead", *self.columns.calendar.names)
        table = zip(self._levels[0].take(_ROW_COLUMNS, axis=1).tolist(), self.span.dates.tolist(), strict=True)
        rows = [dict(zip(names, (*past, k, *dates), strict=False)) for k, (past, dates) in enumerate(table, 1)]
        for name, column in self.columns.known.items():
            if column.track:
                filled = column.window(self.anchor + self.reach, self.reach).tolist()
                for row, step, lead in zip(rows, self.steps, self.lead_list, strict=True):
                    row[name] = (column.at(step) or "") if column.is_text else filled[lead - 1]
        return rows

    @functools.cached_property
    def covariates(self) -> tuple[Floats, int]:
        """The standardised covariates up to the last target, and the origin's index in them."""
        past = max(covariates.SURVEYED_WEEKS * self.seasons.long, lags.ANALOGUE_DAYS * self.seasons.short)
        table = np.zeros((len(self.columns.covariates), past + self.reach))
        for k, column in enumerate(self.columns.covariates):
            if column.track:
                column.standardise(self.anchor + self.reach, table[k])
        return table, past - 1

    @functools.cached_property
    def _levels(self) -> tuple[Floats, float, float]:
        guides = min(len(self.columns.forecasts), MAX_GUIDES)
        levels = np.empty((len(self.leads), len(lags.LEVELS) + len(GUIDES) * guides))
        return levels, *lags.levels(self.history.values, self.leads, self.seasons.short, self.seasons.long, levels)

    @functools.cached_property
    def _all_levels(self) -> Floats:
        """With those that only the views need: the analogues, and what the forecast columns say."""
        levels, short, main = self._levels[0], self.seasons.short, self.seasons.main
        lags.analogues(self.history.values, *self.covariates, self.leads, short, self.seasons.long, levels)
        starts = range(len(lags.LEVELS), levels.shape[1], len(GUIDES))
        for start, guide in zip(starts, self.columns.forecasts.values(), strict=False):
            cells = levels[:, start : start + len(GUIDES)]
            if guide.track:
                values = guide.window(self.anchor + self.reach, main + self.reach)
                cells[:, 0], cells[:, 1] = values[main - 1 + self.leads], values[main - 1]
                cells[:, 2], cells[:, 3] = values[main - short + (self.leads - 1) % short], values[:main].mean()
            else:
                cells[:] = np.column_stack([self.level(name) for name in ("usual", "last", "day1", "day")])
        return levels

    @functools.cached_property
    def _context(self) -> Floats:
        """The features that have no unit: covariates, a found cycle, the year, the week, and last the clock."""
        short, long, year = self.seasons
        columns, origin = self.covariates
        each = covariates.features_each(len(columns))
        described = np.zeros((len(self.leads), each * len(columns)))
        if len(columns):
            covariates.describe(columns, origin, self.leads, short, long, each, described)
        dated = np.zeros((len(self.leads), ANNUAL + WEEKLY + CLOCK))
        if year and len(self.history.values) > year:
            lags.anniversaries(self.history.values, self.leads, short, long, year, self._levels[2], dated)
        _describe_dates(self.span.places, self.span.dates, self.leads, short, long, year > 0, dated)
        cyclic = np.zeros((len(self.leads), 2))
        if self.decomposition.cycle > 1:
            cycles.describe(self.history.values, self.leads, self.decomposition.cycle, self._levels[2], cyclic)
        return np.concatenate([described, cyclic, dated], axis=1)

    def _project(self, name: str) -> View:
        levels, (_, size, deviation) = self._all_levels, self._levels
        sums = _sums(name, (levels.shape[1] - len(lags.LEVELS)) // len(GUIDES))
        width = FADING + len(sums) - 1 + self._context.shape[1] + 1
        view = View(np.zeros((len(levels), width), np.float32), np.empty((len(levels), 4)))
        is_compressed = RECIPES[name].compressed and not (self.mean and self.is_sparse)  # roots would lower the mean
        bend = 0.02 + 4 * max(-self.history.low, 0) / (size or 1) if is_compressed else 0.0
        if name not in self.gauges:
            self.gauges[name] = np.append(np.full(FADING + len(sums) - 1, 0.5), 10.0)
        project(levels, self._context, sums, size, deviation, bend, self.gauges[name], *view)
        if self.setup.affords_prior and self.prior is not None:
            add_prior(self.prior, RECIPES[name].takes_prior, *view)
        return view


@functools.cache
def _sums(name: str, guides: int) -> Floats:
    return RECIPES[name].matrix(guides)


@compiled
def _describe_dates(places: Ints, dates: Floats, leads: Ints, short: int, long: int, annual: bool, out: Floats) -> None:
    main = short if short > 1 else long
    for row in range(len(places)):
        for k in range(2 if annual else 0):
            angle = 2 * np.pi * (k + 1) * dates[row, 2]
            out[row, 4 + 2 * k], out[row, 5 + 2 * k] = np.sin(angle) / 2, np.cos(angle) / 2
        part = int(dates[row, 1]) if annual else places[row] % long * 7 // long
        out[row, ANNUAL + part] = out[row, ANNUAL + 7] = 1.0
        for k in range(3):
            angle = 2 * np.pi * (k + 1) * (places[row] % main) / main
            out[row, ANNUAL + WEEKLY + 2 * k], out[row, ANNUAL + WEEKLY + 2 * k + 1] = np.sin(angle), np.cos(angle)
        out[row, -2] = np.log(leads[row]) / 2
        out[row, -1] = np.exp(-leads[row] / max(main / 6, 3.0))
