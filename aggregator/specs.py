"""Names with settings, such as `hedge:eta=0.1`, as they are written in Python, on the command line and over HTTP."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, ClassVar, TypeVar

from aggregator.errors import InputError, choices


@dataclasses.dataclass(frozen=True)
class Named:
    """Something with a name and typed settings. `str()` gives the text that `parse` reads."""

    name: ClassVar[str]

    def __str__(self) -> str:
        settings = []
        for field in dataclasses.fields(self):
            if (value := getattr(self, field.name)) != field.default:
                settings.append(f"{field.name}={str(value).lower().removesuffix('.0')}")
        return f"{self.name}:{','.join(settings)}" if settings else self.name

    def require(self, setting: str, holds: bool, wanted: str) -> None:
        if not holds:
            raise InputError(f"{self.name}: {setting} must be {wanted}, not {getattr(self, setting)!r}")

    def require_positive(self, *settings: str) -> None:
        for setting in settings:
            value = getattr(self, setting)
            self.require(setting, value is None or 0 < value < 1e100, "a positive number")


N = TypeVar("N", bound=Named)


def parse(text: str, kinds: Mapping[str, type[N]], what: str) -> N:
    """Build the one of `kinds` that `text` names, with its settings. Messages call it `what`, such as "rule"."""
    name, _, listed = str(text).replace(" ", "").lower().partition(":")
    if name not in kinds:
        raise InputError(f"unknown {what} {name!r}; {choices(name, kinds)}")
    fields = {field.name: field for field in dataclasses.fields(kinds[name])}
    settings = {}
    for setting in filter(None, listed.split(",")):
        key, _, value = setting.partition("=")
        if key not in fields:
            raise InputError(f"{name} has no setting {key!r}; {choices(key, fields)}")
        settings[key] = _convert(value, fields[key], name)
    return kinds[name](**settings)


def _convert(value: str, field: dataclasses.Field[Any], name: str) -> Any:
    try:
        if field.type is bool:
            return {"true": True, "false": False}[value]
        if field.type is int:
            return int(value)
        if isinstance(field.default, str):
            return value
        if math.isfinite(number := float(value)):
            return number
    except (KeyError, ValueError):
        pass
    wanted = "true or false" if field.type is bool else "a whole number" if field.type is int else "a number"
    raise InputError(f"{name}: {field.name} must be {wanted}, not {value!r}")
