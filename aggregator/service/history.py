"""What can be read from the facts of a stream of posted forecasts: its future, one key and its export."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from aggregator.core.book import Book
from aggregator.core.intervals import interval_names
from aggregator.core.rounds import Rounds
from aggregator.output.columns import Columns, expert_column
from aggregator.output.explain import explain_levels
from aggregator.service.bodies import Refusal
from aggregator.service.posts import Past
from aggregator.state import facts
from streams.arrow import from_texts
from streams.store import Fact, Journal, unpack
from streams.store.base import PAGE

MAX_UPCOMING, UPCOMING_FACTS = 1000, 2048


def upcoming(journal: Journal, book: Book, oldest: int) -> list[dict[str, Any]]:
    """The rounds from this one on that wait for their outcome, among those of the latest facts."""
    waiting: dict[str, None] = {}
    for fact in journal.read([facts.ISSUES, facts.OUTCOMES], start=max(journal.position - UPCOMING_FACTS, 0)):
        for key in unpack(fact.payload)[0]["keys"]:
            if fact.kind == facts.ISSUES:
                waiting[key] = None
            else:
                waiting.pop(key, None)
    keys = list(waiting)[-MAX_UPCOMING:]
    past = Past(journal, book, keys)
    rounds = past.issued(keys)
    head = rounds.head
    columns = {"round": head["time"], "lead": head["lead"], "forecast": head["forecast"]}
    if book.mixer.taus:
        columns["quantile"] = head["tau"]
    columns.update(zip(interval_names(book.mixer.levels), rounds.bounds.T, strict=True))
    rows = zip(past.keys_of_rows(keys), *(column.tolist() for column in columns.values()), strict=True)
    records = (dict(zip(["key", *columns], row, strict=True)) for row in rows)
    return [record for record in records if record["round"] >= oldest]


def explanation(journal: Journal, book: Book, key: str) -> dict[str, Any]:
    past, mixer = Past(journal, book, [key]), book.mixer
    if not past.issues.last:
        raise Refusal(404, f"key: no forecast was issued for {key!r}")
    issues = [
        {"revision": revision, "lead": int(past.rounds.head["lead"][rows[0]])}
        | explain_levels(past.rounds.take(np.array(rows)), mixer.names[: past.experts[rows[0]]], mixer.levels)
        for revision, rows in past.issues.all[key].items()
    ]
    outcomes = [
        {"revision": revision, "y": float(past.records["y"][rows[0]]), "loss": float(past.records["loss"][rows].mean())}
        for revision, rows in past.outcomes.all.get(key, {}).items()
    ]
    return {"key": key, **issues[-1], "issues": issues, "outcomes": outcomes}


def export(journal: Journal, book: Book, issues: Iterator[Fact]) -> Iterator[Columns]:
    """A row for each issue. Its `origin` and `time` number the issue and the outcome, which gives their order."""
    names, has_levels = list(book.mixer.names), bool(book.mixer.taus)
    yield _columns(journal, book, [], names, has_levels)
    while page := [unpack(fact.payload) for fact in itertools.islice(issues, PAGE)]:
        yield _columns(journal, book, page, names, has_levels)


def _columns(journal: Journal, book: Book, page: list[Any], names: list[str], has_levels: bool) -> Columns:
    keys = [key for plain, _ in page for key in plain["keys"]]
    revisions = [revision for plain, _ in page for revision in plain["revisions"]]
    rounds = Rounds.concat([book.nothing(), *(facts.as_issues(plain, arrays, book) for plain, arrays in page)])
    head, past = rounds.head, Past(journal, book, list(dict.fromkeys(keys)))
    time, (y, revised) = head["origin"] + 1, np.full((2, len(keys)), np.nan)
    outcomes = past.records[["known", "y"]].tolist()
    for i, (key, revision) in enumerate(zip(keys, revisions, strict=True)):
        if key in past.outcomes.last and revision == max(past.issues.all[key]):
            first, *later = (outcomes[rows[0]] for rows in past.outcomes.all[key].values())
            time[i], y[i] = first
            revised[i] = later[-1][1] if later else np.nan
    # The prefix keeps `replay` from taking keys for times or forecasts.
    columns = {"key": from_texts([f"key:{key}" for key in keys]), "origin": head["origin"].copy(), "time": time}
    columns |= {"lead": head["lead"].astype(np.int64)} | ({"quantile": head["tau"].copy()} if has_levels else {})
    columns |= {"y": y, "revised_y": revised, "forecast": head["forecast"].copy()}
    columns |= zip(interval_names(book.mixer.levels), rounds.bounds.T.copy(), strict=True)
    for name, values in zip(names, rounds.given.T.copy(), strict=False):
        columns[expert_column(name, columns)] = values
    return columns
