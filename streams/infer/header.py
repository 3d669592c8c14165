"""Where the table is in a text: its separator, and its header among titles, comments and units."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

from streams.infer.dates import END_YEAR, FIRST_YEAR
from streams.infer.numbers import MISSING
from streams.sources.base import folded

TIME_NAMES = "time", "timestamp", "datetime", "date", "ds"
"""The names that can mean nothing else."""
TIME_NAME = re.compile(r"time|date|datum|zeit|fecha|^(ds|dt|t|ts|day|week|month|quarter|year|period|mtu)\b")

_NUMBER = re.compile(r"[^\w#]{0,3}\d[\d.,'’\s]*([eE][+-]?\d+)?\W{0,2}|(?i:true|false|-?inf)")
_CALENDAR_WORD = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|mon|tue|wed|thu|fri|sat|sun)[a-z]*"
_DATE = re.compile(rf"(\d{{1,8}}[-/.: ]?({_CALENDAR_WORD}|[QMWTh])?|{_CALENDAR_WORD}|Q\d)[-/.:, ]{{0,2}}(\d|Q\d).*")
_MOST_ROWS = 200
_MOST_CHARACTERS = 1 << 18


@dataclass(frozen=True)
class Layout:
    separator: str
    header: list[str]
    """A cell for each column, blank where it has no name."""
    above: int
    """Lines above the header."""
    skip: int
    """Lines up to the header's end."""
    has_data: bool


def is_datum(cell: str) -> bool:
    return _kind(cell) in ("number", "date")


def find_layout(text: bytes, target: str | None) -> Layout:
    lines, size = [], 0
    for line in text.splitlines(keepends=True)[:_MOST_ROWS]:
        lines.append(line.decode())
        size += len(line)
        if size > _MOST_CHARACTERS and len(lines) > 3:
            break
    separator = _separator(lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, ends = [], [0]
    for cells in reader:
        rows.append([cell.strip() for cell in cells])
        ends.append(reader.line_num)
    body = _surely_data(rows)
    width = Counter(map(len, body or rows)).most_common(1)[0][0] if rows else 0
    first = _first_data_row(rows, [row for row in body if len(row) == width])

    def likeness(position: int) -> tuple[bool, bool, int, bool, int]:
        """How much a row looks like the header, with the surest sign first."""
        cells = [folded(cell) for cell in rows[position] if cell]
        fits = len(cells) <= width or position + 1 == first
        named = target is not None and folded(target) in cells and 2 * len(cells) >= width
        words = {cell for cell in cells if _kind(cell) == "word"}
        dates = {cell for cell in rows[position] if _kind(cell) == "date"}
        if len(dates) > 2 or _names_periods(rows[position], rows[position + 1 :]):  # a wide table's
            words = set(cells)
        return fits, named, len(words), any(map(TIME_NAME.search, cells)), position

    candidates = [position for position in range(len(rows) if first is None else first) if any(rows[position])]
    if not candidates:
        return Layout(separator, [""] * width, 0, 0, bool(body))
    best = max(candidates, key=likeness)
    header = [rows[best][0].removeprefix("# "), *rows[best][1:]]
    if not any(cell for row in body for cell in row[len(header) :]):
        header += [""] * (width - len(header))
    has_data = any(is_datum(cell) for row in rows[best + 1 :] for cell in row)
    return Layout(separator, header, ends[best], ends[best + 1], has_data)


def _surely_data(rows: list[list[str]]) -> list[list[str]]:
    """The later half of the rows that hold numbers or dates."""
    counts = [0 if row and row[0].startswith("# ") else sum(map(is_datum, row)) for row in rows]
    with_one, with_more = counts.count(1), sum(count > 1 for count in counts)
    least = 2 if with_more >= min(3, with_one) else 1  # a note may be a date
    data = [row for row, count in zip(rows, counts, strict=True) if count >= least]
    return data[len(data) // 2 :]


def _kind(cell: str) -> str:
    if cell.lower() in MISSING:
        return "missing"
    if _NUMBER.fullmatch(cell[:100]):
        return "number"
    return "date" if _DATE.fullmatch(cell[:100]) else "word"


def _separator(lines: list[str]) -> str:
    """The mark that splits most lines. A comma counts only where no other mark stands between numbers."""
    lines = [re.sub(r'"[^"]*"', "0", line) for line in lines if line.strip() and not line.startswith("#")]
    splits = {mark: sum(mark in line for line in lines) for mark in "\t;|"}
    splits[","] = sum("," in line and not re.search(r"\d ?[\t;|] ?-?\d", line) for line in lines)
    best = max(splits, key=splits.__getitem__)
    if best == "," and lines and "," not in lines[0] and all(re.fullmatch(r"-?[\d.]*,?\d*\s*", x) for x in lines[1:]):
        return ";" if splits[best] else ","  # one column, which may have decimal commas
    if splits[best] >= min(2, len(lines)):
        return best
    widths = {len(line.split()) for line in lines}
    return " " if len(widths) == 1 and widths != {1} and len(lines) > 1 else ","


def _first_data_row(rows: list[list[str]], body: list[list[str]]) -> int | None:
    """The first row that has numbers and dates where the rows of `body` have them."""
    usual = {}
    for column, cells in enumerate(zip(*body, strict=True)):
        kinds = Counter(kind for kind in map(_kind, cells) if kind != "missing")
        if kinds and (kind := kinds.most_common(1)[0][0]) != "word":
            usual[column] = kind
    for position, row in enumerate(rows):
        pairs = [(_kind(row[column]), kind) for column, kind in usual.items() if column < len(row)]
        alike = [found == kind for found, kind in pairs if found != "missing"]
        is_alike = all(alike) and len(alike) >= (2 if len(usual) > 1 else 1)
        if is_alike and (position or not _numbers_columns(row)) and not _names_periods(row, rows[position + 1 :]):
            return position
    return None


def _names_periods(row: list[str], below: list[list[str]]) -> bool:
    """A wide table's header counts years or hours along the row, which the row below it does not."""

    def counts(cells: list[str]) -> bool:
        numbers = [int(cell) for cell in cells if cell.isdecimal() and len(cell) < 5]
        steps = {after - before for before, after in pairwise(numbers)}
        may_be_years = all(FIRST_YEAR <= number < END_YEAR for number in numbers)
        are_years = len(numbers) > 2 and may_be_years and steps <= {1, -1, 5, 10}
        are_hours_or_months = len(numbers) >= 12 and steps == {1} and numbers[0] < 2
        has_names = any(_kind(cell) == "word" for cell in cells) or not cells[0]
        is_whole = len(numbers) == sum(map(is_datum, cells))
        return is_whole and has_names and (are_years or are_hours_or_months)

    return bool(row and below and below[0]) and counts(row) and not counts(below[0])


def _numbers_columns(row: list[str]) -> bool:
    """pandas numbers the columns that it has no names for."""
    cells = [cell for cell in row if cell]
    return len(row) > 1 and cells == [str(number) for number in range(len(cells))]
