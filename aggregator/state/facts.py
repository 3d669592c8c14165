"""Facts as payloads: observations, issues and outcomes. Experts, intervals and rivals are found by name.

A later release may add fields and arrays. It never gives a name another meaning.
"""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from aggregator.core.book import Book, Update
from aggregator.core.mixer import Mixer
from aggregator.core.rounds import HEAD, ISSUED, RECORDED, REPEATED, Records, Rounds, blank_heads
from aggregator.engine.events import EARLY_ROWS, Arrival
from aggregator.errors import InputError
from aggregator.numerics import Floats
from streams.store import Fact, Journal, pack, unpack
from streams.table import Batch

OBSERVATIONS, ISSUES, OUTCOMES, REVISIONS, SUPERSEDED = KINDS = (
    "observations",
    "issues",
    "outcomes",
    "revisions",
    "superseded",
)
OUTCOME = np.dtype([(name, HEAD[name]) for name in ("serial", "known", "y", "loss", "suspect", "role")])
_BATCH_ARRAYS = "times", "rows", "repeated"


class Facts(Protocol):
    """One series' facts."""

    def read(self, kind: str) -> Iterator[bytes]: ...

    def extend(self, facts: Iterable[Fact]) -> None: ...


class InJournal(NamedTuple):
    journal: Journal
    series: str

    def read(self, kind: str) -> Iterator[bytes]:
        return (fact.payload for fact in self.journal.read([kind], self.series))

    def extend(self, facts: Iterable[Fact]) -> None:
        for fact in facts:
            self.journal.append(fact, self.series)


class InMemory:
    """Facts for a worker, which has no store: those that it was sent, and the `new` ones for the parent to commit."""

    def __init__(self, stored: Iterable[Fact] = (), earlier: Facts | None = None) -> None:
        self.stored, self.new, self.earlier = list(stored), list[Fact](), earlier

    def read(self, kind: str) -> Iterator[bytes]:
        own = [fact.payload for fact in (*self.stored, *self.new) if fact.kind == kind]
        return itertools.chain(self.earlier.read(kind) if self.earlier else (), own)

    def extend(self, facts: Iterable[Fact]) -> None:
        self.new += facts


def of_series(pending: Sequence[Arrival | Update], book: Book) -> Iterator[Fact]:
    """The facts of some arrivals and updates. Many small ones are stored together."""
    yield from _of_arrivals([one for one in pending if isinstance(one, Arrival)])
    if updates := [one for one in pending if isinstance(one, Update)]:
        yield from _of_updates(updates, book)


def _of_arrivals(arrivals: list[Arrival]) -> Iterator[Fact]:
    for kind, alike in itertools.groupby(arrivals, lambda arrival: arrival.kind):
        batches = [arrival.batch for arrival in alike]
        # The first live batches stay apart: while a series' step may prove finer, it matters how its rows were cut.
        if kind == "live" and len(batches) > EARLY_ROWS:
            batches[EARLY_ROWS:] = [Batch.concat(batches[EARLY_ROWS:])]
        for batch in batches:
            yield of_arrival(Arrival(kind, batch))


def _of_updates(updates: list[Update], book: Book) -> Iterator[Fact]:
    if (issued := Rounds.concat([update.issued for update in updates])).size:
        yield of_issues(issued, book)
    outcomes = []
    for update in updates:
        outcomes.append(update.scored)
        if update.amended.size:  # a withdrawal is stored in its turn among the outcomes, as a blank one
            outcomes.append(update.amended.where(np.isnan(update.amended.head["y"])))
    parts = {
        OUTCOMES: outcomes,
        REVISIONS: [update.amended for update in updates],
        SUPERSEDED: [update.superseded for update in updates],
    }
    for kind, tables in parts.items():
        if (rounds := Rounds.concat(tables)).size:
            yield of_outcomes(kind, rounds.head, {"revised": book.revisions})


def of_arrival(arrival: Arrival) -> Fact:
    kind, batch = arrival
    arrays = {name: getattr(batch, name) for name in _BATCH_ARRAYS}
    arrays |= {f"column:{name}": values for name, values in batch.columns.items()}
    return Fact(OBSERVATIONS, pack({"kind": kind}, arrays), *span(batch.times))


def as_arrival(payload: bytes) -> Arrival:
    plain, arrays = unpack(payload)
    times, rows, repeated = (arrays.pop(name) for name in _BATCH_ARRAYS)
    columns = {name.removeprefix("column:"): values for name, values in arrays.items()}
    return Arrival(plain["kind"], Batch(times, columns, rows, repeated))


def of_issues(rounds: Rounds, book: Book, posts: Mapping[str, Any] | None = None) -> Fact:
    """`posts` are the keys of posted rounds. Those are read back to be learned from, so the rule's notes go too."""
    mixer = book.mixer
    plain: dict[str, Any] = {"experts": mixer.names[: rounds.given.shape[1]]}
    arrays = {"head": rounds.head, "value": rounds.given, "confidence": rounds.trust, "weight": rounds.weights}
    arrays["status"] = rounds.status
    if mixer.bound_names:
        plain["bounds"], arrays["bounds"] = mixer.bound_names, rounds.bounds
    if book.scorecard.rivals:
        plain["rivals"], arrays["rivals"] = book.scorecard.rivals, rounds.rivals
    if posts is None:
        return Fact(ISSUES, pack(plain, arrays), *span(rounds.head["time"]))
    plain |= {"rule": rule_stamp(mixer), **posts}
    return Fact(ISSUES, pack(plain, arrays | {"notes": rounds.notes}, compress=False))


def as_issues(plain: Mapping[str, Any], arrays: Mapping[str, Any], book: Book) -> Rounds:
    """Stored rounds in a book's columns. The book enrols their experts.

    Rounds without the notes of the book's own rule cannot be learned from as they are, and get the role `RECORDED`.
    """
    mixer, names, count = book.mixer, plain["experts"], len(arrays["head"])
    head = _as_head(arrays["head"])
    cells = [arrays[name] for name in ("value", "confidence", "weight", "status")]
    shapes_fit = all(one.shape == (count, len(names)) for one in cells)
    if not shapes_fit or [one.dtype.char for one in cells] != list("dddB"):  # three of floats, and one of bytes
        raise InputError("the state is damaged: some rounds do not fit their experts; restore it from a backup")
    if names != mixer.names:
        columns = mixer.enrol(names)
        blanks = np.nan, 0.0, 0.0, 0
        cells = [_spread(one, columns, len(mixer.names), blank) for one, blank in zip(cells, blanks, strict=True)]
    notes = arrays.get("notes")
    if plain.get("rule") == rule_stamp(mixer) and notes is not None and notes.shape == (count, mixer.rule.notes):
        head["role"], notes = ISSUED, np.asarray(notes, float)
    else:
        head["role"], notes = RECORDED, np.zeros((count, mixer.rule.notes))
    head["suspect"] = 0
    bounds = _by_name(plain, arrays, "bounds", mixer.bound_names)
    return Rounds._make([head, *cells, notes, bounds, _by_name(plain, arrays, "rivals", book.scorecard.rivals)])


def of_outcomes(kind: str, head: Records, plain: Mapping[str, Any]) -> Fact:
    outcomes = np.empty(len(head), OUTCOME)
    for name in OUTCOME.names or ():
        outcomes[name] = head[name]
    return Fact(kind, pack(plain, {"outcomes": outcomes}))


def give_outcomes(head: Records, outcomes: Records) -> None:
    head["y"], head["loss"], head["suspect"] = outcomes["y"], outcomes["loss"], outcomes["suspect"] != 0
    head["known"] = outcomes["known"]
    head["role"][outcomes["role"] == REPEATED] = REPEATED


def rule_stamp(mixer: Mixer) -> str:
    """What must be the same for a rule's stored state and notes to be used."""
    return f"{mixer.rule.name} {mixer.rule.version}" + (f" era {mixer.era}" if mixer.era else "")


def span(times: Any) -> tuple[int, int] | tuple[None, None]:
    return (int(times.min()), int(times.max())) if len(times) else (None, None)


def _as_head(stored: Records) -> Records:
    """Stored heads in today's fields. Those that they lack are blank."""
    if stored.dtype == HEAD:
        return stored
    head = blank_heads(len(stored))
    for name in set(HEAD.names or ()) & set(stored.dtype.names or ()):
        head[name] = stored[name]
    return head


def _spread(cells: Any, columns: list[int], width: int, blank: float) -> Any:
    wide = np.full((len(cells), width), blank, cells.dtype)
    wide[:, columns] = cells
    return wide


def _by_name(plain: Mapping[str, Any], arrays: Mapping[str, Any], part: str, wanted: list[str]) -> Floats:
    """The wanted columns of a stored array, such as the bounds, with NaN for those that it lacks."""
    found, stored = np.empty((len(arrays["head"]), len(wanted))), plain.get(part, [])
    for column, name in enumerate(wanted):
        found[:, column] = arrays[part][:, stored.index(name)] if name in stored else np.nan
    return found
