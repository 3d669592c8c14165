"""Time zones over arrays of microseconds since the epoch.

Arrow's own functions take four times as long for one row, and know no summer time after 2037.
"""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache, lru_cache
from zoneinfo import ZoneInfo

import numpy as np

from aggregator_errors import InputError
from streams.arrow import Ints

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY
MICROSECOND = timedelta(microseconds=1)
EPOCH = datetime(1970, 1, 1)
UTC_EPOCH = EPOCH.replace(tzinfo=UTC)

# The zones that an abbreviation such as PDT, or a pair of offsets, is taken to stand for.
COMMON = (
    *("Europe/London", "Europe/Lisbon", "Europe/Paris", "Europe/Helsinki"),
    *("America/New_York", "America/Chicago", "America/Denver", "America/Los_Angeles"),
    *("America/Halifax", "America/Anchorage", "Pacific/Honolulu", "Asia/Tokyo", "Asia/Seoul"),
    *("Australia/Sydney", "Australia/Adelaide", "Australia/Perth", "Pacific/Auckland"),
)
_AUTUMN_WEEKS = ((1025, 1107), (401, 407), (924, 930))  # as month and day: the north, the south, Europe until 1995
_ERA = 64 * WEEK
"""A zone's changes are found, and cached, for whole stretches of this length."""
_FIRST_ERA, _LAST_ERA = -100, 200  # from 1847 to 2216; outside them the offset stays as it was


@cache
def find(zone: str) -> tzinfo:
    """The zone with an IANA name, or a fixed offset such as +01:00."""
    try:
        if fixed := re.fullmatch(r"([+-])(\d\d?):?(\d\d)?", zone):
            sign, hours, minutes = fixed.groups("0")
            offset = timedelta(hours=int(hours), minutes=int(minutes))
            return timezone(-offset if sign == "-" else offset)
        return UTC if zone.upper() in ("UTC", "Z") else ZoneInfo(zone)
    except (KeyError, ValueError, OSError):
        raise InputError(f"unknown time zone {zone!r}: give a name such as Europe/Paris, UTC or +01:00") from None


def offset_text(offset: int) -> str:
    hours, minutes = divmod(abs(offset) // MINUTE, 60)
    return f"{'-' if offset < 0 else '+'}{hours:02}:{minutes:02}"


def fixed(offset: int) -> str:
    """The name of the zone that is always `offset` ahead of UTC."""
    return offset_text(offset) if offset else "UTC"


def name_of(moment: datetime) -> str:
    """The name of a time's zone, or else its offset."""
    in_zoneinfo, in_pytz = getattr(moment.tzinfo, "key", None), getattr(moment.tzinfo, "zone", None)
    return in_zoneinfo or in_pytz or fixed(_ahead(moment))


def is_fixed(zone: str | None) -> bool:
    return zone is not None and isinstance(find(zone), timezone)


@cache
def abbreviations() -> dict[str, tuple[str, int]]:
    """The zone and the offset that each abbreviation stands for."""
    seasons = [(zone, datetime(2020, month, 1, tzinfo=find(zone))) for zone in COMMON for month in (1, 7)]
    named = {str(moment.tzname()): (zone, _ahead(moment)) for zone, moment in seasons}
    return named | dict.fromkeys(("UTC", "GMT", "Z"), ("UTC", 0))


def offsets(zone: str, instants: Ints) -> Ints:
    """How far the zone's clocks are ahead of UTC at each instant."""
    changes, ahead = _changes_around(zone, instants)
    return ahead[changes.searchsorted(instants, side="right")]


def instants(zone: str, wall: Ints, *, second_pass: bool = False) -> Ints:
    """When the zone's clocks show `wall`.

    The second pass is later than the first for a reading that comes twice, and earlier for one that is skipped.
    """
    changes, ahead = _changes_around(zone, wall)
    edges = changes + (np.minimum if second_pass else np.maximum)(ahead[:-1], ahead[1:])
    return wall - ahead[edges.searchsorted(wall, side="right")]


def both_passes(zone: str, wall: Ints) -> tuple[Ints, Ints]:
    return instants(zone, wall), instants(zone, wall, second_pass=True)


def _ahead(moment: datetime) -> int:
    return (moment.utcoffset() or timedelta()) // MICROSECOND


def offset_at(zone: str, instant: int) -> int:
    return _ahead((UTC_EPOCH + instant * MICROSECOND).astimezone(find(zone)))


def _changes_around(zone: str, times: Ints) -> tuple[Ints, Ints]:
    ends = (int(times.min()) - DAY, int(times.max()) + DAY) if times.size else (0, 0)
    return _changes(zone, *(min(max(end // _ERA, _FIRST_ERA), _LAST_ERA) for end in ends))


@lru_cache(maxsize=256)
def _changes(zone: str, first_era: int, last_era: int) -> tuple[Ints, Ints]:
    """The instants at which the offset changes, and the offsets before, between and after them."""
    changes, ahead = [], [offset_at(zone, first_era * _ERA)]
    for low in range(first_era * _ERA, (last_era + 1) * _ERA, WEEK):
        high = low + WEEK
        if offset_at(zone, high) != ahead[-1]:
            while high - low > 1:
                middle = (low + high) // 2
                low, high = (middle, high) if offset_at(zone, middle) == ahead[-1] else (low, middle)
            changes.append(high)
            ahead.append(offset_at(zone, high))
    return np.array(changes, np.int64), np.array(ahead, np.int64)


def is_sunday(wall: int) -> bool:
    return wall // DAY % 7 == 3


def may_repeat(wall: Ints) -> Ints:
    """The positions of the readings that fall in a night when the clocks of some common zone go back."""
    since_sunday = (wall - 3 * DAY) % WEEK
    night = np.flatnonzero((since_sunday >= HOUR) & (since_sunday <= 4 * HOUR))
    days = wall[night].view("M8[us]").astype("M8[D]")
    months = days.astype("M8[M]")
    date = (months.view(np.int64) % 12 + 1) * 100 + (days - months).view(np.int64) + 1
    return night[np.logical_or.reduce([(date >= first) & (date <= last) for first, last in _AUTUMN_WEEKS])]


def matching(seen: dict[int, int]) -> str | None:
    """The first common zone that has these offsets at these instants."""
    return next((zone for zone in COMMON if all(offset_at(zone, at) == ahead for at, ahead in seen.items())), None)
