"""`forecast` and `replay`: a whole frame or file in, frames and a summary out."""

import os
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from aggregator.api.keywords import taking
from aggregator.core.regret import Regret
from aggregator.core.rounds import Rounds
from aggregator.core.summary import Summary
from aggregator.errors import InputError
from aggregator.output import columns
from aggregator.output.columns import LOG_TOTALS, Shape
from aggregator.output.scores import score_columns
from aggregator.output.sinks import Keep, Kept, in_input_order
from aggregator.runner.run import Runner
from aggregator.settings import FileSettings, ReplaySettings, RunSettings
from streams.writer import replacing


class Result:
    """What `forecast` and `replay` return. The frames have the columns of the command line's files.

    With many series they begin with a `series` column, and `result[name]` is the result of one.

    >>> log = pd.DataFrame({"y": [10, 11, 13], "gam": [10, 11, 13], "gbm": [14, 15, 17]})
    >>> result = replay(log, rule="mlpol")
    >>> result.weights, result.summary["rounds"]
    ({'gam': 1.0, 'gbm': 0.0}, 3)
    >>> list(result.ledger)
    ['origin', 'time', 'lead', 'y', 'forecast', 'gam', 'gbm']
    """

    def __init__(
        self, summary: Summary, notes: list[str], kept: Mapping[str, Kept], summaries: Mapping[str, Summary]
    ) -> None:
        self.summary, self._kept, self._summaries = summary, kept, summaries
        self.notes = notes
        """What was inferred about the input."""

    def __getitem__(self, name: str) -> "Result":
        if name in self.summary.get("failed", ()):
            raise KeyError(f"the series {name!r} failed: {self.summary['failed'][name]}")
        return Result(self._summaries[name], self.notes, {name: self._kept[name]}, {name: self._summaries[name]})

    @cached_property
    def forecasts(self) -> pd.DataFrame:
        """Every forecast as it was issued, like `--out`."""
        return self._frame(columns.out, _issued)

    @cached_property
    def ledger(self) -> pd.DataFrame:
        """Each scored forecast with its outcome and the experts' forecasts, like `--ledger`."""
        return self._frame(columns.ledger, _scored)

    @cached_property
    def weight_history(self) -> pd.DataFrame:
        """Each expert's weight in each forecast."""
        return self._frame(columns.weights, _issued)

    @cached_property
    def explanation(self) -> pd.DataFrame:
        """All that went into each forecast, like `--explain`."""
        return self._frame(columns.explanation, _issued)

    @cached_property
    def next(self) -> pd.DataFrame:
        """The last issue's forecasts, but for series that have ended."""
        frame = self._frame(columns.forecasts, lambda kept: kept.latest.upcoming(kept.series))
        ended = self.summary.get("ended")
        return frame[~frame["series"].isin(list(ended))].reset_index(drop=True) if ended else frame

    @cached_property
    def totals(self) -> pd.DataFrame:
        """Each issue's sum and peak, like `--totals`."""
        if any(kept.series.job.is_log for kept in self._kept.values()):
            raise InputError(LOG_TOTALS)
        return self._frame(columns.totals, _issued)

    @cached_property
    def scores(self) -> pd.DataFrame:
        """Each series' accuracy, like `--scores`."""
        return pd.DataFrame(score_columns(self.summary))

    @property
    def weights(self) -> dict[str, float]:
        """The weights that the latest round's forecasts would get now. With many series, their mean."""
        return dict(self.summary["weights"])

    def regret(self) -> Regret:
        """The regret so far, against each expert and against quantiles of them."""
        return Regret.from_json(self.summary["regret"])

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write the page of `--report`."""
        from aggregator.evaluate.comparison import compare

        summary = self.summary.copy()
        if "series" not in summary and "comparison" not in summary:
            (kept,) = self._kept.values()
            summary["comparison"], summary["oracles"] = compare(kept.series, _scored(kept))
        with replacing(path) as file:
            file.write(self._page(summary).encode())

    def _repr_html_(self) -> str:
        from aggregator.report import notebook_frame

        return notebook_frame(self._page(self.summary))

    def __repr__(self) -> str:
        return "<Result of {rule}: {rounds} rounds, mean {loss} loss {mean_loss}>".format_map(self.summary)

    def _page(self, summary: Summary) -> str:
        from aggregator.report.sink import Reporter

        reporter = Reporter()
        for kept in self._kept.values():
            reporter.take(kept.series, kept.series.book.update(scored=_scored(kept)))
            reporter.close(kept.series)
        return reporter.page(summary)

    def _frame(self, shape: Shape, part: Callable[[Kept], Rounds]) -> pd.DataFrame:
        tables = [(kept.series, part(kept)) for kept in self._kept.values()]
        frames = {one.name: pd.DataFrame(shape(one, rounds, one.job.clock.index)) for one, rounds in tables}
        if "series" not in self.summary:
            return frames.popitem()[1]
        frame = pd.concat(frames, names=["series"]).reset_index(0).reset_index(drop=True)
        if part is _issued and tables[0][0].job.is_log:
            rows = np.concatenate([rounds.head["row"] for _, rounds in tables])
            return frame.take(rows.argsort()).reset_index(drop=True)
        return frame


def _issued(kept: Kept) -> Rounds:
    rounds = kept.issued.rounds(kept.series)
    return in_input_order(rounds) if kept.series.job.is_log else rounds


def _scored(kept: Kept) -> Rounds:
    return kept.scored.rounds(kept.series)


@taking(RunSettings)
def forecast(data: Any, settings: RunSettings) -> Result:
    """Forecast a raw series, or many, given as a pandas or polars frame or a path.

    >>> sales = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=28), "y": [5, 5, 5, 5, 5, 9, 9] * 4})
    >>> forecast(sales, horizon=7).next["forecast"].round().tolist()
    [5.0, 5.0, 5.0, 5.0, 5.0, 9.0, 9.0]
    """
    return _result(data, settings)


@taking(ReplaySettings)
def replay(data: Any, settings: ReplaySettings) -> Result:
    """Combine a log of forecasts, given as a pandas or polars frame or a path.

    >>> log = pd.DataFrame({"y": [10, 11, 13], "gam": [10, 11, 13], "gbm": [14, 15, 17]})
    >>> replay(log, rule="mlpol").forecasts["forecast"].tolist()
    [12.0, 11.0, 13.0]
    """
    return _result(data, settings)


def _result(data: Any, settings: FileSettings) -> Result:
    with Runner(data, settings) as runner:
        runner.sinks.append(keep := Keep())
        runner.summaries.keeps_each = True
        summary = runner.run()
    return Result(summary, runner.table.notes, keep.kept, runner.summaries.each)
