"""An `Aggregator`'s book in a state file.

The file must not grow, so it holds no whole record: only the accounts, the open rounds, and a *tail* of the latest
settled rounds, from which a rule that has changed can learn again.
"""

import contextlib
import datetime
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np

from aggregator.core import trees
from aggregator.core.book import Book
from aggregator.core.rounds import ISSUED, RECORDED, Rounds
from aggregator.errors import InputError
from aggregator.losses import Loss
from aggregator.rules.base import Rule
from aggregator.settings import AggregatorSettings
from aggregator.state import epochs, facts, format1, learned
from streams.store import Fact, Journal, StateFile, pack, unpack
from streams.writer import Place

ACCOUNTS, TAIL = "accounts", "tail"
Versions = Mapping[Hashable, list[dict[str, Any]]]


def save(path: Place, settings: AggregatorSettings, book: Book, tail: Rounds, reissued: Versions) -> None:
    plain, arrays = learned.snapshot(book)
    tables = [*book.keyed.values(), *book.unkeyed]
    posts = {
        "keys": list(map(_encode, book.keyed)),
        "sizes": [rounds.size for rounds in tables],
        "reissued": [[_encode(key), versions] for key, versions in reissued.items()],
    }
    with StateFile(path, format1.upgrade) as file:
        journal = file.emptied("", settings.kind)
        journal.begin(epochs.of_settings(settings))
        journal.append(Fact(ACCOUNTS, pack(plain, learned.accounts(book))))
        journal.append(facts.of_issues(Rounds.concat([book.nothing(), *tables]), book, posts))
        journal.append(facts.of_issues(tail, book)._replace(kind=TAIL))
        journal.keep("rule", pack(plain, arrays))


@contextlib.contextmanager
def opened(path: Place, loss: Loss | None, rule: Rule | None) -> Iterator[tuple[dict[str, Any], Journal]]:
    """The stored settings, with the user's own code in its place, and the journal."""
    with StateFile(path, format1.upgrade, write=False) as file:
        journal = file.existing("", AggregatorSettings.kind)
        yield epochs.with_own_code(AggregatorSettings.respelled(journal.epoch["settings"]), loss, rule), journal


def load(journal: Journal, book: Book) -> tuple[Rounds, Versions]:
    """Fill a new book. Returns its latest settled rounds, and the versions of those that were issued again."""
    stored = {fact.kind: unpack(fact.payload) for fact in journal.read([ACCOUNTS, facts.ISSUES, TAIL])}
    plain, accounts = stored[ACCOUNTS]
    arrays = accounts
    if checkpoint := journal.checkpoint("rule"):
        _position, payload = checkpoint
        _, learned_arrays = unpack(payload)
        arrays = learned_arrays | accounts
    learned.make_room(book.mixer, plain)
    tail = facts.as_issues(*stored[TAIL], book) if TAIL in stored else book.nothing()
    tail.head["role"] = ISSUED
    if not learned.restore(book, plain, arrays):
        _relearn(book, plain, arrays, tail)
    posts, cells = stored[facts.ISSUES]
    rounds = facts.as_issues(posts, cells, book)
    ends = np.cumsum(posts["sizes"], dtype=int)
    tables = [rounds.part(end - size, end).copy() for end, size in zip(ends, posts["sizes"], strict=True)]
    book.has_twins = bool((rounds.head["role"] == RECORDED).any())
    for table in tables:
        book.mixer.assign_banks(table.head)
    book.keyed.update(zip(map(_decode, posts["keys"]), tables, strict=False))
    book.unkeyed.extend(tables[len(posts["keys"]) :])
    return tail, {_decode(key): versions for key, versions in posts["reissued"]}


def _relearn(book: Book, plain: Mapping[str, Any], arrays: Mapping[str, Any], tail: Rounds) -> None:
    """Learn the parts that no longer fit from the tail. Without a tail, a rule's prior favours the better experts."""
    mixer = book.mixer
    has_rule = plain["rule"] == facts.rule_stamp(mixer) and trees.fill(mixer.state, "state", arrays)
    book.relearn(tail)
    learned.restore(book, plain, arrays)  # the parts that do fit have just seen the tail twice
    if has_rule:
        return
    memory = mixer.memory
    memory.counts["rescored"] += 1  # the rule's bound is on its own forecasts alone
    if not tail.size:
        theirs = memory.accounts.loss[0]
        ours = theirs + memory.accounts.regret[0]
        skill = np.divide(ours, theirs, out=np.ones_like(ours), where=theirs > 0).clip(0.01, 100) ** 2
        memory.prior[:] *= skill


def _encode(key: Hashable) -> Any:
    if isinstance(key, tuple):
        return [_encode(part) for part in key]
    if isinstance(key, np.datetime64):
        return {"datetime64": str(key)}
    if isinstance(key, datetime.date):
        return {"datetime" if isinstance(key, datetime.datetime) else "date": key.isoformat()}
    if isinstance(key, str | int | float | np.number | None):
        return key.item() if isinstance(key, np.number) else key
    raise InputError(f"cannot save the key {key!r}: use text, numbers, dates, times or tuples of them")


def _decode(key: Any) -> Hashable:
    if isinstance(key, list):
        return tuple(map(_decode, key))
    if isinstance(key, dict):
        ((kind, text),) = key.items()
        parsers = {"date": datetime.date.fromisoformat, "datetime": datetime.datetime.fromisoformat}
        return parsers[kind](text) if kind in parsers else np.datetime64(text)
    return key  # type: ignore[no-any-return]
