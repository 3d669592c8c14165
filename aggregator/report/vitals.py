"""How a series or a stream is doing lately: the few figures of the tables of many, and of the metrics."""

import statistics
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from typing_extensions import TypedDict

from aggregator.core.mixer import Mixer
from aggregator.core.rounds import EARLIEST, Rounds
from aggregator.engine.season import Season
from aggregator.numerics import Floats
from aggregator.report.fan import Fan
from aggregator.report.latest import last_issues
from aggregator.report.naive import places_of
from aggregator.report.trace import when
from streams.time.clock import SECOND, Clock

ERROR_UP = 3.0
"""A series needs attention once its recent error is so many times its usual one."""
COVERAGE_SHORT = 0.15
"""It also does once its interval holds this much less than its nominal share."""
FEWEST_RECENT, FEWEST_COVERED = 10, 50


class Vitals(TypedDict, total=False):
    """Over the latest 400 times that were scored. What cannot be told yet is left out."""

    scaled_error: float
    recent_over_usual: float
    recent_since: str
    bias: float
    coverage: float
    nominal_coverage: float
    size: float
    newest_outcome: str
    newest_outcome_seconds: float
    patience_seconds: float
    absent: list[str]
    wild: list[str]


def vitals_of(
    recent: Rounds, issue: Rounds, mixer: Mixer, clock: Clock, keys: Mapping[int, str] | None = None
) -> Vitals:
    """From the `latest` scored rounds, and the last issue's if it is still open."""
    rounds, season = last_issues(recent), Season.of(clock)
    fan = Fan.of_rounds(rounds, mixer)
    # "Recent" is the last season, but at most a quarter of the times.
    count = min(max(season.steps, FEWEST_RECENT), fan.times.size // 4)
    lately = rounds.where(rounds.head["time"] >= fan.times[-max(count, 1)]) if rounds.size else rounds
    found = _experts(lately, issue, mixer)
    if not rounds.size:
        return found
    head, newest = rounds.head[fan.rows], int(fan.times[-1])
    found["newest_outcome"] = when(newest, clock, keys)
    if clock.dated:
        reach = max(float((recent.head["time"] - recent.head["origin"]).max()), season.step)
        longest_gap = float(np.diff(fan.times).max(initial=0))
        found["newest_outcome_seconds"] = newest / SECOND
        found["patience_seconds"] = max(3 * reach, 1.5 * longest_gap) / SECOND
    errors, is_sound = fan.centre - head["y"], head["suspect"] == 0
    y, sound_errors = np.where(is_sound, head["y"], np.nan), np.where(is_sound, errors, np.nan)
    figures = {
        "scaled_error": _ratio_of_means(
            np.abs(sound_errors), np.abs(_changes(y, clock.wall(fan.times.copy()), season))
        ),
        "bias": _ratio_of_means(sound_errors, np.abs(y)),
        "size": _ratio_of_means(np.abs(y), np.ones(1)),
    }
    if count > 1:  # suspect outcomes count here, since they are what an operator would want to hear of
        figures["recent_over_usual"] = _ratio_of_means(np.abs(errors[-count:]), np.abs(sound_errors[:-count]))
        found["recent_since"] = when(int(fan.times[-count]), clock, keys)
    for percent, low, high in fan.bands[:1]:
        inside = np.where(np.isfinite(low + high + y), (low <= y) & (y <= high), np.nan)
        figures["coverage"] = _ratio_of_means(inside, np.ones(1))
        if np.isfinite(inside).sum() >= FEWEST_COVERED:
            found["nominal_coverage"] = percent / 100
    known: Any = {name: value for name, value in figures.items() if value is not None}
    return found | known  # type: ignore[no-any-return]


def of_many(each: Sequence[Vitals]) -> Vitals:
    """Medians over a stream's series, but the worst recent error, and the series that is most overdue."""
    rows: Sequence[Any] = each
    found: Any = {name: sorted({one for row in rows for one in row[name]}) for name in ("absent", "wild")}
    for name in "scaled_error", "bias", "coverage", "nominal_coverage":
        if values := [row[name] for row in rows if name in row]:
            found[name] = statistics.median(values)
    worst: Any = max(rows, key=lambda row: row.get("recent_over_usual", -1), default={})
    found |= {name: value for name, value in worst.items() if name.startswith("recent")}
    timed = [row for row in rows if "newest_outcome" in row]
    overdue: Any = min(
        timed, key=lambda row: row.get("newest_outcome_seconds", 0) + row.get("patience_seconds", 0), default={}
    )
    found |= {name: value for name, value in overdue.items() if name.startswith(("newest", "patience"))}
    return found  # type: ignore[no-any-return]


def troubles(vitals: Vitals, now: float) -> list[str]:
    """What is wrong, the gravest first. `now` is in seconds since 1970."""
    checks = {
        "stalled": now - vitals.get("newest_outcome_seconds", now) > vitals.get("patience_seconds", np.inf),
        "error up": vitals.get("recent_over_usual", 0) >= ERROR_UP,
        "wild": vitals.get("wild"),
        "absent": vitals.get("absent"),
        "low coverage": vitals.get("coverage", 1) < vitals.get("nominal_coverage", 0) - COVERAGE_SHORT,
    }
    return [name for name, is_so in checks.items() if is_so]


def _experts(lately: Rounds, issue: Rounds, mixer: Mixer) -> Vitals:
    """Those that have taken part and are missing from the last issue, and those that were wild lately."""
    lately, issue = lately.widened(len(mixer.names)), issue.widened(len(mixer.names))
    last = issue if issue.size else lately.where(lately.head["time"] == lately.head["time"].max(initial=EARLIEST))
    absent = (mixer.memory.prior > 0) & ~np.isfinite(last.given).any(axis=0) & (last.size > 0)
    wild = lately.wild.any(axis=0) | issue.wild.any(axis=0)
    absent_names, wild_names = ([mixer.names[k] for k in np.flatnonzero(is_so)] for is_so in (absent, wild))
    return {"absent": absent_names, "wild": wild_names}


def _changes(y: Floats, walls: Any, season: Season) -> Floats:
    """Each outcome's change from one season before; or from the last outcome, where there are not two seasons."""
    if not season.length or walls[-1] - walls[0] < 2 * season.length:
        return np.diff(y)
    before = places_of(walls - season.length, walls, season.step)
    return np.asarray((y - y[before])[before >= 0])


def _ratio_of_means(above: Floats, below: Floats) -> float | None:
    """Of the finite values. None where there are none, or all those below are 0."""
    above, below = above[np.isfinite(above)], below[np.isfinite(below)]
    return float(above.mean() / below.mean()) if above.size and below.any() else None
