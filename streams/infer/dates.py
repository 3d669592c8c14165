"""One date, or one time of day, from its text in capitals."""

import re
from contextlib import suppress
from datetime import datetime
from functools import lru_cache

from streams.arrow import NO_TIME
from streams.time import zones
from streams.time.zones import DAY, EPOCH, HOUR, MICROSECOND, MINUTE, SECOND

DAY_AND_MONTH = re.compile(
    r"(?:[A-Z]+\W+)?(?P<first>\d\d?)(?P<mark>[-/. ]) ?(?P<second>\d\d?)(?P=mark) ?(?P<year>\d\d|\d{4})"
)
"""A date whose day and month could come in either order."""

FIRST_YEAR, END_YEAR = 1700, 2200
"""Only numbers between these are taken for years without being called so."""

_WEEKDAY = re.compile(r"^(MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*|(?<=\d)(ST|ND|RD|TH)\b")
# In English, German, French, Spanish, Italian, Portuguese and Dutch, in full and cut short.
_MONTHS = (
    "JAN(UARY?|UARI|V|VIER|EIRO)?|J[ÄA]NNER|ENE(RO)?|GEN(NAIO)?",
    "FEB(RUARY?|RUARI|RERO|BRAIO)?|F[ÉE]V(R|RIER|EREIRO)?",
    "MAR(CH|S|ZO|ÇO)?|M(Ä|AE)RZ?|MRZ|MAART|MRT",
    "APR(ILE?)?|A[VB]R(IL)?",
    "MA[YI]O?|MAG(GIO)?|MEI",
    "JUN(E|IO?|HO)?|JUIN|GIU(GNO)?",
    "JUL(Y|IO?|HO)?|JUIL(LET)?|LUG(LIO)?",
    "AUG(UST(US)?)?|AO[ÛU]T?|AGO(STO)?",
    "SEPT?|SEPTI?EMB(ER|RE)|SET|SETT?EMBR[EO]",
    "O[CK]T(OBER)?|O[CT]T[OU]BRE|OTT|OUT(UBRO)?",
    "NOV|NOVI?EMB(ER|R[EO])",
    "D[ÉEI][CZ]|D[ÉEI][CZ]I?EMB(ER|R[EO])",
)
_ENGLISH = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_LAST_SHORT_YEAR = 2044
# Formats by the shape of the text: 4 for four digits, 2 for one or two, A for a word.
_FORMATS = {
    "422": "%Y %m %d",
    "2A4": "%d %b %Y",
    "2A2": "%d %b %y",
    "A24": "%b %d %Y",
    "A22": "%b %d %y",
    "4A2": "%Y %b %d",
    "42": "%Y %m",
    "24": "%m %Y",
    "A4": "%b %Y",
    "A2": "%b %y",
    "4A": "%Y %b",
    "4": "%Y",
    "6": "%Y%m",
    "7": "%Y%j",
    "43": "%Y %j",
    "8": "%Y%m%d",
    "10": "%Y%m%d%H",
    "12": "%Y%m%d%H%M",
    "14": "%Y%m%d%H%M%S",
    "4M2": "%Y M %m",
    "8T4": "%Y%m%d T %H%M",
    "8T6": "%Y%m%d T %H%M%S",
    "422T2": "%Y %m %d T %H",
}
_TIME_OF_DAY = re.compile(
    r"(?P<hour>\d\d?)(?:[:H.](?P<minute>\d\d)?(?:[:.](?P<second>\d\d(?:[.,]\d+)?))?)?"
    r"\s*(?:(?P<half>[AP])\.? ?M\b\.?)?"
    r"\s*\(?(?P<name>[A-Z]{1,4})?\s*(?P<offset>[+-]\d\d?(?::?\d\d)?)?\)?(?:\[.*\])?"
)


def bare_digits(text: str) -> str:
    """A code such as 202405 that has been saved as a number: 202405.0, 202,405 or 2.02405E+05."""
    if re.fullmatch(r"\d{1,3}(([, ]\d{3})+|(\.\d{3}){2,})", text):
        return re.sub(r"\D", "", text)
    is_number = re.fullmatch(r"\d{1,14}\.0+|\d\.\d+E\+?0?\d", text) and not float(text) % 1
    return str(int(float(text))) if is_number else text


@lru_cache(maxsize=256)
def month_number(word: str) -> int | None:
    return next((number for number, names in enumerate(_MONTHS, 1) if re.fullmatch(rf"({names})\.?", word)), None)


@lru_cache(maxsize=4096)
def parse_date(text: str, dayfirst: bool | None) -> int:
    """The start of a day, a month, a quarter, a half or a year, or NO_TIME."""
    parts = re.findall(r"\d+|[^\W\d_]+", _WEEKDAY.sub("", bare_digits(text[:40])))
    shape = "".join(str(max(len(part), 2)) if part.isdigit() else part if len(part) == 1 else "A" for part in parts)
    parts = [_ENGLISH[month - 1] if (month := month_number(part)) else part for part in parts]
    formats = _FORMATS
    if dayfirst is not None:
        order = "%d %m " if dayfirst else "%m %d "
        formats = formats | {"224": order + "%Y", "222": order + "%y"}
    with suppress(ValueError, KeyError):
        if shape in ("4Q2", "Q24", "2Q4"):
            quarter, year = sorted(int(part) for part in parts if part != "Q")
            moment = datetime(year, 3 * quarter - 2, 1)
        elif shape == "4H2":
            moment = datetime(int(parts[0]), 6 * int(parts[2]) - 5, 1)
        elif shape == "4W22":
            moment = datetime.fromisocalendar(int(parts[0]), int(parts[2]), int(parts[3]))
        else:
            moment = datetime.strptime(" ".join(parts), formats[shape])
            if "%j" in formats[shape] and moment.year != int(parts[0][:4]):
                return NO_TIME
            if "%y" in formats[shape] and moment.year > _LAST_SHORT_YEAR:
                moment = moment.replace(year=moment.year - 100)
        return (moment - EPOCH) // MICROSECOND
    return NO_TIME


@lru_cache(maxsize=4096)
def parse_time_of_day(text: str) -> tuple[int, int, str | None]:
    """The time since midnight, the offset from UTC, and the zone that an abbreviation names.

    NO_TIME stands for a time that is unreadable, and for an offset that is not given.
    """
    unreadable = NO_TIME, NO_TIME, None
    match = _TIME_OF_DAY.fullmatch(text or "0")
    if not match:
        return unreadable
    hour, minute, second = int(match["hour"]), int(match["minute"] or 0), (match["second"] or "0").replace(",", ".")
    if minute > 59 or float(second) >= 60 or (match["half"] and hour > 12):
        return unreadable
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"] == "P")
    time = hour * HOUR + minute * MINUTE + round(float(second) * SECOND)
    if time > DAY:
        return unreadable
    if match["offset"]:
        with suppress(ValueError):
            return time, zones.offset_at(match["offset"], 0), None
        return unreadable
    if match["name"] in (None, "DST", "H", "UHR"):  # the order of the rows tells the two passes of an hour apart
        return time, NO_TIME, None
    zone, offset = zones.abbreviations().get(match["name"], (None, NO_TIME))
    return (time, offset, zone) if zone else unreadable
