"""Converts a store of format 1 to today's. The types of format 1 are written out here, and must never change."""

import datetime
import itertools
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from streams.store import Fact, Journal, pack, unpack
from streams.store.base import Format1
from streams.time.clock import Clock

_WHOLE = [(name, "i8") for name in ("origin", "time", "known", "newest", "row")]
_WHOLE += [(name, "i4") for name in ("lead", "bank", "levels", "present")] + [("version", "i8"), ("suspect", "i8")]
_REAL = [(name, "f8") for name in ("low", "high", "mean", "mixed", "forecast", "offset", "loss", "clipped", "tau", "y")]
HEAD = np.dtype(_WHOLE + _REAL)
_NUMBERED = np.dtype([*_WHOLE, *_REAL, ("serial", "i8")])
_OUTCOME = np.dtype([("serial", "i8"), ("known", "i8"), ("y", "f8"), ("loss", "f8"), ("suspect", "i4"), ("role", "i4")])
_RAISED, _REPEATED = 1, 3
Plain = dict[str, Any]


def upgrade(old: Format1) -> None:
    journals = {journal.name: journal for journal in old.journals()}
    for name, journal in journals.items():
        if journal.kind == "aggregator":
            _aggregator(old, journal)
        elif journal.kind == "posted":
            _posted(old, journal)
        elif journal.kind == "pooled":
            _pooled(old, journal)
        elif name == "":
            _job(old, journal, journals)
    for name, journal in journals.items():
        if name and journal.kind in ("run", "replay"):
            journal.delete()


def _begin(journal: Journal, settings: Plain, layout: Plain | None = None) -> None:
    epoch = {"release": "0.1.0", "settings": settings}
    journal.begin(epoch | {"layout": layout, "own_code": "unknown"} if layout else epoch)


def _settings(options: Plain) -> Plain:
    """Format 1 stored most options as `str` writes them."""
    settings = options | {"rule": options["rule"] if options["rule"][1:] else options["rule"][0]}
    settings["borrow"] = {"True": True, "False": False}.get(options["borrow"])
    for name in options.keys() & {"horizon", "every", "delay", "step", "block"}:
        if match := re.fullmatch(r"(?:(-?\d+) days?,? \+?)?(\d+):(\d\d):([\d.]+)", options[name] or ""):
            days, hours, minutes, seconds = map(float, match.groups("0"))
            length = datetime.timedelta(days, seconds, hours=hours, minutes=minutes)
            settings[name] = f"{length // datetime.timedelta(microseconds=1)}us"
    return settings


def _job(old: Format1, journal: Journal, journals: Mapping[str, Journal]) -> None:
    stored = journal.epoch
    settings, names, rows = _settings(stored["options"]), list[str](), 0
    _begin(journal, settings, stored["layout"])
    for _, payload in old.entries(journal, "common"):
        plain = unpack(payload)[0]
        names, rows = names + plain["series"], rows + plain["rows"]
    members = {name: journals[f"series:{name}"] for name in names if f"series:{name}" in journals}
    for name, member in members.items() if settings["series"] else [("", journal)]:
        for fact in _series(old, member, settings, stored["layout"]):
            journal.append(fact, name)
    steps = {name: member.epoch["layout"]["clock"]["step"] for name, member in members.items()}
    journal.append(Fact("series", json.dumps(steps).encode()))
    journal.append(Fact("input", json.dumps({"rows": rows, "spelling": {}, "series": []}).encode()))


def _series(old: Format1, journal: Journal, settings: Plain, layout: Plain) -> Iterator[Fact]:
    for _, payload in old.entries(journal, "arrival"):
        plain, arrays = unpack(payload)
        if plain["kind"] != "tilts":
            yield Fact("observations", payload, *_span(arrays["times"]))
    rivals = [*(settings["rule"][1:] if isinstance(settings["rule"], list) else ()), *layout["baselines"]]
    issued = [np.empty(0, HEAD)]
    for _, payload in old.entries(journal, "issued"):
        plain, arrays = unpack(payload)
        plain |= {"bounds": _bounds(settings["levels"]), "rivals": rivals}
        status = np.zeros(arrays["given"].shape, np.uint8)
        if journal.kind != "replay":
            status[np.isposinf(arrays["given"])] = _RAISED
            arrays["given"][status == _RAISED] = np.nan
        rounds = _rounds(arrays, sum(map(len, issued))) | {"status": status, "rivals": arrays["rivals"]}
        yield Fact("issues", pack(plain, rounds), *_span(arrays["head"]["time"]))
        issued.append(arrays["head"])
    yield from _outcomes(old, journal, np.concatenate(issued))


def _outcomes(old: Format1, journal: Journal, issued: Any) -> Iterator[Fact]:
    """Format 1 knew a round by its row, origin, time and lead. A run that began again may have issued it twice."""
    serials: dict[tuple[int, ...], list[int]] = {}
    fields = ["row", "origin", "time", "lead"] if journal.kind == "replay" else ["origin", "time", "lead"]
    for serial, key in enumerate(issued[fields].tolist()):
        serials.setdefault(key, []).append(serial)
    y, revised = np.full(len(issued), np.nan), 0
    for kind, new_kind in ("scored", "outcomes"), ("amended", "revisions"):
        for _, payload in old.entries(journal, kind):
            head = unpack(payload)[1]["head"]
            outcomes = _outcome(head)
            found = np.array([serials[key][-1] for key in head[fields].tolist()])
            outcomes["serial"] = found
            is_first = head["row"] >= 0  # and not the second outcome of autumn's repeated hour
            outcomes["role"][~is_first] = _REPEATED
            if kind == "scored":
                # Of a round that was issued twice, the second's outcome stands.
                is_new = ~is_first | np.isnan(y[found])
                outcomes, head, found, is_first = outcomes[is_new], head[is_new], found[is_new], is_first[is_new]
            else:
                changed = np.isfinite(y[found]) & (y[found] != head["y"])
                revised += np.unique(head["row" if journal.kind == "replay" else "time"][changed]).size
                is_first &= np.isfinite(y[found])
            y[found[is_first]] = head["y"][is_first]
            yield Fact(new_kind, pack({"revised": revised}, {"outcomes": outcomes}))
    if twice := [serial for alike in serials.values() for serial in alike[:-1]]:
        superseded = np.zeros(len(twice), _OUTCOME)
        superseded["serial"] = twice
        yield Fact("superseded", pack({"revised": revised}, {"outcomes": superseded}))


def _pooled(old: Format1, journal: Journal) -> None:
    stored = journal.epoch
    if "layout" not in stored:
        _begin(journal, stored)
        return
    settings, clock = _settings(stored["options"]), Clock(**stored["layout"]["clock"])
    _begin(journal, settings, stored["layout"])
    for fact in _series(old, journal, settings, stored["layout"]):
        journal.append(fact)
    for _, payload in old.entries(journal, "writes"):
        posts = unpack(payload)[0]
        for post in posts:
            firsts = {clock.parse(one["origin"]): clock.parse(one["time"]) for one in post.pop("answer")[::-1]}
            post["issues"] = sorted(firsts.items())
            post["key"] += " "
        journal.append(Fact("posts", pack(posts, {})), keys=list({post["key"] for post in posts}))
    journal.append(Fact("input", json.dumps({"rows": 0, "spelling": {}, "series": []}).encode()))


def _posted(old: Format1, journal: Journal) -> None:
    settings, names, count = journal.epoch, list[str](), 0
    bounds, snapshots = _bounds(settings["levels"]), dict(old.entries(journal, "snapshot"))
    _begin(journal, settings)
    for position, payload in old.entries(journal, "writes"):
        plain, arrays = unpack(payload)
        names, cells = names + plain["joined"], arrays["cells"]
        # A round is one row of floats: its head, three cells for each expert, the rule's notes and the bounds.
        widths = [HEAD.itemsize // 8, *[plain["experts"]] * 3]
        widths += [cells.shape[1] - sum(widths) - len(bounds), len(bounds)]
        parts = (cells[:, start:stop].copy() for start, stop in itertools.pairwise([0, *np.cumsum(widths)]))
        arrays = dict(zip(("head", "given", "trust", "weights", "notes", "bounds"), parts, strict=True))
        head = arrays["head"] = arrays["head"].ravel().view(HEAD)
        posts = {"keys": plain["keys"], "revisions": head["row"].tolist()}
        if plain["event"] == "issued":
            posts |= {"experts": names[: plain["experts"]], "bounds": bounds, "rule": _stamp(settings["rule"])}
            fact = Fact("issues", pack(posts, _rounds(arrays, count) | {"notes": arrays["notes"]}))
            count += len(head)
        else:
            kind = "outcomes" if plain["event"] == "scored" else "revisions"
            fact = Fact(kind, pack(posts, {"outcomes": _outcome(head)}))
        journal.append(fact, keys=plain["keys"])
        if snapshot := snapshots.get(position + 1):
            (mixer, counts), arrays = unpack(snapshot)
            plain = _learned(mixer) | {"issued": count, "revised": counts["revisions"]}
            journal.keep("book", pack(plain | {"rounds": counts["rounds"], "events": counts["events"]}, arrays))


def _aggregator(old: Format1, journal: Journal) -> None:
    ((_, payload),) = old.entries(journal, "snapshot")
    stored, arrays = unpack(payload)
    _begin(journal, {name: stored[name] for name in ("rule", "loss", "prior", "levels", "max_open")})
    plain = _learned(stored)
    accounts = {name: array for name, array in arrays.items() if name.startswith(("memory.accounts", "memory.wild"))}
    journal.append(Fact("accounts", pack(plain, accounts | {"coverage": np.zeros((4, len(stored["levels"])))})))
    opened = {name.removeprefix("open."): arrays.pop(name) for name in list(arrays) if name.startswith("open.")}
    posts = {name: stored[name] for name in ("keys", "sizes", "reissued")}
    posts |= {"experts": stored["names"], "bounds": _bounds(stored["levels"]), "rule": plain["rule"]}
    journal.append(Fact("issues", pack(posts, _rounds(opened, 0) | {"notes": opened["notes"]})))
    journal.keep("rule", pack(plain, arrays))


def _learned(stored: Plain) -> Plain:
    taus = stored["taus"]
    banks = [[1, tau] for tau in taus] + [[bank + 1, 0.0] for bank in range(len(taus), min(stored["banks"], 512))]
    plain = {"rule": _stamp(stored["rule"]), "experts": stored["names"], "taus": taus, "banks": banks}
    return plain | {"quantiles": [], "issued": 0, "revised": 0}


def _stamp(rule: str) -> str:
    return f"{rule.partition(':')[0]} 1"


def _rounds(arrays: Mapping[str, Any], first: int) -> Plain:
    head = np.zeros(len(arrays["head"]), _NUMBERED)
    for name in HEAD.names or ():
        head[name] = arrays["head"][name]
    head["serial"] = first + np.arange(len(head))
    cells = {"value": arrays["given"], "confidence": arrays["trust"], "weight": arrays["weights"]}
    return {"head": head, **cells, "status": np.zeros(arrays["given"].shape, np.uint8), "bounds": arrays["bounds"]}


def _outcome(head: Any) -> Any:
    outcomes = np.zeros(len(head), _OUTCOME)
    for name in "known", "y", "loss", "suspect":
        outcomes[name] = head[name]
    return outcomes


def _bounds(levels: list[float]) -> list[str]:
    return [f"{end}_{level:g}" for level in sorted(set(levels)) for end in ("lo", "hi")]


def _span(times: Any) -> tuple[int | None, int | None]:
    return (int(times.min()), int(times.max())) if len(times) else (None, None)
