"""An expert whose numeric settings can be changed, and the ranges to search."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from river import compose

from aggregator.errors import InputError
from experts.local import final_step
from experts.specs import FAMILIES, Builtin, load

Values = dict[str, float]


class Range(NamedTuple):
    """A setting's untuned value and its limits. It is whole if that value is an int."""

    start: float
    low: float
    high: float

    def position(self, value: float) -> float:
        """Where a value lies from 0 to 1, on a logarithmic scale: rates matter by their order of size."""
        return math.log1p((min(max(value, self.low), self.high) - self.low) / self._knee) / self._span

    def value(self, position: float) -> float:
        value = self.low + self._knee * math.expm1(position * self._span)
        if isinstance(self.start, int):
            return min(max(round(value), math.ceil(self.low)), math.floor(self.high))
        return min(max(float(f"{value:.3g}"), float(self.low)), float(self.high))

    @property
    def _knee(self) -> float:
        """The scale is linear up to about this far above `low`."""
        return self.low if self.low > 0 else abs(self.start) / 10 or (self.high - self.low) / 100

    @property
    def _span(self) -> float:
        return math.log1p((self.high - self.low) / self._knee)


@dataclass(frozen=True)
class Tunable:
    ranges: dict[str, Range]
    make: Callable[[Values], Any]
    """The expert with some settings changed."""
    spec: Callable[[Values], str]
    """What to give `--expert` for that expert."""
    definition: Callable[[Values], str | None] = lambda values: None
    """A line that the user's file needs before that spec works."""

    def values(self, positions: list[float]) -> Values:
        return {name: span.value(at) for (name, span), at in zip(self.ranges.items(), positions, strict=True)}


def tunable(spec: str, limits: Mapping[str, tuple[float, float]] | None = None) -> Tunable:
    """The expert that an `--expert` value names. `limits` says which settings to search, and between what."""
    model, *others = load(spec).values() or [None]
    if others:
        raise InputError(f"{spec} stands for {len(others) + 1} experts: tune one at a time")
    expert = _builtin(model) if isinstance(model, Builtin) else _river_model(spec, model)
    # A built-in family's limits are hard ones. Those of a user's model are guesses, and its whole numbers are left
    # alone by default, since they often give its structure.
    guessed = not isinstance(model, Builtin)
    ranges = {name: span for name, span in expert.ranges.items() if not guessed or _is_rate(span)}
    if limits:
        ranges = {name: _narrowed(spec, expert, name, *ends, may_widen=guessed) for name, ends in limits.items()}
    if not ranges:
        raise InputError(f"{spec} has no settings to tune: choose another --expert, or name one with --range")
    return replace(expert, ranges=ranges)


def _narrowed(spec: str, expert: Tunable, name: str, low: float, high: float, *, may_widen: bool) -> Range:
    """A setting's range under the limits that `--range` gives."""
    if name not in expert.ranges:
        raise InputError(f"--range: {spec} has no setting {name!r}; it has {', '.join(expert.ranges) or 'none'}")
    start, least, most = expert.ranges[name]
    if not -math.inf < low < high < math.inf:
        raise InputError(f"--range {name}={low:g}:{high:g} needs finite limits, the lower one first")
    if not may_widen and (low < least or high > most):
        raise InputError(f"--range {name}={low:g}:{high:g} must lie within {least:g}:{most:g}")
    return Range(start, low, high)


def _builtin(model: Builtin) -> Tunable:
    family, given = model.family, model.settings
    return Tunable(
        {name: Range(given.get(name, s.default), s.low, s.high) for name, s in FAMILIES[family].settings.items()},
        make=lambda values: Builtin(family, given | values),
        spec=lambda values: f"{family}:{','.join(f'{name}={value}' for name, value in (given | values).items())}",
    )


def _river_model(spec: str, model: Any) -> Tunable:
    """The numbers among the arguments of a river model, or of a pipeline's last step."""
    if not hasattr(model, "clone"):
        raise InputError(f"{spec} is a {type(model).__name__}: tune takes a built-in family or a river model")
    numbers = {name: v for name, v in final_step(model)._get_params().items() if type(v) in (int, float)}
    name = spec.rpartition(":")[2]
    return Tunable(
        {name: Range(v, v / 100, 1 if v <= 1 else 100 * v) for name, v in numbers.items()},
        make=lambda values: model.clone(_for_last_step(model, values)),
        spec=lambda values: f"{spec}_tuned",
        definition=lambda values: f"{name}_tuned = {name}.clone({_for_last_step(model, values)})",
    )


def _for_last_step(model: Any, values: Values) -> dict[str, Any]:
    if not isinstance(model, compose.Pipeline):
        return values
    name, step = list(model.steps.items())[-1]
    return {name: _for_last_step(step, values)}


def _is_rate(span: Range) -> bool:
    return isinstance(span.start, float) and 0 < span.start < 1e6
