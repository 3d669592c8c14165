"""A stream's settings: checked when it is created, so that a mistake shows then and not with the first data."""

import functools
import json
import re
import zoneinfo
from collections.abc import Callable, Mapping
from typing import Annotated, Any

import holidays
from pydantic import BaseModel, ConfigDict, Field, create_model

from aggregator.engine.schedule import MAX_STEPS
from aggregator.errors import InputError
from aggregator.service.bodies import MAX_EXPERTS, MAX_OPEN, Refusal, Text
from aggregator.settings import PooledSettings, PostedSettings, Settings
from experts.specs import is_built_in, load

KINDS: dict[str, type[Settings]] = {kind.kind: kind for kind in (PostedSettings, PooledSettings)}
OPTIONS = PostedSettings.options() | PooledSettings.options()
DEFAULTS: dict[str, Any] = {"loss": "square", "time": "time"}
"""Where a stream's are not those of Python."""

_WHOLE = Annotated[int, Field(gt=-(2**53), lt=2**53)]
_TYPES: dict[str, Any] = {
    "text": Text,
    "flag": bool,
    "count": _WHOLE,
    "positive": Annotated[int, Field(ge=1, le=MAX_OPEN)],
    "names": Annotated[list[Text], Field(max_length=200)] | Text,
    "length": _WHOLE | Text,
    "moment": _WHOLE | Text,
    "rules": Text | Annotated[list[Text], Field(max_length=20)],
    "masses": Annotated[dict[Text, Annotated[float, Field(gt=1e-100, lt=1e100)]], Field(max_length=MAX_EXPERTS)],
    "quantiles": Annotated[list[float], Field(max_length=99)],
    "seasons": Annotated[list[int], Field(max_length=4)] | int | str,
    "codes": Annotated[list[float], Field(max_length=20)] | str,
    "levels": Annotated[list[float], Field(max_length=20)],
}
"""The JSON of each kind of option."""
_FIELDS: dict[str, Any] = {
    name: (_TYPES[option.kind.name] | None, Field(None, description=option.help)) for name, option in OPTIONS.items()
}
Body: type[BaseModel] = create_model(
    "Settings",
    __doc__="With a `target`, the stream runs the pool of experts on raw rows. Without, it combines posted forecasts.",
    __config__=ConfigDict(
        extra="forbid", strict=True, allow_inf_nan=False, json_schema_extra={"examples": [{"rule": "auto"}]}
    ),
    **_FIELDS,
)


def checked(body: BaseModel, earlier: Settings | None = None) -> Settings:
    """With `earlier` settings, the body changes those that it names, and null brings back a default."""
    merged = (earlier.plain() if earlier else {}) | body.model_dump(exclude_unset=True)
    given = {name: value for name, value in merged.items() if value is not None}
    kind = PooledSettings if "target" in given else PostedSettings
    other = PostedSettings if "target" in given else PooledSettings
    usual = other.respelled(DEFAULTS)
    for name, value in list(given.items()):
        try:
            if name == "tz":
                _zone(value)
            spelled = OPTIONS[name].kind.canonical(value, "it")
            if name in _CHECKS:
                _CHECKS[name](spelled)
        except InputError as error:
            raise Refusal(422, f"{name}: {error}") from None
        if name not in kind.options():
            if spelled != usual[name]:
                raise Refusal(422, f"{name}: this setting is for {other.user}")
            del given[name]
    settings = kind(**{name: value for name, value in DEFAULTS.items() if name in kind.options()} | given)
    if isinstance(settings, PooledSettings):
        plain = settings.plain()
        others = settings.time, settings.series, *plain["known"], *plain["forecasts"], *plain["baseline"]
        if settings.target in others:
            raise Refusal(422, "target: it cannot also be the time, the series, or a column that is known ahead")
    return settings


def of_epoch(kind: str, epoch: Mapping[str, Any]) -> Settings:
    return _parsed(kind, json.dumps(epoch["settings"]))


def shown(name: str, settings: Settings) -> dict[str, Any]:
    return {"name": name, "settings": settings.plain()}


def in_json_terms(message: str) -> str:
    """The library words its advice for the command line, whose options are the settings here."""
    return re.sub(r"(?<!\S)--([a-z][a-z-]*)", lambda option: option[1].replace("-", "_"), message)


@functools.lru_cache(maxsize=256)
def _parsed(kind: str, stored: str) -> Settings:
    plain = KINDS[kind].respelled(json.loads(stored))
    _experts(plain.get("experts", []))
    return KINDS[kind](**plain)


def _zone(name: str) -> None:
    """A zone's name is a path, so only those on the list get that far."""
    if name not in _zones():
        raise InputError(f"unknown time zone {name!r}: give a name such as Europe/Paris or UTC")


def _region(code: str) -> None:
    country, _, subdivision = code.partition("-")
    countries = holidays.list_supported_countries()
    if country not in countries or subdivision not in ("", *countries[country]):
        raise InputError(f"there are none for {code!r}: give an ISO code such as FR or AU-VIC")


def _experts(specs: list[str]) -> None:
    for spec in specs:
        if not is_built_in(spec):
            raise InputError(
                "a stream takes built-in experts only, such as holtwinters:alpha=0.3 or chronos with one of its "
                "makers' models, and never a file"
            )
        load(spec)


def _length(length: int | str) -> None:
    if not length or str(length).startswith("-"):
        raise InputError("it must be longer than 0")
    _steps(length)


def _steps(length: int | str) -> None:
    if isinstance(length, int) and length > MAX_STEPS:
        raise InputError(f"{length:,} steps are more than the limit of {MAX_STEPS:,}")


_zones = functools.cache(zoneinfo.available_timezones)
_CHECKS: dict[str, Callable[[Any], None]] = {
    "holidays": _region,
    "experts": _experts,
    "horizon": _length,
    "every": _length,
    "delay": _steps,
}
"""What would else show only with the first data, and what no request may name."""
