"""Between Arrow and numpy by way of buffers.

pyarrow's own conversions (`pa.array`, `to_numpy`, Python values as scalars) import pandas, which takes longer than
reading most files.
"""

import unicodedata
from collections.abc import Iterable
from typing import Any, Literal, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
T = TypeVar("T", bound=np.generic)

NO_TIME = -(2**62)
"""Stands for a time that is blank or unreadable. Adding an offset to it cannot overflow."""


def to_floats(array: pa.Array) -> Floats:
    """The numbers of `array` in a writable copy, with NaN for null."""
    return _values(array.cast(pa.float64(), safe=False), np.float64, np.nan)


def to_ints(array: pa.Array, null: int = NO_TIME) -> Ints:
    return _values(array.cast(pa.int64()), np.int64, null)


def to_mask(array: pa.Array) -> Mask:
    return _values(array.cast(pa.uint8()), np.uint8, 0).view(np.bool_)


def distinct(array: pa.Array) -> tuple[list[Any], Ints]:
    """The distinct values, and each cell's position among them: slow work is then done once for each value."""
    encoded = pc.dictionary_encode(array, null_encoding="encode")
    return encoded.dictionary.to_pylist(), to_ints(encoded.indices)


def from_numpy(values: NDArray[Any]) -> pa.Array:
    """An Arrow array with null for NaN and None."""
    if values.dtype.kind in "OU":
        return from_texts(values.tolist())
    if values.dtype.kind == "b":
        return pa.Array.from_buffers(pa.bool_(), len(values), [None, _bits(values)])
    present = _bits(~np.isnan(values)) if values.dtype.kind == "f" else None
    data = pa.py_buffer(np.ascontiguousarray(values).view(np.uint8))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [present, data])


def from_texts(texts: Iterable[str | None]) -> pa.Array:
    texts = list(texts)
    encoded = [text.encode(errors="replace") if text else b"" for text in texts]
    ends = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    present = _bits(np.array([text is not None for text in texts], dtype=bool))
    return pa.Array.from_buffers(
        pa.string(), len(texts), [present, pa.py_buffer(ends), pa.py_buffer(b"".join(encoded))]
    )


def from_characters(characters: NDArray[np.uint8]) -> pa.Array:
    """Text from a matrix of bytes, a row for each cell."""
    count, width = characters.shape
    ends = np.arange(count + 1, dtype=np.int32) * np.int32(width)
    return pa.Array.from_buffers(pa.string(), count, [None, pa.py_buffer(ends), pa.py_buffer(characters.ravel())])


def to_text(array: pa.Array) -> pa.Array:
    """Any column as text without surrounding spaces."""
    return pc.utf8_trim_whitespace(array.cast(pa.string()))


def normalized(array: pa.Array, form: Literal["NFC", "NFKC"] = "NFKC") -> pa.Array:
    """`to_text` in a normal form of Unicode. Before its latest releases, Arrow's own leaves accents apart."""
    text = to_text(array)
    if pc.all(pc.string_is_ascii(text), min_count=0).as_py():
        return text
    values, which = distinct(text)
    return from_texts(value and unicodedata.normalize(form, value) for value in values).take(from_numpy(which))


def matches(text: pa.Array, pattern: str) -> Mask:
    return to_mask(pc.match_substring_regex(text, pattern))


def is_among(text: pa.Array, choices: Iterable[str]) -> Mask:
    return to_mask(pc.is_in(text, from_texts(choices)))


def _bits(mask: Mask) -> pa.Buffer:
    return pa.py_buffer(np.packbits(mask, bitorder="little"))


def _values(array: pa.Array, dtype: type[T], null: float) -> NDArray[T]:
    if array.null_count == len(array):
        return np.full(len(array), null, dtype)
    present, data = array.buffers()
    end = array.offset + len(array)
    values = np.frombuffer(data, dtype, end)[array.offset :].copy()
    if array.null_count:
        values[np.unpackbits(np.frombuffer(present, np.uint8), bitorder="little")[array.offset : end] == 0] = null
    return values
