"""Which columns hold the time, the issue time and the target, where the user has not said."""

import re
from collections.abc import Collection, Sequence

import numpy as np

from aggregator_errors import InputError
from streams.arrow import Floats, matches, to_text
from streams.infer import years
from streams.infer.header import TIME_NAME, TIME_NAMES
from streams.infer.issues import ISSUE_NAME, LEAD_NAME, ORIGIN_NAMES
from streams.infer.numbers import first_numbers, is_numeric
from streams.infer.stamps import HOUR_RANGE, Stamps, marked_end
from streams.sources.base import LONG_LOOK, SHORT_LOOK, UNNAMED, Source, folded, listing

_WHOLE_TIME_NAMES = frozenset(TIME_NAMES) - {"date"}  # a date may have its time of day in another column
_COUNTED_TIME = re.compile(r"(unix|epoch|utc)?[ _]?(time|timestamp|date|datetime)([ _]\w{1,5})?|ds|ts|t|step|epoch")
_NUMBERED_DATE = ("datum", "month", "period", "day")
_CODE_NAME = re.compile(r"time|date|datum|zeit|fecha|year|yyyy|month|period|quarter|decimal|^(dt|ym|ymd)$")
_PERIOD_NAME = re.compile(
    r"(?<![a-z])(hours?|hr|hh|he|period|sp|interval|stunden?|heures?|hora|ora|time|uhrzeit|zeit)(?![a-z])|hourending"
)
_PERIODS_IN_A_DAY = 23, 100
"""The range of the highest number."""
_CLOCK = r"(?i)^\d\d?([:h]\d\d| ?[ap]\.?m)"


def find_time(
    source: Source, given: Sequence[str], taken: Collection[str | None], *, counted: bool = False
) -> tuple[str, ...]:
    """The columns that give each row's time, or none. `counted` says that the job's earlier input had no dates."""
    if given:
        return tuple(map(source.find, given))
    sample = source.sample.head(SHORT_LOOK).columns
    names = [name for name in sample if name not in taken and folded(name) not in ORIGIN_NAMES]
    names = [name for name in names if not LEAD_NAME.fullmatch(folded(name))]
    words = [name for name in names if not is_numeric(sample[name])]
    numbered = [name for name in names if _counts_time(source, name)]
    dated = [name for name in words if Stamps(source, (name,)).fits()]
    dated = dated or [name for name in numbered if Stamps(source, (name,)).dated]
    in_parts: tuple[str, ...] = ()
    if not (dated or counted):
        in_parts = years.find_columns({name: source.sample.columns[name][:LONG_LOOK] for name in names})
        if len(in_parts) < 2:  # a column of years alone may be the coarser of two times
            dated = [name for name in names if name not in words and _codes_dates(source, name)]

    def likeness(name: str) -> tuple[bool, bool, bool, int, bool]:
        label = folded(name)
        named = TIME_NAME.search(label) is not None
        issued = ISSUE_NAME.search(label) is not None
        return not issued, label in _WHOLE_TIME_NAMES, named, len(sample[name].unique()), marked_end(name) != "end"

    if dated:
        date = max(dated, key=likeness)
        return (date, *_time_of_day(source, date, [name for name in names if name not in dated]))
    if in_parts:
        return in_parts
    # A column that is called the time is taken for it, so that what is wrong with it gets said.
    return tuple((numbered or [name for name in words if folded(name) in TIME_NAMES])[:1])


def find_series(source: Source, target: str | None) -> str | None:
    """A column named unique_id or series, unless it looks like the values themselves."""
    sample = source.sample.head(SHORT_LOOK).columns
    for name in (name for label in ("unique_id", "series") for name in sample if folded(name) == label):
        only_values = is_numeric(sample[name]) and sum(map(is_numeric, sample.values())) == 1
        if name != target and not only_values and not matches(to_text(sample[name]), r"^-?\d*[.,]\d+$").any():
            return name
    return None


def find_target(numeric: Sequence[str]) -> str | None:
    """The column named y, or the only one that can be the target."""
    named = [name for name in numeric if not name.startswith(UNNAMED) and folded(name) not in ("id", "index")]
    candidates = [name for name in numeric if name == "y"] or [name for name in numeric if name == "Y"]
    candidates = candidates or named or list(numeric)
    return candidates[0] if len(candidates) == 1 else None


def no_target(source: Source, numeric: Sequence[str]) -> InputError:
    if numeric:
        return InputError(
            f"{source.name}: say which column to forecast with --target, one of {listing(numeric)}. "
            "Where each is a series, `run` takes several, or '*' for all"
        )
    return InputError(f"{source.name} has no column of numbers to forecast among {listing(source.sample.columns)}")


def _counts_time(source: Source, name: str) -> bool:
    """Whether a column's numbers can be times: a column named T may as well be the temperature."""
    counted = _COUNTED_TIME.fullmatch(folded(name)) is not None
    if not counted and folded(name) not in _NUMBERED_DATE:
        return False
    if folded(name) in _WHOLE_TIME_NAMES and Stamps(source, (name,)).part:
        return True
    values = first_numbers(source.sample.columns[name])
    if not len(values):
        return False
    steady = _is_steady(values)
    named = folded(name) in TIME_NAMES
    return (named or steady) and (Stamps(source, (name,)).dated or (counted and not (values % 1).any()))


def _codes_dates(source: Source, name: str) -> bool:
    """Whether a column under any other name holds such as 2024013113, 202405 or 2024.25."""
    values, label = first_numbers(source.sample.columns[name]), folded(name)
    if not Stamps(source, (name,)).is_coded or not _is_steady(values):
        return False
    is_first = name.startswith(UNNAMED) and name == next(iter(source.sample.columns))
    is_long = len(set(values)) > 3 and values.min() > 1e7
    return bool(_CODE_NAME.search(label) or years.WEEK_NAME.search(label) or is_long or (is_first and len(values) > 3))


def _is_steady(values: Floats) -> bool:
    moves = np.sign(np.diff(values))
    return bool(abs(moves.sum()) >= 0.8 * np.count_nonzero(moves))


def _time_of_day(source: Source, date: str, others: list[str]) -> list[str]:
    """The column that completes a column of bare dates."""
    sample = source.sample.head(SHORT_LOOK).columns
    dates = to_text(sample[date])
    if matches(dates, r"[1-9]\d?:\d\d|:[1-5]\d|:0[1-9]|(?i)\d ?[ap]\.?m").any():
        return []
    repeats = len(dates.unique()) < len(dates)
    named = [name for name in others if _PERIOD_NAME.search(folded(name))]
    clocks = [name for name in (others if repeats else named) if matches(to_text(sample[name]), _CLOCK).mean() >= 0.5]
    spans = [*named, *(name for name in others if repeats and name.startswith(UNNAMED))]
    clocks = clocks or [name for name in spans if matches(to_text(sample[name]), HOUR_RANGE).mean() >= 0.5]
    if clocks:
        return [max(clocks, key=lambda name: (len(sample[name].unique()), marked_end(name) != "end"))]
    numbered = [name for name in named if is_numeric(sample[name])]
    free = {name: cells for name, cells in sample.items() if name == date or name in others}
    numbered = numbered or years.counters_after(date, free, [_PERIODS_IN_A_DAY])
    return numbered[:1] if repeats or len(dates) == 1 else []
