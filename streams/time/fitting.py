"""The step and the calendar that a series' times keep, and whether they keep any."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import date, timedelta
from typing import NamedTuple

import numpy as np

from streams.arrow import Ints
from streams.time import zones
from streams.time.calendars import (
    MONDAY,
    MONTH,
    NAMED_DAYS,
    QUARTERS,
    Calendar,
    Fiscal,
    Monthly,
    Weekly,
    first_day,
    month_of,
    weekday_of,
)
from streams.time.clock import Clock, infer_step
from streams.time.spans import Span
from streams.time.zones import DAY, HOUR, MINUTE, SECOND, WEEK

_ROUND_STEPS = np.array(
    [
        *(n * 1000 for n in (1, 2, 5, 10, 20, 50, 100, 200, 250, 500)),
        *(n * unit for unit in (SECOND, MINUTE) for n in (1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30)),
        *(n * HOUR for n in (1, 2, 3, 4, 6, 8, 12)),
        *(n * DAY for n in (1, 2, 3, 7, 14)),
    ]
)
_ROUND_TIMES = (DAY, HOUR, 30 * MINUTE, 15 * MINUTE, 5 * MINUTE, MINUTE, SECOND, 1000)
_FEWEST_ROWS = 4
"""Fewer show no more than a step."""
LATELY = 4 * WEEK
"""A period that has had two rows within this time is open, however long it was closed before."""
_MOST_STRAYS = 0.01
"""The share of the rows that may lie in periods which are nearly always closed, such as one Saturday in a year."""
_CHANCE = 0.005
"""Closed periods are believed where missing rows would fall so evenly less often than this."""


def find_step(times: Ints, clock: Clock) -> Span | None:
    """The step of one series' distinct, rising times: their commonest difference, unless a calendar fits better."""
    step = infer_step(times, dated=clock.dated)
    if step is None or not clock.dated or _is_exact(times, clock, step, gapless=True):
        return step
    if len(times) < _FEWEST_ROWS:
        # Days that move about in their months would share a step of a month.
        is_apart = _fit(times, replace(clock, step=step)).is_apart
        return step if is_apart or not step.months else Span(int(np.diff(times).min()))
    zone = _hidden_zone(times, clock.zone)
    local = Clock(zone=zone or clock.zone)
    wall = local.wall(times)
    step = infer_step(wall) or step
    is_exact = _is_exact(times, local, step)
    found = (None if is_exact else _monthly(wall)) or _weekly(wall, times, step, local.zone)
    if not (found or is_exact):
        step, wall = _steadied(wall, step)
        found = _weekly(wall, times, step, local.zone)
    step = found or step
    return replace(step, zone=zone) if step.on or not step.micros % DAY else step


def better_step(times: Ints, clock: Clock) -> Span | None:
    """Another step than the clock's, where these distinct, rising times contradict it or show more."""
    step = clock.step
    if step is None or not len(times):
        return find_step(times, clock)
    is_open = clock.is_open(times, int(times[0])).all()
    if is_open and _is_exact(times, clock, step, gapless=True):
        return None
    seen = find_step(times, clock)
    is_coarser = seen is None or seen.length > 1.2 * step.length
    if not is_open and seen != step:
        return Span(step.micros) if is_coarser and step.weekly else seen
    if seen is None or seen == step:
        return None
    if seen.is_plain and step.is_plain:
        return seen if seen.length < step.length else None
    if len(times) < (2 * _FEWEST_ROWS if is_coarser else _FEWEST_ROWS):
        return None
    fit = _fit(times, replace(clock, step=seen))
    if seen.phase is not None:  # it allows for jitter
        fit = fit._replace(exact=len(times))
    return seen if fit > _fit(times, clock) else None


def own_step(times: Ints, clock: Clock) -> Span | None:
    """The step of one series among many. It is that of all, unless its times plainly keep another."""
    gaps, step = np.diff(times), clock.step
    if step is None or not len(times) or (not step.on and (gaps == step.micros).all()):
        return step
    times = times if (gaps > 0).all() else np.unique(times)
    if len(times) <= 2 * _FEWEST_ROWS and clock.is_open(times, int(times[0])).all():
        return step
    if (better := better_step(times, clock)) and not (better.is_plain and step.is_plain):
        return better
    own = infer_step(times, dated=clock.dated)
    if not own or own.length == step.length or np.diff(times).min() <= 0.9 * own.length:  # months differ in length
        return step
    return own if step.is_plain and not misfit(times, replace(clock, step=own)) else step


def refined(given: Span, seen: Span | None) -> Span:
    """The user's step, with what the times have shown beside its length. Closed periods are the user's to name."""
    if seen is None or (given.micros, given.months) != (seen.micros, seen.months):
        return given
    on = given.on or ("" if seen.weekly else seen.on)
    zone = given.zone or (seen.zone if on or not given.micros % DAY else "")
    return replace(given, on=on, zone=zone, phase=seen.phase)


def misfit(times: Ints, clock: Clock, *, sparse: bool = False) -> str | None:
    """Why one series' distinct, rising times are no steps of the clock, with advice. `sparse` allows any gaps."""
    step, gaps = clock.step, np.diff(times)
    if step is None or not clock.dated or len(times) < 2 * _FEWEST_ROWS or (gaps == step.micros).all():
        return None
    steps, late = _placed(times, clock)
    uneven = np.abs(np.diff(late)) > step.length // (4 if step.phase is None else 1)
    if uneven.mean() <= 0.2 and (sparse or (np.diff(steps) == 1).mean() >= 0.1):
        return None
    shortest, longest = (Span(int(gap)) for gap in (gaps.min(), gaps.max()))
    coarser = next((Span(int(length)) for length in _ROUND_STEPS if length >= np.median(gaps)), Span(months=1))
    return (
        f"the times keep no step or calendar: they lie from {shortest} to {longest} apart. Gather the rows, as with "
        f"--step {coarser} --resample mean, or name their step with --step"
    )


def _placed(times: Ints, clock: Clock) -> tuple[Ints, Ints]:
    """Each time's step, and how long after that step's own time it is."""
    steps = clock.nearest(times, int(times[0]))
    return steps, times - clock.times(steps, int(times[0]))


def _is_exact(times: Ints, clock: Clock, step: Span, *, gapless: bool = False) -> bool:
    steps, late = _placed(times, replace(clock, step=step))
    return not late.any() and (not gapless or steps[-1] == len(times) - 1)


class _Fit(NamedTuple):
    """How well times keep a clock's steps. The greater is the better."""

    is_apart: bool
    """Whether no two rows share a step."""
    following: int
    """How many are a step after the one before."""
    exact: int


def _fit(times: Ints, clock: Clock) -> _Fit:
    steps, late = _placed(times, clock)
    moves = np.diff(steps)
    return _Fit(bool(moves.all()), int((moves == 1).sum()), int((late == 0).sum()))


def _hidden_zone(times: Ints, zone: str | None) -> str:
    """A common zone whose clock changes explain why the stamps' times of day move by an hour, or ""."""
    if zone is not None and not zones.is_fixed(zone):
        return ""
    if np.diff(times).min() > DAY // 2:  # daily stamps may jitter as well
        times = (times + 5 * MINUTE) // (10 * MINUTE) * (10 * MINUTE)
    written = np.unique(Clock(zone=zone).wall(times) % DAY)
    gaps = np.diff(written, append=written[0] + DAY)
    has_two_hours = len(written) == 2 and HOUR in gaps
    has_nights = zone is not None and 2 < len(written) <= len(times) / 4 and gaps.max() > HOUR
    if not (has_two_hours or has_nights) or (written % MINUTE).any():
        return ""

    def oddity(name: str) -> tuple[int, bool, float]:
        local = np.unique(Clock(zone=name).wall(times) % DAY)
        return len(local), bool(local.any()), abs(local.mean() - 13 * HOUR)

    best = min(zones.COMMON, key=oddity)
    return best if oddity(best)[0] < len(written) else ""


def _steadied(wall: Ints, step: Span) -> tuple[Span, Ints]:
    """The step that readings jitter around, and the readings on its grid. Else both as they are."""
    gaps = np.diff(wall)
    usual = max(int(np.sort(gaps)[len(gaps) // 2]), 1)
    mean = gaps[np.abs(gaps - usual) <= usual / 2].mean() if gaps.max() > 0 else usual
    roundest = int(_ROUND_STEPS[np.abs(np.log(_ROUND_STEPS / mean)).argmin()])
    for length in roundest, *(round(mean / unit) * unit for unit in (DAY, HOUR, MINUTE, SECOND)):
        if abs(length / mean - 1) < 0.15 and (phase := _phase(wall, length)) is not None:
            steady = (wall - phase + length // 2) // length * length + phase
            return Span(length, phase=None if (steady == wall).all() else phase % length), steady
    if roundest == DAY and np.diff(wall // DAY).all() and (np.diff(wall // DAY) == 1).mean() > 0.6:
        return Span(DAY, phase=DAY // 2), wall // DAY * DAY + DAY // 2  # one row a day, at any hour
    is_drifting = (gaps == step.micros).mean() < 0.5 and abs(mean / roundest - 1) < 0.05
    return Span(roundest) if is_drifting else step, wall


def _phase(wall: Ints, length: int) -> int | None:
    """The roundest reading that those of a grid of this length gather around, if they do."""
    turns = np.exp(2j * np.pi * (wall % length / length))
    centre = round(np.angle(turns.mean()) / (2 * np.pi) * length)
    late = (wall - centre + length // 2) % length - length // 2
    middle = int(np.sort(late)[len(late) // 2])
    spread, phase = np.quantile(np.abs(late - middle), 0.95), centre + middle
    if spread > length / 4:
        return None
    if (late == middle).mean() > 0.5:
        return int(phase)
    reach = min(max(2 * spread, length / 50), length / 4, HOUR)
    units = [unit for unit in _ROUND_TIMES if unit <= length]
    if length < DAY:
        units.insert(0, length)
    rounded = ((phase + unit // 2) // unit * unit for unit in units)
    return int(next((time for time in rounded if abs(time - phase) <= reach), phase))


def _weekly(wall: Ints, times: Ints, step: Span, zone: str | None) -> Span | None:
    """Open days or opening hours, where they explain too many gaps for chance."""
    gaps = np.diff(wall)
    length = int(np.gcd.reduce(gaps, initial=DAY))
    if length < MINUTE or not 0 < step.micros < WEEK or gaps.min() <= 0 or (length < DAY and wall[0] % MINUTE):
        return None
    calendar = Weekly(length, _open_slots(wall, length))
    if meets_changes(calendar, zone):
        return None
    found = replace(step, micros=length, phase=step.phase and step.phase % length).following(calendar)
    if len(calendar.slots) * length == WEEK:
        # Always open, but a step of some hours may keep to the local clock when that changes.
        is_local = HOUR < length == step.micros < DAY and step.phase is None and (np.diff(times) % length).any()
        return found if is_local else None
    numbers = calendar.floor(wall)
    is_open = wall - calendar.at(numbers) < length
    gaps, moves = np.diff(wall[is_open]), np.diff(numbers[is_open])
    follows = moves == 1
    explained = int(follows.sum() - (gaps == step.micros).sum())  # the gaps that are closed periods
    left = int((~follows).sum())
    # Each range beyond the first is one more way to fit gaps that are mere chance.
    ranges = 1 + found.on.count(",") + found.on.count(" ") // 2
    chance = ((left + 1) / (len(wall) + 2)) ** max(explained - ranges + 1, 0)
    if found.on == "mon-fri":  # by far the commonest calendar needs less evidence
        chance /= 20
    # Hours that follow the sun are no calendar: most of their nights are longer than the shortest.
    longer = int((~follows & (moves * length < gaps)).sum())
    is_shown = explained > longer and follows.mean() >= 0.6 and (explained > 1 or found.on == "mon-fri")
    return found if is_shown and chance < _CHANCE else None


def meets_changes(calendar: Weekly, zone: str | None) -> bool:
    """Whether it is open on Sunday nights, when the zone's clocks may skip a reading or show it twice."""
    changes = zone is not None and not zones.is_fixed(zone)
    return changes and any(HOUR <= slot - 6 * DAY < 3 * HOUR for slot in calendar.slots)


def _open_slots(wall: Ints, length: int) -> tuple[int, ...]:
    """All periods of the week but those that the rows have passed over, and never or hardly ever been in."""
    places, size = (wall - MONDAY) // length, WEEK // length
    recent = places[places > places[-1] - LATELY // length]
    every = np.arange(size)
    # By weekday and period: how often the rows' span has passed it, and how many rows are in it.
    passed = ((places[-1] - every) // size - (places[0] - 1 - every) // size).reshape(7, -1)
    rows = np.bincount(places % size, minlength=size).reshape(7, -1)
    lately = np.bincount(recent % size, minlength=size).reshape(7, -1)
    stray = (20 * rows <= passed) & (lately < 2)
    seen = (rows > 0) & ~(stray & (rows[stray].sum() <= _MOST_STRAYS * len(wall)))
    hours, days = seen.max(axis=0), seen.max(axis=1)
    days_passed = passed[:, hours].min(axis=1)
    closed_days = ~days & (days_passed >= 2)
    weekend = slice(5, 7)  # one without rows is enough
    closed_days[weekend] |= not days[weekend].any() and days_passed[weekend].min() >= 1
    # One day's own hours show once they have been passed over more often than missing rows explain.
    missing = 1 - rows[seen].sum() / (passed[seen].sum() + 1)
    is_open = seen | (hours & ~closed_days[:, None] & (missing**passed * seen.sum() > 2 * _CHANCE))
    offset = int(wall[0]) % length if length < DAY else 0
    return tuple((np.flatnonzero(is_open) * length + offset).tolist())


def _monthly(wall: Ints) -> Span | None:
    """The days of the month or the fiscal periods that most rows are on. The others must be near one."""
    dates, usual = wall // DAY * DAY, float(np.median(np.diff(wall)))
    months = max(round(usual / MONTH), 1)
    if usual < 5 * DAY or 12 % months:
        return None
    best, most = None, -1
    for calendar in _monthly_calendars(dates, max(round(MONTH / usual), 1)):
        numbers = calendar.nearest(dates)
        off, moves = np.abs(dates - calendar.at(numbers)), np.diff(numbers)
        reach = 4 * DAY if calendar.length < MONTH * 0.9 else WEEK
        fits = off.max() <= reach and moves.all() and not (moves % months).any() and (moves == months).mean() >= 0.5
        # A named day needs most rows on it, and a number only needs them near.
        exact = int((off == 0).sum())
        is_shown = exact > 0.6 * len(dates) or str(calendar).isdigit()
        if calendar.length < 9 * DAY:  # any date is near one of so many
            is_shown = exact == len(dates) >= 2 * MONTH / calendar.length
        if fits and is_shown and exact > most:
            best, most = calendar, exact
        if most == len(dates):
            break
    times = np.sort(wall - dates)
    phase = int(times[len(times) // 2]) if times[0] != times[-1] else None
    return Span(months=months, phase=phase).following(best) if best else None


def _monthly_calendars(dates: Ints, per_month: int) -> Iterator[Calendar]:
    """Those worth trying, the likeliest first."""
    days, months = dates // DAY, month_of(dates)
    numbers = np.where(days + 1 == first_day(months + 1), 31, days - first_day(months) + 1)
    commonest = np.argsort(-np.bincount(numbers), kind="stable")[:per_month]
    usual = [np.sort(numbers)[len(numbers) // 2]] if per_month == 1 else [15, 31]
    for guess in commonest, usual:
        with suppress(ValueError):
            yield Monthly.parse(",".join(map(str, guess)))
    if per_month > 1:
        return
    yield from (Monthly((name,)) for name in NAMED_DAYS)
    if len(days) < 6 or (np.diff(days) % 7).any():
        return
    # A year ends on the last such weekday of a month or on the one nearest its end, and starts the day after.
    weekday, epoch = int(weekday_of(days)[0]), date(1970, 1, 1)
    for month in range(1, 13):
        if month == 3:  # years without a 53rd week are likelier than those that start this late
            yield from (Fiscal(quarter, epoch + timedelta(int(days[0]))) for quarter in QUARTERS)
        for back in 1, 0, 4, 3:
            anchor = (date(1971, month, 1) - timedelta(back)).replace(year=1970)
            yield from (Fiscal(quarter, anchor, weekday) for quarter in QUARTERS)
