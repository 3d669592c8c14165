"""Which columns say when a forecast was made, or how far ahead. Logs, joined files and hubs share these names."""

import re
from collections.abc import Collection, Iterable

import numpy as np

from aggregator_errors import InputError
from streams.arrow import Ints, Mask, to_text
from streams.infer import years
from streams.infer.header import TIME_NAME, TIME_NAMES
from streams.infer.numbers import is_numeric
from streams.infer.stamps import Stamps, marked_end
from streams.sources.base import LONG_LOOK, SHORT_LOOK, Source, folded, listing
from streams.table import Reading
from streams.time.zones import HOUR

ORIGIN_NAMES = "origin", "cutoff"
_ISSUE_NAMES = (
    *("reference", "origin", "cut.?off", "issue", "(forecast|fcs?t|prediction).?(date|time|at$|on$)", "as.?of"),
    *("publi", "creat", "updat", "vintage"),
    r"(?<![a-z])(made|run|init|base|ref|generated|submitted|released?)(?![a-z])",
)
ISSUE_NAME = re.compile("|".join(_ISSUE_NAMES))
"""The surest come first."""
_UNIT = "step|period|minute|min|hour|hr|h|day|d|week|wk|w|month|quarter|year"
LEAD_NAME = re.compile(
    rf"((forecast|fcs?t)[ _.]?)?(lead([ _.]?time)?|horizon|fh|ahead)([ _.(]*(in[ _])?(?P<unit>{_UNIT})s?\)?)?"
    rf"|(n[ _])?(?P<counted>{_UNIT})s[ _.]?(ahead|out|before)|(forecast|fcs?t)[ _.]?step"
)
_ONLY_TIMES = re.compile(r"origin|cut.?off|issued?|created|as.?of|.*[ _](at|on)")
_TARGET_NAME = re.compile(r"target|valid|deliver|for$|for[ _]")
_OTHER_CLOCK = re.compile(r"utc|gmt|local|(?<![a-z])(?:ce|e|c|m|p)[sdp]?t(?![a-z])")


def named_as_issue(names: Iterable[str]) -> list[str]:
    """The names that speak of an issue, with the surest first."""
    names = list(names)
    return list(dict.fromkeys(name for sign in _ISSUE_NAMES for name in names if re.search(sign, folded(name))))


def find_lead(names: Iterable[str]) -> str | None:
    return next((name for name in names if LEAD_NAME.fullmatch(folded(name))), None)


def find_origin(
    source: Source, time: tuple[str, ...], taken: Collection[str | None], reading: Reading
) -> tuple[tuple[str, ...], str | None]:
    """The columns of the times that are forecast, and that of the times of issue, if there is one."""
    ignored = {*map(folded, reading.ignored)} - {*ORIGIN_NAMES}
    others = [name for name in source.sample.columns if name not in (*time, *taken) and folded(name) not in ignored]
    if not time and find_lead(others):  # the issue times and the leads together give the times
        origins = [name for name in others if folded(name) in ORIGIN_NAMES and Stamps(source, (name,)).fits()]
        return tuple(origins[:1]), None
    dated = bool(time) and Stamps(source, time).dated
    if dated and not reading.time and named_as_issue(time[:1]):
        parts = years.find_columns({name: source.sample.columns[name][:LONG_LOOK] for name in others})
        if parts[1:] and _mostly(_gaps(source, parts, time[0], dated=True) > 0):
            return parts, time[0]
    others = [name for name in others if _holds_times(source, name, dated=dated)]
    if plain := [name for name in others if folded(name) in ORIGIN_NAMES]:
        return time, plain[0]
    if not time or not others:
        return time, None
    if (named := named_as_issue(others)) and reading.versions:
        return time, named[0]
    gaps = {name: _gaps(source, time, name, dated=dated) for name in others}
    # A row may also have been `updated` when its outcome came, which says nothing of its forecasts.
    early = [name for name in named if _mostly(gaps[name] >= 0)]
    if early := [name for name in early if gaps[name].any() or len(time) > 1]:
        return time, early[0]
    unnamed = {name: gaps[name] for name in others if name not in named and gaps[name].size}
    return _by_order(source, time, unnamed, reading)


def _by_order(
    source: Source, time: tuple[str, ...], gaps: dict[str, Ints], reading: Reading
) -> tuple[tuple[str, ...], str | None]:
    """`find_origin` among columns whose names say nothing: of two times, the earlier is that of issue."""
    unnamed = [name for name in gaps if not _is_twin(time[0], name, gaps[name])]
    before = [name for name in unnamed if _precedes(source, time[0], name, gaps[name])]
    if len(before) > 1 or (before and len(source.sample) > 50 and _is_constant(source, before[0])):
        advice = "name the column with --origin; if not, leave it out with --ignore"
        if reading.versions:
            advice = "call the column `origin`; if not, drop it"
        raise InputError(
            f"{source.name}: the times in {listing(before)} precede those in {time[0]!r}. If they say when the "
            f"forecasts were made, {advice}"
        )
    after = [name for name in unnamed if (gaps[name] <= 0).all() and gaps[name].any()]
    if folded(time[0]) in TIME_NAMES or _TARGET_NAME.search(folded(time[0])):
        after = [name for name in after if _TARGET_NAME.search(folded(name))]
    if not before and after and len(time) == 1 and not reading.time:
        return (after[0],), time[0]
    return time, next(iter(before), None)


def _holds_times(source: Source, name: str, *, dated: bool) -> bool:
    """Numbers are times only under a name that says so, since forecasts may look like serial dates."""
    label = folded(name)
    if is_numeric(source.sample.columns[name][:SHORT_LOOK]):
        if not (_ONLY_TIMES.fullmatch(label) or (ISSUE_NAME.search(label) and TIME_NAME.search(label))):
            return False
    elif not dated and label not in ORIGIN_NAMES:
        return False
    stamps = Stamps(source, (name,), dated=dated)
    return stamps.dated == dated and stamps.fits()


def _gaps(source: Source, time: tuple[str, ...], other: str, *, dated: bool) -> Ints:
    """How long before their times the first rows' other times are, under the order of day and month that fits best."""
    sample, found = source.sample.head(LONG_LOOK), []
    date = time if is_numeric(sample.columns[time[0]]) else time[:1]
    for dayfirst in False, True:
        both = Stamps(source, date, dated=dated), Stamps(source, (other,), dated=dated)
        for stamps in both:
            stamps.dayfirst = dayfirst
        times, others = (stamps.read(sample) for stamps in both)
        found.append((times.wall - others.wall)[times.timed & others.timed])
    return max(found, key=lambda gaps: (gaps.size, -np.ptp(gaps) if gaps.size else 0))


def _precedes(source: Source, time: str, other: str, gaps: Ints) -> bool:
    """Leads may start at 0. So do those of a time's own date or week, but then no time comes with two of them."""
    if (gaps > 0).mean() > 0.99:
        return True
    times, others = (to_text(source.sample.columns[name][:LONG_LOOK]).to_pylist() for name in (time, other))
    return bool((gaps >= 0).all()) and len(set(zip(times, others, strict=True))) > len(set(times))


def _is_twin(time: str, other: str, gaps: Ints) -> bool:
    """Whether they are the same time on two clocks, or the two ends of one interval."""
    clocks = [_OTHER_CLOCK.findall(folded(name)) for name in (time, other)]
    ends = {marked_end(time), marked_end(other)} - {None}
    is_interval = len(ends) == 2 or (bool(marked_end(other)) and not _TARGET_NAME.search(folded(other)))
    return is_interval or (clocks[0] != clocks[1] and bool(np.abs(gaps).max() <= 14 * HOUR))


def _mostly(flags: Mask) -> bool:
    return 2 * int(flags.sum()) > flags.size


def _is_constant(source: Source, name: str) -> bool:
    return len(to_text(source.sample.columns[name]).unique()) == 1
