"""The bytes of a file, a pipe or a growing file, and the whole lines of text in them."""

import codecs
import gzip
import os
import select
import shutil
import stat
import tempfile
import time
import weakref
import zlib
from collections.abc import Iterator
from contextlib import suppress
from io import FileIO
from itertools import chain
from pathlib import Path

import numpy as np
from charset_normalizer import from_bytes

from aggregator_errors import InputError

MAX_LINE = 4 << 20  # bytes
GZIP, PARQUET, WORKBOOKS = b"\x1f\x8b", b"PAR1", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
ARROW = b"ARROW1\0"
_POLL_SECONDS = 0.02
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]


class Feed:
    """A complete file can be read again and again. Live input is read once, as it arrives."""

    def __init__(self, path: str, *, follow: bool = False, encoding: str | None = None) -> None:
        self._encoding = _text_encoding(encoding) if encoding else None
        self.name = "standard input" if path == "-" else path
        self._is_utf8 = False
        """Whether a whole pass has shown that."""
        self.restarts = 0
        self.piece_size = 1 << 21
        """The most that is read at once."""
        place = None if path == "-" else Path(path)
        try:
            self.file = _open(place)
        except OSError as refusal:
            raise InputError(f"cannot read {self.name}: {refusal.strerror}") from None
        regular = stat.S_ISREG(os.fstat(self.file.fileno()).st_mode)
        self.live = follow or not regular
        self._arriving: Iterator[bytes] = iter(())
        if self.live:
            self._arriving = self._follow(place) if regular else self._drain()
            self.head = b""
            for piece in self._arriving:
                self.head += piece
                if b"\n" in self.head or b"\r" in self.head or len(self.head) > MAX_LINE:
                    break
            self._arriving = chain([self.head], self._arriving)
            if self.head.startswith((GZIP, PARQUET, ARROW, *WORKBOOKS)):
                if regular:
                    raise InputError(f"{self.name} is not plain text, so it cannot be followed: drop --follow")
                self._spool()
        if not self.live:
            self._start = self.file.tell()
            self._zipped = self.file.read(2) == GZIP
            self.head = next(self._pieces(), b"")

    def progress(self) -> float | None:
        return None if self.live else float(self.file.tell() / max(os.fstat(self.file.fileno()).st_size, 1))

    def blocks(self, *, quotes: bool) -> Iterator[bytes]:
        """Whole lines in UTF-8, as many as have arrived. With `quotes`, a line break in quotes ends no line."""
        pending, restarts = b"", self.restarts
        for piece in self._utf8():
            if restarts != self.restarts:
                pending, restarts = b"", self.restarts
            text = pending + piece if pending else piece.removeprefix(codecs.BOM_UTF8)
            end = _last_line_end(text, quotes)
            if len(text) > MAX_LINE and not (end and any(text.find(mark, 0, MAX_LINE) >= 0 for mark in b"\n\r")):
                raise InputError(
                    f"{self.name}: the line that begins {text[:40].decode(errors='replace')!r} is over the limit of "
                    f"{MAX_LINE >> 20} MiB. Look for a quote that is never closed, or for lost line breaks"
                )
            pending = text[end:]
            if end:
                yield text[:end]
        if pending:
            pending = pending.rstrip(b"\r") + b"\n"
            if _last_line_end(pending, quotes) < len(pending):
                start = pending[:40].decode(errors="replace")
                raise InputError(f"{self.name}: close the quote in the line that begins {start!r}")
            yield pending

    def _utf8(self) -> Iterator[bytes]:
        encoding = self._encoding or _guess_encoding(self.head)
        if self._is_utf8:
            yield from self._pieces()
            return
        decoder, lines = codecs.getincrementaldecoder(encoding)(), 1
        for piece in chain(self._pieces(), [b""]):
            if encoding == "utf-8" and piece.isascii() and not decoder.getstate()[0]:
                text = piece  # decoding would take as long as parsing
            else:
                try:
                    text = decoder.decode(piece, final=not piece).encode()
                except UnicodeDecodeError as error:
                    if b"\0" in self.head[:4096] and not self._encoding and encoding == "utf-8":
                        raise not_a_table(self.name) from None
                    lines += error.object[: error.start].count(b"\n")
                    raise InputError(
                        f"{self.name}, line {lines}: the text is not {encoding}. Name its encoding, as in "
                        "--encoding cp1252, or save it as UTF-8"
                    ) from None
            lines += int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))
            yield text
        self._is_utf8 = encoding == "utf-8"

    def _pieces(self) -> Iterator[bytes]:
        if self.live:
            yield from self._arriving
            return
        self.file.seek(self._start)
        file = gzip.GzipFile(fileobj=self.file) if self._zipped else self.file
        try:
            yield from iter(lambda: file.read(self.piece_size), b"")
        except (EOFError, zlib.error, gzip.BadGzipFile) as damage:
            raise InputError(f"{self.name} is damaged or cut short ({damage}): fetch it again") from None

    def _drain(self) -> Iterator[bytes]:
        """Wait for a pipe's next bytes, then take all else that is there already."""
        while piece := bytearray(self.file.read(1 << 16)):
            while len(piece) < self.piece_size and _ready(self.file) and (more := self.file.read(1 << 16)):
                piece += more
            yield bytes(piece)

    def _follow(self, path: Path | None) -> Iterator[bytes]:
        """Read on as a file grows, and from the top once it has been truncated or replaced."""
        tail = b""
        while True:
            replaced = path is not None and _replaced(path, self.file)  # asked first, so that no last row is missed
            self.file.seek(-len(tail), os.SEEK_CUR)
            intact = self.file.read(len(tail)) == tail
            if intact and (piece := self.file.read(self.piece_size)):
                tail = (tail + piece[-256:])[-256:]
                yield piece
            elif replaced or not intact:
                if replaced:
                    self.file = _open(path)
                self.file.seek(0)
                tail = b""
                self.restarts += 1
            else:
                time.sleep(_POLL_SECONDS)

    def _spool(self) -> None:
        """A packed format is of use only once it is whole, so a pipe of it goes to a temporary file."""
        with tempfile.TemporaryFile() as copy:
            copy.write(self.head)
            shutil.copyfileobj(self.file, copy)
            copy.seek(0)
            self.file, self.live = _kept(copy.fileno()), False


def _open(path: Path | None) -> FileIO:
    """A file, or standard input, that stays open for as long as anything reads from it."""
    with FileIO(path or 0, closefd=path is not None) as file:
        return _kept(file.fileno())


def _kept(descriptor: int) -> FileIO:
    """A copy of an open file, which closes when nothing refers to it any more."""
    file = FileIO(os.dup(descriptor), closefd=False)
    weakref.finalize(file, os.close, file.fileno())
    return file


def not_a_table(name: str) -> InputError:
    return InputError(f"{name} is not a table: give CSV in UTF-8, JSON Lines, Parquet or a workbook")


def _guess_encoding(head: bytes) -> str:
    sample = head[: 1 << 16].rstrip(bytes(range(128, 256)))  # not to end in half a character
    match = from_bytes(sample, cp_isolation=_ENCODINGS, threshold=1).best()
    return codecs.lookup(match.encoding if match else "utf-8").name


def _text_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise InputError(f"--encoding takes the name of a text encoding, such as cp1252, not {name!r}") from None
    return codecs.lookup(name).name


def _last_line_end(text: bytes, quotes: bool) -> int:
    """Where the last whole line ends, or 0."""
    end = len(text)
    while True:
        newline = text.rfind(b"\n", 0, end)
        end = max(newline, text.rfind(b"\r", newline + 1, max(end - 1, 0))) + 1  # a last CR may be half of CR LF
        if not quotes or b'"' not in text or text.count(b'"', 0, end) % 2 == 0:
            return end
        opening = text[:end].replace(b'""', b"__").rfind(b'"')
        if opening and text[opening - 1] not in b",;\t|\r\n":  # a stray quote, as in 5" pipe
            return end
        end = opening


def _ready(file: FileIO) -> bool:
    with suppress(OSError):  # Windows cannot ask this of a pipe
        return bool(select.select([file], [], [], 0)[0])
    return False


def _replaced(path: Path, file: FileIO) -> bool:
    with suppress(FileNotFoundError):
        new = path.stat()
        return new.st_size > 0 and not os.path.samestat(new, os.fstat(file.fileno()))
    return False
