"""Numbers as people write them: decimal commas, thousands marks, and the many spellings of "missing"."""

import functools
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aggregator_errors import InputError
from streams.arrow import Floats, Mask, from_numpy, from_texts, matches, normalized, to_floats, to_mask, to_text
from streams.infer.codes import Codes
from streams.sources.base import LONG_LOOK, SHORT_LOOK, Chunk, Source, quoted

COMMON_MISSING = ["", "NA", "N/A", "n/a", "null", "NULL", "#N/A", "-", "?"]
MISSING = frozenset(map(str.lower, COMMON_MISSING)) | {
    *("nan", "none", "nil", "<na>", "#na", "n.a.", "n/e", "nd", "n.d.", "n/d", "missing", "\\n"),
    *("--", "---", "–", "—", ".", "..", "...", ":"),
}

_MISSING = from_texts(sorted(MISSING))
_NULL = pa.nulls(1, pa.string())[0]
_DECORATIONS = (
    (r"^'|\s*[$€£¥]\s*", ""),
    ("−", "-"),
    (r"^\((.*)\)$", r"-\1"),
    (r"\s*%$", "e-2"),
    ("^true$", "1"),
    ("^false$", "0"),
)
_THOUSANDS = {".": "[, '’]", ",": "[. '’]"}
_FORMS = {
    mark: rf"^[+-]?(((\d+|[1-9]\d?(,\d\d)*\d?({group}\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?|inf|infinity)$"
    for mark, group in _THOUSANDS.items()
}
_FORMS[","] = _FORMS[","].replace(r"(,\d\d)*", "")  # lakhs, as in 12,34,567, go with a decimal point


def is_number_type(cells: pa.Array) -> bool:
    return bool(pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type) or pa.types.is_boolean(cells.type))


def is_numeric(cells: pa.Array) -> bool:
    """Whether at least half of a column's cells, or of its distinct values, are numbers. Missing ones do not count."""
    if cells.type != pa.string():
        return is_number_type(cells)
    if _plain(cells) is not None:
        return True
    text = _bare(cells.filter(from_numpy(~_is_missing(cells)))[:LONG_LOOK])
    return any(2 * _is_number(values).sum() >= len(values) for values in (text, text.unique()))


def holds_number(cells: pa.Array) -> Mask:
    return ~np.isnan(to_floats(cells)) if is_number_type(cells) else _is_number(_bare(cells))


def plain_numbers(cells: pa.Array) -> Floats:
    """A column's plain numbers, with NaN for all else."""
    if not is_number_type(cells):
        with suppress(pa.ArrowInvalid):
            return to_floats(cells)
        number = pc.extract_regex(to_text(cells), r"^(?P<number>-?\d+(?:[.,]\d+)?(?:[eE]\+?\d+)?)$").flatten()[0]
        cells = pc.replace_substring(number, ",", ".")
    return to_floats(cells)


def finite(values: Floats) -> Floats:
    return values[np.isfinite(values)]


def first_numbers(cells: pa.Array) -> Floats:
    """The plain numbers in the first rows of a column. One that is mostly words has none."""
    cells = cells[:SHORT_LOOK]
    return finite(plain_numbers(cells)) if is_numeric(cells) else np.empty(0)


class Numbers:
    """Converts a source's columns. A column's decimal mark is the one that its own cells show, else the others'."""

    def __init__(
        self,
        source: Source,
        sample: Chunk,
        names: list[str],
        decimal: str | None,
        earlier: str | None = None,
        missing: Sequence[float] | None = None,
    ) -> None:
        if decimal not in (None, ".", ","):
            raise InputError(f"--decimal is {decimal!r}: give . or ,")
        self._source = source
        self._by_separator = "," if source.separator == ";" else "."
        self._codes: defaultdict[str, Codes] = defaultdict(functools.partial(Codes, missing))
        self._marks: dict[str, str | None] = {name: decimal or self._shown(sample.columns[name]) for name in names}
        shown = Counter(mark for mark in self._marks.values() if mark)
        self.usual = decimal or (shown.most_common(1)[0][0] if shown else earlier)
        if "," in shown and not decimal:
            source.notes.append("numbers have a decimal comma")

    def is_plain(self, name: str) -> bool:
        """Whether 1.234 in this column is what it is in Python."""
        return (self._marks.get(name) or self.usual or self._by_separator) == "."

    def convert(self, chunk: Chunk, name: str) -> Floats:
        """A column's numbers, with NaN for blanks and for codes that stand for one."""
        codes = self._codes[name]
        noted = set(codes.found)
        values = codes.blank_all(self._parse(chunk, name))
        if codes.named is None:
            for code in sorted(codes.found - noted):
                self._source.notes.append(f"{code:.15g} in {name!r} is taken as missing: --missing none keeps it")
        return values

    def _parse(self, chunk: Chunk, name: str) -> Floats:
        cells = chunk.columns[name]
        if is_number_type(cells):
            return to_floats(cells)
        if self.is_plain(name) and (plain := _plain(cells)) is not None:
            return to_floats(plain)
        text = _bare(cells)
        mark = self._marks.get(name) or self._shown(cells) or self.usual or self._assume(chunk, name, text)
        self._marks[name] = mark
        wrong = to_mask(text.is_valid()) & ~matches(text, _FORMS[mark or "."])
        if wrong.any():
            raise self._refusal(chunk, name, wrong, "is not a number. Correct it, or leave it blank if it is missing")
        text = pc.replace_substring_regex(text, _THOUSANDS[mark or "."], "")
        return to_floats(pc.replace_substring(text, ",", "."))

    def _shown(self, cells: pa.Array) -> str | None:
        """The decimal mark under which more of the cells are numbers."""
        if is_number_type(cells):
            return None
        text = _bare(cells) if _plain(cells) is None else pc.ascii_lower(cells)
        point, comma = (matches(text[:LONG_LOOK], _FORMS[mark]).sum() for mark in ".,")
        if point == comma and len(text) > LONG_LOOK:
            point, comma = (matches(text, _FORMS[mark]).sum() for mark in ".,")
        return None if point == comma else "." if point > comma else ","

    def _assume(self, chunk: Chunk, name: str, text: pa.Array) -> str | None:
        """The mark for cells like 1,234 and 1.234, where the separator settles it."""
        usual = self._by_separator
        unclear = matches(text, "[.,]" if usual == "," else ",") & _is_number(text)
        if not unclear.any():
            return None
        example = text[int(unclear.argmax())].as_py()
        if self._source.separator != "," and (usual == "." or "." in example):
            raise self._refusal(chunk, name, unclear, "may have a decimal or a thousands mark. Give --decimal . or ,")
        kind = "decimal" if usual == "," else "thousands"
        self._source.notes.append(f"{example} is read with a {kind} comma: --decimal says otherwise")
        self.usual = usual
        return usual

    def _refusal(self, chunk: Chunk, name: str, wrong: Mask, reason: str) -> InputError:
        row = int(wrong.argmax())
        cell = quoted(chunk.columns[name][row].as_py())
        return InputError(f"{self._source.place(chunk.lines[row])}, column {name!r}: {cell} {reason}")


def _plain(cells: pa.Array) -> pa.Array | None:
    """The numbers of a column that holds only blanks and numbers as Python writes them."""
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return pc.if_else(pc.binary_length(cells).cast(pa.bool_()), cells, _NULL).cast(pa.float64())
    return None


def _lowered(cells: pa.Array) -> pa.Array:
    return pc.utf8_lower(normalized(cells))


def _is_missing(cells: pa.Array) -> Mask:
    return to_mask(pc.is_in(_lowered(cells), _MISSING)) | to_mask(cells.is_null())


def _bare(cells: pa.Array) -> pa.Array:
    """Text without currency signs and the like, and null where it is missing."""
    text = _lowered(cells)
    text = pc.if_else(pc.is_in(text, _MISSING), _NULL, text)
    if matches(text, r"[^\d.,\-]").any():
        for pattern, replacement in _DECORATIONS:
            text = pc.replace_substring_regex(text, pattern, replacement)
    return text


def _is_number(text: pa.Array) -> Mask:
    return matches(text, "|".join(_FORMS.values()))
