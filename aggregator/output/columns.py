"""Rounds as the columns of `--out`, `--ledger`, `--explain` and `--totals`.

Each *shape* takes a series, some of its rounds and a way to write times. Columns are copies, so that they are
contiguous and keep no table of rounds alive.
"""

import json
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from aggregator import __version__
from aggregator.core.doubts import CAUSES
from aggregator.core.intervals import interval_names
from aggregator.core.rounds import EARLIEST, Rounds
from aggregator.engine.series import Series
from aggregator.kinds import listed
from aggregator.numerics import Ints
from streams.infer.experts import is_no_expert
from streams.time.clock import SECOND

Columns = dict[str, Any]
Times = Callable[[Ints], Any]
"""Turns times into a column: text for files, datetimes for frames."""
Shape = Callable[[Series, Rounds, Times], Columns]
LOG_TOTALS = "totals are made for the issues of `run`, and not for a log: give it the raw series"


def forecasts(series: Series, issued: Rounds, times: Times) -> Columns:
    return _keys(series, issued, times) | _numbers(series, issued)


def out(series: Series, issued: Rounds, times: Times) -> Columns:
    """The forecasts, and those of any further rules. A log's have the log's own columns of time, and the outcome."""
    others = {str(other.mixer.rule): issued.rivals[:, k].copy() for k, other in enumerate(series.book.others)}
    if not series.job.is_log:
        return forecasts(series, issued, times) | others
    layout, head = series.job.layout, issued.head
    columns = {"origin": times(head["origin"].copy())} if layout.origin else {}
    columns |= {"time": times(head["time"].copy())} | _levels(series, issued) | {"y": head["y"].copy()}
    return columns | _numbers(series, issued) | others


def ledger(series: Series, scored: Rounds, times: Times) -> Columns:
    """Scored forecasts with their outcomes and the experts' forecasts: a log that `replay` can read."""
    columns = _keys(series, scored, times) | {"y": scored.head["y"].copy()} | _numbers(series, scored)
    given = np.where(np.isinf(scored.given), np.nan, scored.given)
    for name, values in zip(series.book.mixer.names, given.T.copy(), strict=True):
        columns[expert_column(name, columns)] = values
    return columns


def weights(series: Series, issued: Rounds, times: Times) -> Columns:
    played = zip(series.book.mixer.names, issued.weights.T.copy(), strict=True)
    columns = _keys(series, issued, times) | {"offset": issued.head["offset"].copy()}
    return columns | {f"weight:{name}": values for name, values in played}


def explanation(series: Series, issued: Rounds, times: Times) -> Columns:
    """In each row, `forecast` is `offset` plus the sum of `weight:NAME` × `value:NAME` over the experts present."""
    head = issued.head

    def times_or_blanks(field: str) -> Any:
        blank = head[field] == EARLIEST
        texts = np.array(times(np.where(blank, head["time"], head[field])), dtype=object).astype(str)
        return np.where(blank, None, texts)  # type: ignore[call-overload]

    columns = forecasts(series, issued, times)
    moved_by_sorting = (head["forecast"] - head["mixed"]) * (head["tau"] > 0)  # quantiles that would have crossed
    columns |= {"offset": head["offset"].copy(), "clipped": head["clipped"] + moved_by_sorting}
    if series.job.settings.sums:
        columns["unreconciled"] = head["mixed"].copy()
    columns |= {"newest_outcome": times_or_blanks("newest"), "last_set_aside": times_or_blanks("aside")}
    causes = np.array(CAUSES, dtype=object)[head["cause"]]
    causes[head["aside"] == EARLIEST] = None
    columns["last_set_aside_cause"] = causes
    by_status = np.array([series.job.absence, "raised an error", series.job.absence], dtype=object)
    for k, name in enumerate(series.book.mixer.names):
        given, present = issued.given[:, k], issued.trust[:, k] > 0
        reasons = by_status.take(issued.status[:, k], mode="clip")
        reasons[np.isfinite(given)] = "wild"
        reasons[present] = None
        columns[f"value:{name}"] = np.where(present, given, np.nan)
        columns[f"weight:{name}"] = issued.weights[:, k].copy()
        columns[f"absent:{name}"] = reasons
    settings = {name: value for name, value in series.job.settings.plain().items() if value or value is False}
    settings["rule"] = listed(settings["rule"])
    constants = {"settings": json.dumps(settings, ensure_ascii=False), "version": __version__}
    return columns | {name: np.full(issued.size, text, dtype=object) for name, text in constants.items()}


def totals(series: Series, issued: Rounds, times: Times) -> Columns:
    """A row for each whole issue of a pool that has no blank forecast."""
    head, mixer = issued.head, series.book.mixer
    firsts = np.flatnonzero(head["lead"] == 1)
    sizes = np.diff(firsts, append=issued.size)
    sums = np.add.reduceat(head["forecast"], firsts)
    peaks = np.maximum.reduceat(head["forecast"], firsts)
    at_peak = np.flatnonzero(head["forecast"] == peaks.repeat(sizes))

    whole = np.isfinite(sums)
    firsts, lasts = firsts[whole], (firsts + sizes - 1)[whole]
    columns = {
        "origin": times(head["origin"][firsts]),
        "start": times(head["time"][firsts]),
        "end": times(head["time"][lasts]),
        "sum": sums[whole],
        "peak": peaks[whole],
        "peak_time": times(head["time"][at_peak[at_peak.searchsorted(firsts)]]),
    }
    # An issue's last round carries the bounds of the totals, after its own.
    own = len(interval_names(mixer.levels, mixer.quantiles))
    return columns | dict(zip(mixer.bound_names[own:], issued.bounds[lasts, own:].T.copy(), strict=True))


def bounds(series: Series, rounds: Rounds) -> Columns:
    """The ends of each forecast's intervals, and its quantiles."""
    names = interval_names(series.book.mixer.levels, series.book.mixer.quantiles)
    return dict(zip(names, rounds.bounds[:, : len(names)].T.copy(), strict=True))


def expert_column(name: str, taken: Collection[str]) -> str:
    """The expert's name, with a prefix if that is taken or if `replay` would not read the column as an expert."""
    return f"expert:{name}" if name in taken or is_no_expert(name) else name


def as_records(columns: Columns) -> list[dict[str, Any]]:
    """Rows of plain data, with None for what is missing."""
    cells = ([cell if cell == cell else None for cell in values.tolist()] for values in columns.values())
    return [dict(zip(columns, row, strict=True)) for row in zip(*cells, strict=True)]


def _keys(series: Series, rounds: Rounds, times: Times) -> Columns:
    job, head = series.job, rounds.head
    # A log that states no origins gets them a microsecond before each block. They are shown in whole seconds.
    is_implied = job.is_log and not job.layout.origin and job.clock.dated
    origins = head["origin"] // SECOND * SECOND if is_implied else head["origin"].copy()
    columns = {"origin": times(origins), "time": times(head["time"].copy()), "lead": head["lead"].astype(np.int64)}
    return columns | _levels(series, rounds)


def _levels(series: Series, rounds: Rounds) -> Columns:
    return {"quantile": rounds.head["tau"].copy()} if series.job.layout.quantile else {}


def _numbers(series: Series, rounds: Rounds) -> Columns:
    return {"forecast": rounds.head["forecast"].copy()} | bounds(series, rounds)
