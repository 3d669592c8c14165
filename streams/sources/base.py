"""What every kind of input comes down to: named columns of cells, a chunk at a time."""

import unicodedata
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

import pyarrow as pa

from aggregator_errors import InputError
from streams.arrow import Ints, Mask, from_numpy

MAX_COLUMNS = 20_000
UNNAMED = "Unnamed: "
SHORT_LOOK, LONG_LOOK = 200, 2000
"""How many first rows show what kind a column is, and how many show its pattern."""


class NoRows(InputError):
    def __init__(self, name: str, columns: Sequence[str] = ()) -> None:
        super().__init__(name, columns)
        self.name, self.columns = name, columns

    def __str__(self) -> str:
        return f"{self.name} has no rows of data: it needs a header and at least one row"


@dataclass
class Chunk:
    columns: dict[str, pa.Array]
    lines: Ints
    """Where each row stands in the input, counting from 1."""

    def __len__(self) -> int:
        return len(self.lines)

    def where(self, keep: Mask) -> "Chunk":
        if keep.all():
            return self
        mask = from_numpy(keep)
        return Chunk({name: cells.filter(mask) for name, cells in self.columns.items()}, self.lines[keep])

    def head(self, count: int) -> "Chunk":
        return Chunk({name: cells[:count] for name, cells in self.columns.items()}, self.lines[:count])


class Source(ABC):
    name: str
    sample: Chunk
    """The first rows, with every column, as text unless the format has types."""
    notes: list[str]
    live = False
    separator = ","
    escapes = False
    """Whether an apostrophe may have been put before text that a spreadsheet would take for a formula."""
    unit = "line"
    """What messages call a row."""
    restarts = 0
    """How often a followed file has begun again."""

    @abstractmethod
    def chunks(self, names: Sequence[str], floats: Collection[str] = ()) -> Iterator[Chunk]:
        """The named columns, from the first row on. Those in `floats` may come as numbers where they are plain ones."""

    @abstractmethod
    def progress(self) -> float | None:
        """The share of the input that the latest pass has read."""

    def place(self, line: int) -> str:
        return f"{self.name}, {self.unit} {line}"

    def find(self, name: str) -> str:
        """The column that a user means by `name`, whatever its letter case."""
        names = self.sample.columns
        found = [name] if name in names else [column for column in names if folded(column) == folded(name)]
        if len(found) == 1:
            return found[0]
        close = found or get_close_matches(name, list(names)[:1000], n=1)
        hint = f"Did you mean {close[0]!r}? " if close else ""
        raise InputError(f"{self.name} has no column {name!r}. {hint}Its columns are {listing(names)}")

    def find_given(self, name: str | None) -> str | None:
        """The same for a name that may be left out."""
        return None if name is None else self.find(name)

    def note(self, note: str) -> None:
        """Say something about the input, once."""
        if note not in self.notes:
            self.notes.append(note)

    def _distinct_names(self, header: Sequence[str]) -> list[str]:
        """A name of its own for each column, given as pandas would."""
        if len(header) > MAX_COLUMNS:
            raise InputError(f"{self.name} has {len(header):,} columns: keep at most {MAX_COLUMNS:,}")
        names, taken, repeats = [], set(), Counter[str]()
        for position, cell in enumerate(header):
            name = first = unicodedata.normalize("NFC", " ".join(cell.split())) or f"{UNNAMED}{position}"
            while name in taken:
                repeats[first] += 1
                name = f"{first}.{repeats[first]}"
            names.append(name)
            taken.add(name)
        if repeats:
            self.notes.append(f"several columns are named {listing(repeats)}: the later ones end in .1, .2 and so on")
        return names


def folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def listing(names: Iterable[str], most: int = 12) -> str:
    names = list(names)
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(quoted, names[:most])) + more


def quoted(cell: object) -> str:
    """A user's text for a message: short, and with control characters spelled out."""
    text = "" if cell is None else str(cell)
    return repr(text if len(text) <= 70 else text[:67] + "...")
