"""The kinds of value that options take, and how each is checked and spelled.

Values that mean the same, such as "1d" and a timedelta of a day, get one canonical spelling, which a state can store
and compare. Libraries are imported only to check a value, so that `--help` is quick.
"""

from __future__ import annotations

import datetime
import numbers
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from aggregator.errors import InputError

if TYPE_CHECKING:
    from aggregator.rules.base import Rule
    from streams.time.clock import Span

Length = int | str | datetime.timedelta
"""A count of steps, or a duration such as "36h"."""
Names = str | Sequence[str] | None
"""Column names, as a list or separated by commas."""


class Kind(NamedTuple):
    name: str
    typed_as: Any
    """Its type on the command line."""
    spell: Callable[[Any, str], Any]
    """Gets a value and the option's name. Returns the canonical spelling, or raises `InputError`."""
    takes_none: bool = False
    """Whether None has a spelling of its own, such as an empty list."""

    def canonical(self, value: Any, option: str) -> Any:
        return None if value is None and not self.takes_none else self.spell(value, option)


def listed(values: Any) -> list[Any]:
    """None, one value or several, as a list."""
    if values is None:
        return []
    is_many = isinstance(values, list | tuple | set | range) or getattr(values, "ndim", 0) == 1
    return list(values) if is_many else [values]


def split_names(names: Names, columns: Sequence[str] = ()) -> list[str]:
    """Commas separate names, except in the name of one of these columns."""
    found: list[str] = []
    for name in listed(names):
        found += [name] if name in columns else [part.strip() for part in str(name).split(",") if part.strip()]
    return list(dict.fromkeys(found))


def length(value: Length | Span, option: str) -> int | Span:
    """A count of steps, or a duration."""
    from streams.time.clock import Span

    text = str(value).strip()
    try:
        return int(text) if text.lstrip("+-").isdigit() else Span.parse(value)  # type: ignore[arg-type]
    except (ValueError, TypeError, AttributeError):
        raise InputError(f"{option} takes a count of steps or a duration such as 1d or 36h, not {value!r}") from None


def rules(value: Any) -> list[Rule]:
    """The distinct rules that a value names, or the default one."""
    from aggregator.rules import as_rule

    return list(dict.fromkeys(map(as_rule, listed(value) or [None])))


def masses(value: Mapping[str, float] | str | None, option: str = "prior") -> dict[str, float]:
    """Each expert's prior mass, from a mapping or from text such as gam=3,gbm=1."""
    try:
        pairs: Iterable[Any]
        if isinstance(value, str):
            pairs = (item.rsplit("=", 1) for item in split_names(value))
        else:
            pairs = () if value is None else value.items()
        found = {str(name): float(mass) for name, mass in pairs}
    except (ValueError, TypeError, AttributeError):
        raise InputError(f"{option} takes a mass for each expert, such as gam=3,gbm=1, not {value!r}") from None
    for name, mass in found.items():
        if not 1e-100 < mass < 1e100:
            raise InputError(f"the prior of {name!r} must be a positive number, not {mass}")
    return found


def levels(value: Any, option: str = "levels") -> list[float]:
    from aggregator.core.levels import as_levels

    if not isinstance(value, str):
        return list(as_levels(() if value is None else value))
    try:
        percents = list(map(float, split_names(value)))
    except ValueError:
        raise InputError(f"{option} takes percentages such as 80,95, not {value!r}") from None
    return list(as_levels(percents))


def quantiles(value: Any, option: str = "quantiles") -> list[float]:
    from aggregator.core.levels import as_quantiles

    if isinstance(value, str):
        value = split_names(value)
    return list(as_quantiles(() if value is None else value))


def seasons(value: Any, option: str = "--season") -> list[int]:
    words = [word.strip() for one in listed(value) for word in str(one).split(",")]
    if len(words) > 4 or not all(word.isdecimal() and len(word) < 9 and 1 <= int(word) <= 10_080 for word in words):
        raise InputError(f"{option} takes up to four counts of steps from 1 to 10,080, such as 7,365, not {value!r}")
    return sorted(set(map(int, words)))


def codes(value: Any, option: str = "missing") -> tuple[float, ...] | None:
    """Codes for a missing value. None leaves them to be found, and "none" says that there are none."""
    if value is None:
        return None
    try:
        return tuple(sorted({float(code) for code in split_names(value) if code.lower() != "none"}))
    except ValueError:
        raise InputError(f"{option} takes numbers such as -999,9999, or none, and not {value!r}") from None


def chains(value: Names, option: str = "--hierarchy") -> list[list[str]]:
    """The columns of a hierarchy. Commas cross, and slashes nest."""
    found = [[name.strip() for name in chain.split("/")] for chain in ",".join(listed(value)).split(",") if chain]
    names = [name for chain in found for name in chain]
    if not all(names) or len(set(names)) < len(names):
        raise InputError(f"{option} names each column once, as in state/region,purpose, not {value!r}")
    return found


def _rules(value: Any, option: str) -> str | list[str]:
    names = list(map(str, rules(value)))
    return names if len(names) > 1 else names[0]


def _loss(value: Any, option: str) -> str:
    from aggregator.losses import as_loss

    return str(as_loss(value))


def _length(value: Any, option: str) -> int | str:
    amount = length(value, option)
    if isinstance(amount, int):
        return amount
    if not amount.is_plain:
        raise InputError(f"{option} takes a count of steps or a duration; the calendar {value!r} belongs in --step")
    return str(amount) if amount.seconds else 0


def _span(value: Any, option: str) -> int | str:
    from streams.time.clock import Span

    is_calendar = isinstance(value, str) and len(value.split()) > 1  # such as "1d mon-fri"
    spelled = str(Span.parse(value)) if is_calendar else _length(value, option)
    if spelled in (0, "0s") or str(spelled).startswith("-"):
        raise InputError(f"{option} takes a duration such as 15min or 1d, or a count where the times are numbers")
    return spelled


def _flag(value: Any, option: str) -> bool:
    if value not in (True, False):
        raise InputError(f"{option} is True or False, not {value!r}")
    return bool(value)


def _count(value: Any, option: str) -> int:
    if not isinstance(value, numbers.Integral):
        raise InputError(f"{option} takes a whole number, not {value!r}")
    return int(value)


def _positive(value: Any, option: str) -> int:
    if not (isinstance(value, numbers.Real) and float(value) >= 1):
        raise InputError(f"{option} must be at least 1, not {value!r}")
    return int(float(value))


def _zone(value: Any, option: str) -> str:
    from streams.time import zones

    zones.find(value)
    return str(value)


def _one_of(*choices: str) -> Callable[[Any, str], str]:
    def spell(value: Any, option: str) -> str:
        if value not in choices:
            raise InputError(f"{option} is {', '.join(choices[:-1])} or {choices[-1]}, not {value!r}")
        return str(value)

    return spell


def _time_of_day(value: Any, option: str) -> str:
    if not (match := re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)(:00)?", str(value).strip())):
        raise InputError(f"{option} takes a local time of day such as 10:00, not {value!r}")
    return f"{int(match[1]):02}:{match[2]}"


def _hierarchy(value: Any, option: str) -> str | None:
    return ",".join("/".join(chain) for chain in chains(value, option)) or None


def _experts(value: Any, option: str) -> list[Any]:
    """Models that are given in Python are stored by name."""
    return list(value) if isinstance(value, Mapping) else listed(value)


def _as_given(value: Any, option: str) -> Any:
    return value


TEXT = Kind("text", str, lambda value, _: str(value))
FLAG = Kind("flag", bool, _flag)
COUNT = Kind("count", int, _count)
POSITIVE = Kind("positive", int, _positive)
NAMES = Kind("names", str, lambda value, _: split_names(value), takes_none=True)
COLUMNS = Kind("text", str, lambda value, _: ",".join(split_names(value)) or None)
FILE = Kind("file", str, _as_given)
FILES = Kind("file", list[str], _as_given)
LENGTH = Kind("length", str, _length)
SPAN = Kind("length", str, _span)
MOMENT = Kind("moment", str, lambda value, _: str(value))
TIME_OF_DAY = Kind("text", str, _time_of_day)
ZONE = Kind("text", str, _zone)
ENDS = Kind("text", str, _one_of("start", "end"))
WEEKS = Kind("text", str, _one_of("iso", "cdc"))
GATHERING = Kind("text", str, _one_of("sum", "mean", "last", "max"))
RULES = Kind("rules", list[str], _rules, takes_none=True)
LOSS = Kind("text", str, _loss)
MASSES = Kind("masses", str, masses, takes_none=True)
CODES = Kind("codes", str, lambda value, option: list(codes(value, option) or ()))
LEVELS = Kind("levels", str, levels, takes_none=True)
QUANTILES = Kind("quantiles", str, quantiles, takes_none=True)
SEASONS = Kind("seasons", str, seasons, takes_none=True)
HIERARCHY = Kind("text", str, _hierarchy)
EXPERTS = Kind("names", list[str], _experts, takes_none=True)
