"""Wide tables, with a column for each hour, day, month, year or series, read as a row for each of their cells."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import pairwise

import numpy as np
import pyarrow as pa

from aggregator_errors import InputError
from streams.arrow import NO_TIME, from_numpy, from_texts, is_among, matches, to_text
from streams.infer import roles
from streams.infer.dates import DAY_AND_MONTH, END_YEAR, FIRST_YEAR, month_number, parse_date
from streams.infer.numbers import is_number_type, is_numeric, plain_numbers
from streams.sources.base import LONG_LOOK, SHORT_LOOK, UNNAMED, Chunk, Source, folded, listing
from streams.table import Reading

_FEWEST_COLUMNS, _FEWEST_NUMBERED = 3, 12
_CLOCK = re.compile(r"(\d\d?:\d\d(:\d\d)?( ?[ap]m)?|\d\d? ?[ap]m)(([-– _]+| to )\d\d?:\d\d( ?[ap]m)?)?")
_HOURS = re.compile(r"(\d\d?) ?[-–] ?\d\d? ?h?")
_NUMBERED = re.compile(r"(?P<word>[^\W\d_]*)[ _]?(?P<number>\d{1,4})[abh]?")
_TOTAL = r"(?i)^((grand )?totals?|sum|mean|average|annual|min(imum)?|max(imum)?):?$"
_HOUR_WORDS = "", "h", "he", "hr", "hour", "stunde", "heure", "hora", "ora", "hh", "sp", "period", "interval"
_STEP_WORDS = "d", "day", "w", "wk", "week", "m", "month", "t", "period"
_PERIODS_IN_A_DAY = 24, 25, 48, 50, 96, 100, 144, 288
Labels = dict[str, str]
"""What each wide column says of its cells: their time, or their series."""


def lengthened(source: Source, reading: Reading) -> tuple[Source, Reading]:
    """The source itself, unless it is wide; and how to read what is returned."""
    has_target = folded(reading.target or "y") in map(folded, source.sample.columns)
    if reading.long or reading.versions or has_target or not len(source.sample):  # logs and joins have experts
        return source, reading
    if reading.target and (targets := _targets(source, reading)):
        if reading.series:
            raise InputError("several targets are each a series: give one --target, or leave out --series")
        long = _Long(source, {name: name for name in targets}, "series", "y")
        return long, replace(reading, target=long.value, series=long.label)
    for find in _within_days, _within_years, _within_months, _dates, _steps:
        if found := find(source, reading):
            time, name, labels = found
            ids = [source.find(reading.series)] if reading.series else _ids(source, time, labels)
            long = _Long(source, labels, name, reading.target or "y", time, ids)
            source.notes.append(f"the table has a column for each {name}, from {listing([*labels][:1])} on")
            if ids and not reading.series:
                source.notes.append(f"a row's series is its {' and '.join(map(repr, ids))}")
            parts = (long.label, *time) if find is _dates else (*time, long.label)
            return long, replace(reading, target=long.value, time=parts, series=long.series)
    return source, reading


class _Long(Source):
    """The other columns are repeated, and `label` and `value` take the place of the wide ones."""

    def __init__(
        self, wide: Source, labels: Labels, label: str, value: str, time: Sequence[str] = (), ids: Sequence[str] = ()
    ) -> None:
        """`time` holds the rest of each cell's time, and the `ids` together name its series."""
        self.name, self.live, self.notes, self.unit = wide.name, wide.live, wide.notes, wide.unit
        self.separator, self.escapes = wide.separator, wide.escapes
        self._wide, self._labels, self._time, self._ids = wide, labels, time, ids
        self._by_series = label == "series"
        others = [name for name in wide.sample.columns if name not in labels]
        self.label, self.value = (f"{name} (wide)" if name in others else name for name in (label, value))
        self.series = "/".join(ids) or None
        names = [*others, self.label, self.value, *filter(None, [self.series])]
        self.sample = self._long(wide.sample.head(max(100_000 // len(labels), 2)), names)

    def chunks(self, names: Sequence[str], floats: Collection[str] = ()) -> Iterator[Chunk]:
        own = [name for name in names if name not in (self.label, self.value, self.series)]
        for chunk in self._wide.chunks([*dict.fromkeys([*self._time, *self._ids, *own]), *self._labels]):
            self.restarts = self._wide.restarts
            yield self._long(chunk, names)

    def progress(self) -> float | None:
        return self._wide.progress()

    def _long(self, chunk: Chunk, names: Sequence[str]) -> Chunk:
        chunk = self._data_rows(chunk)
        parts, others = [chunk.columns[name] for name in self._labels], dict(chunk.columns)
        if len(self._ids) > 1:
            ids = zip(*(to_text(others[name]).to_pylist() for name in self._ids), strict=True)
            others[str(self.series)] = from_texts("/".join(filter(None, row)) for row in ids)
        kind = pa.float64() if all(map(is_number_type, parts)) else pa.string()
        rows, places = np.divmod(np.arange(len(chunk) * len(parts)), len(parts))
        values = pa.concat_arrays([part.cast(kind) for part in parts]).take(from_numpy(places * len(chunk) + rows))
        columns = {self.value: values, self.label: from_texts(self._labels.values()).take(from_numpy(places))}
        columns |= {name: others[name].take(from_numpy(rows)) for name in names if name not in columns}
        long = Chunk({name: columns[name] for name in names}, chunk.lines[rows])
        return long if self._by_series else long.where(matches(to_text(values), "."))  # 30 February is blank

    def _data_rows(self, chunk: Chunk) -> Chunk:
        """Without totals and a header that comes again, which their labels would make look like data."""
        for name in (*self._time, *self._ids)[:1]:
            cells = to_text(chunk.columns[name])
            is_total = matches(cells, _TOTAL)
            if is_total.any():
                self.note(f"passed over the total on {self.unit} {chunk.lines[is_total][0]}")
            chunk = chunk.where(~is_total & ~is_among(cells, [name]))
        return chunk


Found = tuple[tuple[str, ...], str, Labels] | None
"""The columns with the rest of the time, what the wide ones stand for, and their labels."""


def _targets(source: Source, reading: Reading) -> list[str]:
    """The columns that a list such as `north,south` or a pattern such as `meter*` names."""
    parts = [part.strip() for part in str(reading.target).split(",")]
    if len(parts) == 1 and "*" not in parts[0]:
        return []
    time = roles.find_time(source, reading.time, ())
    numeric = [name for name, cells in source.sample.columns.items() if name not in time and is_numeric(cells)]
    numeric = [name for name in numeric if not name.startswith(UNNAMED) and name not in reading.ignored]
    found: list[str] = []
    for part in parts:
        found += [name for name in numeric if fnmatchcase(folded(name), folded(part))] or [source.find(part)]
    return list(dict.fromkeys(found))


def _labelled(source: Source, label: Callable[[str], str | None]) -> Labels:
    """The columns whose names have a label, if they are enough and mostly hold numbers."""
    found = {name: label(folded(name)) for name in source.sample.columns}
    labels = {name: text for name, text in found.items() if text}
    numeric = sum(is_numeric(source.sample.columns[name][:50]) for name in list(labels)[:50])
    return labels if len(labels) >= _FEWEST_COLUMNS and 2 * numeric > min(len(labels), 50) else {}


def _numbered(source: Source, words: Collection[str], sizes: Collection[int]) -> Labels:
    """Columns that count on from 0 or 1 after one of these words, such as H1 to H24."""
    by_word: defaultdict[str, Labels] = defaultdict(dict)
    for name in source.sample.columns:
        if (match := _NUMBERED.fullmatch(folded(name))) and match["word"] in words:
            by_word[match["word"]][name] = str(int(match["number"]))
    labels = max(by_word.values(), key=len, default={})
    numbers = sorted(set(map(int, labels.values())))
    is_run = len(numbers) in sizes and numbers[0] < 2 and numbers[-1] - numbers[0] + 1 == len(numbers)
    return labels if is_run else {}


def _within_days(source: Source, reading: Reading) -> Found:
    def clock(name: str) -> str | None:
        if (hours := _HOURS.fullmatch(name)) and int(hours[1]) < 24:
            return f"{hours[1]}:00"
        match = _CLOCK.fullmatch(name)
        return match and match[1]

    labels = _labelled(source, clock) or _numbered(source, _HOUR_WORDS, _PERIODS_IN_A_DAY)
    if not labels:
        return None
    time = roles.find_time(source, reading.time, (reading.series, *labels))
    if len(time) == 2 and not reading.time:  # the time of day has a column already, or these are months
        return None
    is_hourly = len(labels) <= 26 and next(iter(labels.values())).isdigit()
    return (time, "hour" if is_hourly else "time of day", labels) if time else None


def _month(name: str) -> str | None:
    number = month_number(name.upper())
    return str(number) if number else None


def _within_years(source: Source, reading: Reading) -> Found:
    months = _labelled(source, _month) or _numbered(source, ("", "m", "month"), [12])
    quarters = _numbered(source, ("q", "qtr", "quarter"), [4])
    if months and len(set(months.values())) == len(months):
        name, labels = "month", months
    elif quarters:
        name, labels = "quarter", quarters
    else:
        return None
    year = _years(source, reading, labels)
    return ((year,), name, labels) if year else None


def _within_months(source: Source, reading: Reading) -> Found:
    labels = _numbered(source, ("", "d", "day"), [31])
    year = labels and _years(source, reading, labels)
    month = next((name for name in source.sample.columns if folded(name) in ("month", "mo")), None)
    return ((year, month), "day", labels) if year and month else None


def _dates(source: Source, reading: Reading) -> Found:
    def date(name: str) -> str | None:
        text = re.sub(r"^(x|y|yr|fy)(?=\d{4}$)| \[yr\d+\]$| 00:00(:00)?$", "", name).upper()
        is_number = text.isdigit() and not FIRST_YEAR <= int(text[:4]) < END_YEAR
        return None if is_number or (parse_date(text, None) == NO_TIME and not DAY_AND_MONTH.fullmatch(text)) else text

    labels = _labelled(source, date)
    if not labels or reading.time or 2 * len(labels) < sum(map(is_numeric, source.sample.head(50).columns.values())):
        return None
    years = [int(text) for text in labels.values() if re.fullmatch(r"\d{4}", text)]
    time = roles.find_time(source, (), (reading.series, *labels))
    if time and len(labels) < _FEWEST_NUMBERED and not _divides(source, time[0], bool(years)):
        return None
    if len({np.sign(after - before) for before, after in pairwise(years)}) > 1:
        return None
    are_years = len(years) == len(labels)
    parts = [name for name in source.sample.columns if name not in labels and _divides(source, name, are_years)]
    return tuple(parts[:1]), "year" if are_years else "date", labels


def _divides(source: Source, name: str, years: bool) -> bool:
    """Whether a column holds the months or quarters of the years in the header, or the hours of its dates."""
    cells = [folded(cell or "") for cell in to_text(source.sample.columns[name][:SHORT_LOOK]).to_pylist()]
    if folded(name) in (("month", "quarter", "week") if years else (*_HOUR_WORDS, "time")):
        return True
    fits = [(_month(cell) or re.fullmatch("q[1-4]", cell)) if years else _CLOCK.fullmatch(cell) for cell in cells]
    return 2 * sum(map(bool, fits)) > len(cells)


def _steps(source: Source, reading: Reading) -> Found:
    labels = _numbered(source, _STEP_WORDS, range(_FEWEST_NUMBERED, 10_000))
    if not labels or reading.time or roles.find_time(source, (), (reading.series, *labels)):
        return None
    return (), "step", labels


def _years(source: Source, reading: Reading, labels: Labels) -> str | None:
    """The column that holds years."""
    for name in map(source.find, reading.time) if reading.time else source.sample.columns:
        values = plain_numbers(source.sample.columns[name][:SHORT_LOOK]) if name not in labels else np.empty(0)
        are_years = (values >= FIRST_YEAR) & (values < END_YEAR) & (values % 1 == 0)
        if 2 * are_years.sum() > values.size:
            return name
    return None


def _ids(source: Source, time: Sequence[str], labels: Labels) -> list[str]:
    """Where rows share their times: the first column that tells them apart, or else the first few."""
    sample = source.sample.head(LONG_LOOK)
    filled = [~np.isnan(plain_numbers(sample.columns[name])) for name in list(labels)[:: max(len(labels) // 20, 1)]]
    sample = sample.where(np.any(filled, axis=0))
    texts = {name: to_text(cells).to_pylist() for name, cells in sample.columns.items() if name not in labels}

    def distinct(names: Sequence[str]) -> int:
        return len(set(zip(*(texts[name] for name in names), strict=True))) or 1

    if distinct(time) > len(sample) // 2 and (time or len(sample) < 2):
        return []
    others = [name for name in texts if name not in time and not (plain_numbers(sample.columns[name]) % 1 > 0).any()]
    others.sort(key=lambda name: is_numeric(sample.columns[name]) and not folded(name).endswith(("id", "code")))
    singles = [[name] for name in others if all(texts[name])]
    words = [name for name in others if not is_numeric(sample.columns[name]) and len(set(texts[name])) > 1]
    options = [*singles, *(words[:count] for count in range(2, len(words) + 1))]
    options.sort(key=lambda ids: others.index(ids[-1]))
    if ids := next((ids for ids in options if distinct([*time, *ids]) == len(sample)), None):
        return ids
    raise InputError(
        f"{source.name} has a column for each time, and rows for the same times that no other column tells apart: "
        "add one that names each row's series"
    )
