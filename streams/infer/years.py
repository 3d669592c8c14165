"""Dates that are written as a year and a part of it: in two or three columns, as a week's code, or as a decimal."""

import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streams.arrow import NO_TIME, Floats, Ints, distinct, normalized
from streams.infer.dates import END_YEAR, FIRST_YEAR, bare_digits, month_number
from streams.infer.numbers import finite, is_number_type, is_numeric, plain_numbers
from streams.sources.base import SHORT_LOOK, UNNAMED, folded
from streams.time.calendars import first_day, weekday_of
from streams.time.zones import DAY

WEEKS = {"iso": 0, "cdc": 6}
"""The weekday on which each kind of week starts. Week 1 is the one with 4 January in it."""
WEEK_NAME = re.compile(r"week|woche|semaine|semana|yyyyww|(?<![a-z])(wk|kw)(?![a-z])")

_NAMES = {
    part: re.compile(rf"((current )?(iso|mmwr|cdc|epi|calendar)[ _.]?)?({words})([ _.]?(no|nr|num|number|name)\.?)?")
    for part, words in {
        "year": "year|yr|yy|yyyy|jahr|ann[ée]e|a[nñ]o|anno|jaar",
        "quarter": "quarter|qtr|quartal|trimestre|kwartaal",
        "month": "month|mo|mon|mm|monat|mois|m[eê]s|mese|maand",
        "week": "week|wk|ww|woy|week[ _.]?of[ _.]?year|(kalender)?woche|kw|semaine|semana|settimana",
        "day of year": "doy|yday|jday|day[ _.]?of[ _.]?year|julian([ _.]?day)?",
        "day": "day|dy|dd|tag|jour|d[ií]a|giorno|dag",
        "hour": "hour|hr|hh|stunde|heure|hora|ora|uur",
        "minute": "minute",
    }.items()
}
_WEEK = r"(?:WEEK|WK|K?W)"
_WORDS = {
    "quarter": re.compile(r"(Q|QTR|QUART[A-Z]+|T|TRIM[A-Z]*)\W*0?[1-4]|[1-4](ST|ND|RD|TH)?\W*(Q|QTR|QUART[A-Z]+)\.?"),
    "month": re.compile(r"(M|MONTH)\W*\d\d?"),
    "week": re.compile(rf"{_WEEK}\W*\d\d?"),
}
_ROMAN = {"I": 1, "II": 2, "III": 3, "IV": 4}
_YEAR = r"(?P<year>(?:19|20)\d\d)"
_WEEK_CODES = (
    re.compile(rf"{_YEAR}(?:[-/_ ]*(?P<word>{_WEEK})[-_ ]*|[-/_ ]|(?=\d\d))(?P<week>\d\d?)"),
    re.compile(rf"(?P<word>{_WEEK})?[ .]*(?P<week>\d\d?)[-/, ]+{_YEAR}"),
)
_CDC_NAME = re.compile(r"mmwr|cdc|epi[ _.]?(week|year)|(?<![a-z])ili(net|total)?(?![a-z])|total specimens")
_LENGTHS = {"quarter": 4, "month": 12, "week": 53, "day of year": 366}
_ANY_PART, _DAYS, _HOURS = (2, 366), (13, 31), (23, 24)
"""The range of the highest number in a column that counts these."""


def find_columns(sample: Mapping[str, pa.Array]) -> tuple[str, ...]:
    """A column of years and those that narrow it down, by their names or else by what they hold."""
    named = {part: [name for name in sample if names.fullmatch(folded(name))] for part, names in _NAMES.items()}
    unnamed = [name for name in sample if name.startswith(UNNAMED)]
    year = next((name for name in named["year"] if holds_years(sample[name])), None)
    year = year or next((name for name in unnamed[:4] if _counts_years(sample[name])), None)
    if year is None:
        return ()
    if named["month"] and named["day"]:
        date = [named["month"][0], named["day"][0]]
    else:
        weeks = [name for name in named["week"] if not named["month"] or _highest(sample[name]) > 6]
        words = [name for name in sample if _worded(sample[name])]
        words.sort(key=lambda name: -_LENGTHS[str(_worded(sample[name]))])
        found = [*named["day of year"], *weeks, *named["month"], *words, *named["quarter"], *named["day"]]
        date = found[:1] or counters_after(year, sample)
        if found and part_of(found[0], sample[found[0]]) == "month":
            date += named["day"][:1] or counters_after(found[0], sample, (_DAYS, _HOURS))
    is_daily = len(date) > 1 or (date and part_of(date[0], sample[date[0]]) == "day of year")
    time = [*named["hour"][:1], *named["minute"][:1]] if is_daily and named["hour"] else []
    return year, *date, *time


def part_of(name: str, cells: pa.Array, earlier: str | None = None, *, is_last: bool = True) -> str:
    """Which part of the year a column numbers. Only months and days are narrowed down by further columns."""
    named = next((part for part in (*_LENGTHS, "day") if _NAMES[part].fullmatch(folded(name))), None)
    if part := named or _worded(cells) or earlier:
        return {"day": "day of year", "iso": "week", "cdc": "week"}.get(part, part)
    possible, highest = _LENGTHS if is_last else ["month"], _highest(cells)
    return next((part for part in possible if highest <= _LENGTHS[part]), "day of year")


def holds_years(cells: pa.Array) -> bool:
    values = finite(numbers(cells)) if is_numeric(cells) else np.empty(0)
    return bool(len(values) and 1000 <= values[0] < END_YEAR and not (values % 1).any())


def numbers(cells: pa.Array) -> Floats:
    """Those of such as 2024, 3, Q3, Week 3, III or March."""
    if is_number_type(cells):
        return plain_numbers(cells)
    texts, which = _texts(cells)
    digits = (re.fullmatch(r"\D*(\d{1,4})\D*", text) for text in texts)
    found = [int(n[1]) if n else _ROMAN.get(text) or month_number(text) for text, n in zip(texts, digits, strict=True)]
    return np.array(found, float)[which]


def dates(part: str, years: Floats, parts: Floats, days: Floats | None = None) -> Ints:
    """The start of that quarter, month, `iso` or `cdc` week, or day of each year, or NO_TIME where it has none."""
    columns = np.stack([years, parts, np.ones_like(years) if days is None else days])
    readable = ((columns >= 1) & (columns <= 9999) & (columns == np.round(columns))).all(axis=0)
    year, number, day = np.where(readable, columns, 1).astype(np.int64)
    january = 12 * (year - 1970)
    if part in WEEKS:
        starts, ends = _first_week(january, part) + 7 * (number - 1), _first_week(january + 12, part)
    elif part == "day of year":
        starts, ends = first_day(january) + number - 1, first_day(january + 12)
    else:
        month = january + (number - 1) * 12 // _LENGTHS[part]
        starts, ends = first_day(month) + day - 1, first_day(np.minimum(month + 1, january + 12))
    return np.where(readable & (starts < ends), starts * DAY, NO_TIME)


def week_codes(cells: pa.Array) -> tuple[Floats, Floats]:
    """The years and the weeks of such as 202405, 2024-05, 2024-W05 or KW 5/2024."""
    texts, which = _texts(cells)
    pairs = [(int(code["year"]), int(code["week"])) if (code := _week_code(text)) else (np.nan,) * 2 for text in texts]
    years, weeks = np.array(pairs, float).reshape(-1, 2)[which].T
    return years, weeks


def holds_week_codes(cells: pa.Array, *, expected: bool) -> bool:
    """Unless they are `expected`, codes such as 202405 are months until some are past 12."""
    if not any(map(_week_code, _texts(cells[:20])[0])):
        return False
    texts = [text for text in _texts(cells)[0] if re.search(r"\d", text)]
    codes = list(filter(None, map(_week_code, texts)))
    weeks = {int(code["week"]) for code in codes}
    is_fiscal_year = all(int(code["week"]) == (int(code["year"]) + 1) % 100 for code in codes)
    is_fiscal_year &= len(codes) > 1 or not (expected or codes[0]["word"] or codes[0][0].isdigit())
    if 2 * len(codes) < len(texts) or max(weeks) > 53 or is_fiscal_year:
        return False
    return expected or bool(codes[0]["word"]) or min(weeks) > 12 or sum(week > 12 for week in weeks) > 1


def kind_of_weeks(pairs: Iterable[Sequence[Floats]], own: Sequence[str], header: Iterable[str]) -> str:
    """`iso` or `cdc`: by which years have a 53rd week, else by the names of the time's `own` columns or of any."""
    codes = np.unique(np.concatenate([finite(years * 100 + weeks) for years, weeks in pairs]))
    years = np.unique(codes // 100)
    long = {kind: set(years[dates(kind, years, np.full(len(years), 53)) != NO_TIME]) for kind in WEEKS}
    shown = set(codes[codes % 100 == 53] // 100)
    next_first_weeks = codes // 100 * 100 + 101
    skipped = set(codes[(codes % 100 == 52) & np.isin(next_first_weeks, codes)] // 100) - shown
    if len(fitting := [kind for kind in WEEKS if shown <= long[kind]]) == 1:
        return fitting[0]
    if any("iso" in folded(name) for name in own):
        return "iso"
    is_cdc = any(_CDC_NAME.search(folded(name)) for name in header) or (skipped & long["iso"] > skipped & long["cdc"])
    return "cdc" if is_cdc else "iso"


def holds_decimal_years(cells: pa.Array) -> bool:
    values = finite(plain_numbers(cells))
    return bool(len(values) and values.min() >= FIRST_YEAR and values.max() < END_YEAR and (values % 1).any())


def decimal_part(values: Floats) -> str:
    """What the decimals stand for. 2010.1 to 2010.4 number the quarters, and 2010.01 to 2010.12 the months."""
    values = np.unique(finite(values))
    hundredths = set(np.round(values % 1 * 100, 4))
    if len(hundredths) > 2 and hundredths <= {10, 20, 30, 40}:
        return "numbered quarter"
    if len(hundredths) > 2 and hundredths <= set(range(1, 13)) and values[1] - values[0] > 0.009:
        return "numbered month"
    usual = float(np.median(np.diff(values))) if len(values) > 1 else 1 / 12
    return "quarter" if 0.2 < usual < 0.31 else "month" if usual > 0.07 else "day of year"


def decimal_dates(part: str, values: Floats) -> Ints:
    """A decimal may mark the start or the middle of its period, and is often rounded down a little."""
    years, fractions = np.divmod(values, 1)
    if part.startswith("numbered"):
        return dates(part.split()[1], years, np.round(fractions * (10 if part.endswith("quarter") else 100)))
    is_leap = dates("day of year", years, np.full(len(years), 366)) != NO_TIME
    length = 365 + is_leap if part == "day of year" else _LENGTHS[part]
    return dates(part, years, np.minimum(np.floor(fractions * length + 0.25) + 1, length))


def _first_week(january: Ints, kind: str) -> Ints:
    fourth = first_day(january) + 3
    return fourth - (weekday_of(fourth) - WEEKS[kind]) % 7


def _week_code(text: str) -> re.Match[str] | None:
    return _WEEK_CODES[0].fullmatch(text) or _WEEK_CODES[1].fullmatch(text)


def _worded(cells: pa.Array) -> str | None:
    """The part of the year that a column's words name."""
    texts = [text for text in _texts(cells[:SHORT_LOOK])[0] if text] if cells.type == pa.string() else []
    counts = {part: sum(words.fullmatch(text) is not None for text in texts) for part, words in _WORDS.items()}
    counts["month"] += sum(month_number(text) is not None for text in texts)
    counts["quarter"] += 4 * (set(texts) >= set(_ROMAN))
    return next((part for part, count in counts.items() if 2 * count > len(texts)), None)


def _counts_years(cells: pa.Array) -> bool:
    values = finite(numbers(cells))
    is_recent = len(values) > 3 and values.min() >= FIRST_YEAR and values.max() < END_YEAR
    return bool(is_recent and 2 * len(values) > len(cells) and holds_years(cells) and _counts_on(values))


def _counts_on(values: Floats) -> bool:
    """Whether nearly all follow on from the one above or repeat it, in either direction. A few start again."""
    moves = np.diff(values)
    return len(moves) > 2 and max(np.isin(moves, (0, 1)).mean(), np.isin(moves, (0, -1)).mean()) >= 0.7


def counters_after(
    last: str, sample: Mapping[str, pa.Array], highest: Sequence[tuple[int, int]] = (_ANY_PART, _DAYS, _HOURS)
) -> list[str]:
    """The next columns that have no telling name, while each counts on within the one before, up to `highest`."""
    names, found = list(sample), list[str]()
    for name, (low, high) in zip(names[names.index(last) + 1 :], highest, strict=False):
        before, values = sample[found[-1] if found else last], finite(plain_numbers(sample[name]))
        is_open = name.startswith(UNNAMED) or folded(name) in ("period", "periode", "période")
        repeats = 2 * pc.sum(pc.equal(before[1:], before[:-1]), min_count=0).as_py() >= len(before) - 1
        if not (is_open and repeats and _counts_on(values) and low <= values.max() <= high) or (values % 1).any():
            break
        found.append(name)
    return found


def _highest(cells: pa.Array) -> float:
    return float(finite(numbers(cells)).max(initial=0))


def _texts(cells: pa.Array) -> tuple[list[str], Ints]:
    texts, which = distinct(normalized(cells))
    return [bare_digits((text or "")[:40].upper()) for text in texts], which
