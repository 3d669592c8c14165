"""What a mixer has learned, as named arrays: a checkpoint that holds no code, and so may lie in a store."""

from collections.abc import Mapping
from typing import Any

from aggregator.core import trees
from aggregator.core.book import Book
from aggregator.core.mixer import MAX_LEADS, MAX_LEVELS, Mixer
from aggregator.errors import InputError
from aggregator.state.facts import rule_stamp

Arrays = Mapping[str, Any]


def snapshot(book: Book) -> tuple[dict[str, Any], dict[str, Any]]:
    """Plain data and named arrays, which `restore` takes."""
    mixer = book.mixer
    plain = {
        "rule": rule_stamp(mixer),
        "experts": mixer.names,
        "taus": mixer.taus,
        "banks": list(mixer.banks),
        "quantiles": list(book.scorecard.quantiles.items()),
        "issued": book.issued,
        "revised": book.revisions,
    }
    return plain, _named(_learned(mixer) | _accounts(book))


def restore(book: Book, plain: Mapping[str, Any], arrays: Arrays) -> bool:
    """Give a book each part that still fits. Returns whether all did."""
    mixer = book.mixer
    make_room(mixer, plain)
    mixer.widen_intervals(max(len(arrays.get("intervals.leads", ())), mixer.intervals.leads.size))
    parts = _learned(mixer) | _accounts(book)
    is_other_rule = plain["rule"] != rule_stamp(mixer)
    if is_other_rule:
        del parts["state"]
    fits = [trees.fill(part, name, arrays) for name, part in parts.items()]
    book.scorecard.quantiles = dict(plain["quantiles"])
    book.issued, book.revisions = plain["issued"], plain["revised"]
    if not 0 <= mixer.memory.counts["latest_bank"][0] < max(len(mixer.banks), 1):
        raise InputError("the saved state is damaged: it names a lead that it does not hold")
    return all(fits) and not is_other_rule


def make_room(mixer: Mixer, plain: Mapping[str, Any]) -> None:
    """Enrol a snapshot's experts, levels and leads, so that the mixer's arrays have the snapshot's shapes."""
    mixer.enrol(plain["experts"])
    for tau in plain["taus"]:
        mixer.enrol_level(tau)
    mixer.open_banks((int(lead), float(tau)) for lead, tau in plain["banks"][: MAX_LEADS * MAX_LEVELS])


def accounts(book: Book) -> dict[str, Any]:
    return _named(_accounts(book))


def _learned(mixer: Mixer) -> dict[str, Any]:
    memory = {
        f"memory.{name}": getattr(mixer.memory, name)
        for name in ("guard", "counts", "mass", "prior", "latest", "apart")
    }
    return {"state": mixer.state, "intervals": mixer.intervals} | memory


def _accounts(book: Book) -> dict[str, Any]:
    memory, scorecard = book.mixer.memory, book.scorecard
    rivals = {"rivals": scorecard.memory.accounts} if scorecard.rivals else {}
    return {"memory.accounts": memory.accounts, "memory.wild": memory.wild, "coverage": scorecard.intervals} | rivals


def _named(parts: Mapping[str, Any]) -> dict[str, Any]:
    return dict(pair for name, part in parts.items() for pair in trees.named_arrays(part, name))
