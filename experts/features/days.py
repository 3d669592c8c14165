"""What the prior-fitted network sees of a series that has a day and a week.

A *channel* has one value for each past day, newest first: the mean of a window at the target's time of day, or at the
origin's. Each is split into weekday effects and a level. *Contrasts* are differences that a forecast may add to its
first guess, and *descriptors* say how far to trust them. The network was trained on exactly these: see `training`.
"""

import math
from typing import NamedTuple

import numpy as np

from experts.features.views import View
from experts.jit import Floats, Ints, Singles, compiled, inner

FEWEST_DAYS, DAYS, MOST_DAYS, YEARS = 14, 84, 182, 4
LONGEST = 365 * YEARS + 30
VALUE, SMOOTHED, CHANGE, SMOOTHED_CHANGE, LAST, SECOND, RECENT, THIRD_OF_DAY, DAY = range(9)
"""The channels: at the target's time of day; the change to it from the origin's; and windows that end at the origin."""
CHANNELS, AT_ORIGIN = DAY + 1, DAY + 1 - LAST
OWN_CONTRASTS, ANNUAL, LIKENESSES = 24, 7, 3
RECENT_STEP, LAST_WEEKS_STEP, NOISE, STEP = range(4)
"""The first of a channel's sizes."""
SIZES, ANNUAL_SHARES, OTHER_DESCRIPTORS = 9, 4, 6
EXTRA = ANNUAL + 2 * LIKENESSES + 1
CONTRASTS = CHANNELS * OWN_CONTRASTS + EXTRA
FEATURES = CONTRASTS + CHANNELS * SIZES + 2 * AT_ORIGIN + ANNUAL_SHARES + OTHER_DESCRIPTORS
LIMIT, LEAST_SCALE = 100.0, 1e-6


class Channels(NamedTuple):
    """What is known of each channel, a row for each."""

    values: Floats
    adjusted: Floats
    """Without the weekday effects."""
    surprises: Floats
    guesses: Floats
    contrasts: Floats
    sizes: Floats


def view(y: Floats, leads: Ints, day: int) -> View:
    """`day` is its length in steps. Roots are taken first, as in the other views, so that effects may multiply."""
    recent = y[-28 * day :]
    size = float(np.abs(recent).mean()) or 1.0
    bend = 0.02 + 4 * max(-float(recent.min()), 0) / size
    x, frames = np.zeros((len(leads), FEATURES), np.float32), np.empty((len(leads), 4))
    frames[:, :2] = size, bend
    shapes = (LONGEST,), (MOST_DAYS,), (MOST_DAYS,), (), (OWN_CONTRASTS,), (SIZES,)
    _describe(y, leads, day, Channels(*(np.zeros((CHANNELS, *shape)) for shape in shapes)), x, frames)
    return View(x, frames)


@inner
def _read(y: Floats, end: int, width: int, day: int, most: int, frame: Floats, out: Floats) -> int:
    """Fill a channel whose newest window ends at `end`. Returns its length."""
    count, size, bend = min((end - width + 1) // day + 1, most), frame[0], frame[1]
    for age in range(count):
        total, start = 0.0, end - width + 1 - age * day
        for k in range(width):
            total += y[np.uintp(start + k)]
        out[age] = total / (width * size)
    for age in range(count):
        out[age] /= math.sqrt(abs(out[age]) + bend) + math.sqrt(bend)
    return count


@inner
def _window(values: Floats, count: int, first: int, width: int) -> float:
    """The mean of so many values, moved as far as is needed to lie within the channel."""
    total, first = 0.0, min(max(first, 0), count - width)
    for age in range(first, first + width):
        total += values[age]
    return total / width


@inner
def _centre(values: Floats, first: int, stop: int, stride: int, decay: float, floor: float) -> float:
    """A mean in which each older value weighs less. With a `floor`, those further off count as in a median."""
    centre = 0.0
    for turn in range(4 if floor else 1):
        total, mass, fade = 0.0, 0.0, 1.0
        for age in range(first, stop, stride):
            weight = fade / max(abs(values[age] - centre), floor) if turn else fade
            total, mass, fade = total + weight * values[age], mass + weight, fade * decay
            if fade < 0.02:
                break
        centre = total / mass
    return centre


@inner
def _change(values: Floats, count: int, lag: int) -> float:
    """The mean size of the changes over a lag."""
    lag, total = min(lag, count - 1), 0.0
    for age in range(count - lag):
        total += abs(values[age] - values[age + lag])
    return total / (count - lag)


@inner
def _take_week(channels: Channels, channel: int, count: int, effects: Floats, swings: Floats) -> tuple[float, float]:
    """Find a channel's weekday effects, and what is left around them. Returns how far they hold, and the skew."""
    values, sizes = channels.values[channel], channels.sizes[channel]
    for age in range(count):
        swings[age] = values[age] - _window(values, count, age - 3, 7)
    floor, skew, signal, noise = 0.3 * _change(swings, count, 7) + 1e-9, 0.0, 0.0, 0.0
    for k in range(7):
        effects[k] = _centre(swings, k, count, 7, 1 - 7 / count, floor)
        skew += effects[k] / 7
    for k in range(7):
        effects[k] -= skew
        signal += effects[k] ** 2 / 7
        for age in range(k, count, 7):
            swings[age] -= effects[k] + skew
            noise += abs(swings[age]) / (count - 7)
    belief = max(1 - 14 * noise**2 / count / (signal + 1e-18), 0.0)  # James and Stein's shrinkage
    roots = 0.0
    for k in range(7):
        for age in range(k, count, 7):
            channels.adjusted[channel, age] = values[age] - belief * effects[k]
            roots += math.sqrt(abs(swings[age])) / count
    sizes[NOISE], sizes[-2], sizes[-1] = noise, roots**2, math.sqrt(signal)
    return belief, skew


@inner
def _summarise(channels: Channels, channel: int, count: int, ahead: int, work: Floats) -> None:
    """Sum a channel up for the day so far ahead; 0 is the origin's own."""
    values, contrasts, sizes = channels.adjusted[channel], channels.contrasts[channel], channels.sizes[channel]
    effects, swings, weekday = work[0], work[1], -ahead % 7
    belief, skew = _take_week(channels, channel, count, effects, swings)
    sizes[RECENT_STEP], sizes[LAST_WEEKS_STEP] = _change(values, min(count, 56), 1), _change(values, 8, 1)
    for k, lag in enumerate((1, 2, 4, 14)):
        sizes[STEP + k] = _change(values, count, lag)
    floor = 0.3 * sizes[RECENT_STEP] + 1e-9
    level = _centre(values, 0, count, 1, 0.9, floor)
    channels.guesses[channel] = level + belief * effects[weekday]

    # The last days; the last three of the target's weekday; medians and means with longer memories; and the week.
    for age in range(8):
        contrasts[age] = values[age] - level
    for k in range(3):
        age = min((weekday if ahead else 7) + 7 * k, count - 1)
        contrasts[8 + k], contrasts[11 + k] = swings[age], values[age] - level
    for k, decay in enumerate((0.7, 0.97)):
        contrasts[14 + k] = _centre(values, 0, count, 1, decay, floor) - level
    for k, decay in enumerate((0.7, 0.9, 0.97, 1.0)):
        contrasts[16 + k] = _centre(values, 0, count, 1, decay, 0.0) - level
    contrasts[20], contrasts[21], contrasts[22] = belief * effects[weekday], (1 - belief) * effects[weekday], skew

    # A surprise is the signed root of a value's distance from the level as it was so many days before.
    level = _window(values, count, count - 7, 7)
    for age in range(count - 1, -1, -1):
        level += 0.15 * (values[min(age + max(ahead, 1), count - 1)] - level)
        channels.surprises[channel, age] = math.copysign(math.sqrt(abs(values[age] - level)), values[age] - level)


@inner
def _correlation(one: Floats, other: Floats, lag: int, count: int) -> float:
    product, first, second = 0.0, 1e-12, 1e-12
    for age in range(count):
        product += one[age] * other[age + lag]
        first, second = first + one[age] ** 2, second + other[age + lag] ** 2
    return product / math.sqrt(first * second)


@inner
def _annual(values: Floats, count: int, ahead: int, contrasts: Floats, shares: Floats) -> None:
    """What earlier years did around the target's date and the origin's, and how well they foretold the last year."""
    years, now = min((count - 18) // 365, YEARS), _window(values, count, 0, 14)
    for year in range(1, years + 1):
        date, weekday = max(365 * year - ahead, 0), max(7 * round(365 * year / 7) - ahead, 0)
        around, before = _window(values, count, date - 14, 28), _window(values, count, 365 * year, 14)
        contrasts[0] += (around - now) / years
        contrasts[1] += (before - now) / years
        contrasts[2] += (_window(values, count, date - 3, 7) - around) / years
        for k, age in enumerate((date, weekday, 365 * year, weekday + ahead)):
            usual = 0.0
            for weeks in (-3, -2, 2, 3):
                usual += _window(values, count, age + 7 * weeks, 1) / 4
            contrasts[3 + k] += (_window(values, count, age, 1) - usual) / years
    if years < 1:
        return
    months = min((count - 365) // 28, 13)
    mean, apart, spread, steps, misses = _window(values, count, 0, 364), 1e-9, 1e-9, 1e-9, 1e-9
    for month in range(months):
        later, earlier = _window(values, count, 28 * month, 28), _window(values, count, 28 * month + 365, 28)
        apart, spread = apart + abs(later - earlier), spread + abs(later - mean)
        step = later - _window(values, count, 28 * month + 28, 28)
        steps += abs(step)
        misses += abs(step - earlier + _window(values, count, 28 * month + 393, 28))
    shares[0], shares[1] = math.log1p(years), months / 13
    shares[2], shares[3] = (spread - apart) / (spread + apart), (steps - misses) / (steps + misses)


@inner
def _likeness(origins: Floats, count: int, out: Floats) -> None:
    """How much each past origin resembles this one: roughly, closely, and in its shape alone."""
    for k in range(LAST, CHANNELS):
        unit = AT_ORIGIN * (_change(origins[k], count, 3) + 1e-9)
        for age in range(count):
            apart = origins[k, age] - origins[k, 0]
            out[0, age] += abs(apart) / unit
            out[2, age] += abs(apart - origins[DAY, age] + origins[DAY, 0]) / unit
    for age in range(count):
        distance, recency = out[0, age], math.exp(-age / 40)
        out[0, age], out[1, age] = recency / (0.3 + distance) ** 2, recency / (0.2 + distance) ** 5
        out[2, age] = recency / (0.2 + out[2, age]) ** 4


@inner
def _analogues(values: Floats, count: int, ahead: int, likeness: Floats, out: Floats) -> None:
    """The mean of the values that followed like origins: those of any weekday, and more so of the same one."""
    for k in range(len(likeness)):
        total, mass = 1e-30 * values[0], 1e-30
        for age in range(count):
            weight = likeness[k, age + ahead] * (4 if k == 0 and (age + ahead) % 7 == 0 else 1)
            total, mass = total + weight * values[age], mass + weight
        out[k] = total / mass


@inner
def _fill(channels: Channels, extra: Floats, scale: float, ahead: int, origins: int, row: Singles) -> None:
    """Write a target's contrasts, each channel's sizes beside its step, and how far surprises have lasted."""
    guesses, sizes, surprises, at = channels.guesses, channels.sizes, channels.surprises, 0
    for k in range(CHANNELS):
        channels.contrasts[k, -1] = guesses[k] - guesses[VALUE]
    for contrasts in channels.contrasts.ravel(), extra:
        for contrast in contrasts:
            row[at] = min(max(contrast / scale, -LIMIT), LIMIT)
            at += 1
    for k in range(CHANNELS):
        for j in range(SIZES):
            beside = sizes[k, STEP] if j != STEP else scale
            row[at] = 4 * (sizes[k, j] - beside) / (sizes[k, j] + beside + 1e-3 * scale)
            at += 1
    pairs = origins - ahead - 2
    for k in range(LAST, CHANNELS):
        row[at] = 3 * _correlation(surprises[VALUE], surprises[k], ahead, pairs)
        row[at + 1] = 3 * _correlation(surprises[SMOOTHED], surprises[k], ahead, min(pairs, 28))
        at += 2


@compiled
def _describe(y: Floats, leads: Ints, day: int, channels: Channels, x: Singles, frames: Floats) -> None:
    """Fill `x`, and each frame's first guess and scale."""
    last, values, sizes, origins = len(y) - 1, channels.values, channels.sizes, DAYS
    work, likeness = np.zeros((2, MOST_DAYS)), np.zeros((LIKENESSES, DAYS))
    for k, width in enumerate((1, 1, max(day // 12, 2), max(day // 3, 3), max(day, 7))):
        count = _read(y, last - (LAST + k == SECOND), width, day, DAYS, frames[0], values[LAST + k])
        _summarise(channels, LAST + k, count, 0, work)
        origins = min(origins, count)
    _likeness(values, origins, likeness)

    # For each channel at the target: half its width, its days, and the channel that a change starts from.
    windows = (0, LONGEST, 0), ((day + 12) // 24, 42, 0), (0, 63, LAST), (day // 12, 35, THIRD_OF_DAY)
    for row, lead in enumerate(leads):
        ahead = (lead - 1) // day + 1
        newest, frame, extra = last + lead - ahead * day, frames[row], np.zeros(EXTRA + ANNUAL_SHARES)
        for k, (half, most, start) in enumerate(windows):
            end = min(newest + half, last)
            count = _read(y, end, end - newest + half + 1, day, most, frame, values[k])
            if k == VALUE:
                _annual(values[k], count, ahead, extra, extra[EXTRA:])
            count = max(min(count, origins - ahead), 8) if start else min(count, MOST_DAYS)
            for age in range(count if start else 0):
                values[k, age] += values[start, 0] - values[start, min(age + ahead, origins - 1)]
            if k in (VALUE, CHANGE):
                at = ANNUAL + LIKENESSES * (k == CHANGE)
                _analogues(values[k], min(count, origins - ahead), ahead, likeness, extra[at:])
            _summarise(channels, k, count, ahead, work)

        guess = channels.guesses[VALUE]
        for k in range(ANNUAL, EXTRA):  # the analogues, and last 0 itself
            extra[k] -= guess
        steps = sizes[VALUE, RECENT_STEP] + sizes[SMOOTHED, LAST_WEEKS_STEP] + sizes[CHANGE, RECENT_STEP]
        frame[2], frame[3] = guess, (steps + sizes[THIRD_OF_DAY, RECENT_STEP] / 2) / 3.5
        scale = frame[3] + LEAST_SCALE
        _fill(channels, extra[:EXTRA], scale, ahead, origins, x[row])
        timing = math.log(lead) / 2, math.log(lead / day) / 2, math.log(day) / 2, 2 / lead, 28 / origins
        for k in range(ANNUAL_SHARES):
            x[row, k - ANNUAL_SHARES - OTHER_DESCRIPTORS] = 2 * extra[EXTRA + k]
        for k, value in enumerate(timing):
            x[row, k - OTHER_DESCRIPTORS] = value
        x[row, -1] = math.log1p(abs(guess) / scale) - 2
