"""Every option, once. The command line, the Python signatures and the HTTP schema are made from these classes.

Each command or interface has a class, which inherits the options that have a meaning for it. This module imports no
library, so that `--help` is quick.
"""

from __future__ import annotations

import dataclasses
import datetime
import functools
import os
from collections.abc import Iterable, Iterator, KeysView, Mapping, Sequence, ValuesView
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from aggregator import kinds
from aggregator.errors import InputError, choices
from aggregator.kinds import Kind, Length, Names

if TYPE_CHECKING:
    from aggregator.core.mixer import Mixer
    from aggregator.losses import Loss
    from aggregator.rules.base import Rule

MAX_JOBS = 256
_MISSING = "Codes for a missing value, or none. Default: nines such as -999, far from the other values."


class UnknownSetting(InputError, TypeError):
    """A keyword that does not exist, or that has no meaning here."""


class Option(NamedTuple):
    """How an option is checked, shown and stored."""

    kind: Kind
    metavar: str
    help: str
    flag: str | None
    """Its name on the command line, where that is not the field's name."""
    stored: bool
    """Whether it decides the forecasts, so that a state keeps it."""


def option(default: Any, kind: Kind, metavar: str, help: str, *, flag: str | None = None, stored: bool = True) -> Any:
    return field(default=default, metadata={"option": Option(kind, metavar, help, flag, stored)})


def unstored(default: Any, kind: Kind, metavar: str, help: str, *, flag: str | None = None) -> Any:
    """An option that concerns only one input or one invocation, so that a state does not keep it."""
    return option(default, kind, metavar, help, flag=flag, stored=False)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How forecasts are combined."""

    kind: ClassVar[str]
    """What a store calls this kind of job."""
    user: ClassVar[str]
    """What messages call it."""

    rule: Rule | str | Sequence[Rule | str] | None = option(
        None, kinds.RULES, "R", "Such as squint or hedge:eta=0.1. Further rules are scored beside it. Default: auto."
    )
    loss: Loss | str | None = option(
        None, kinds.LOSS, "L", "square (default), absolute, percentage, pinball:tau=0.9 or log."
    )
    prior: Mapping[str, float] | str | None = option(None, kinds.MASSES, "A=3,B=1", "Prior masses, 1 by default.")
    groups: Names = option((), kinds.NAMES, "A+B,C*", "Similar experts, which auto combines first and counts as one.")
    guards: bool = option(True, kinds.FLAG, "", "Whether wild forecasts and outcomes are set aside.")
    levels: float | str | Iterable[float] = option(
        (), kinds.LEVELS, "80,95", "Add intervals at these levels, in percent.", flag="--level"
    )

    def __post_init__(self) -> None:
        from aggregator.rules.base import MAX_GROUPS

        for name, option in self.options().items():
            # Settings are read many times, which would exhaust an iterator. An open file is an iterator too.
            if (
                isinstance(value := getattr(self, name), Iterator | KeysView | ValuesView)
                and option.kind.name != "file"
            ):
                object.__setattr__(self, name, tuple(value))
        self.plain()  # checks every value
        if kinds.split_names(self.groups) and not any(rule.takes_groups for rule in self.rules):
            raise InputError("--groups is for the rule auto: leave out --rule, or weigh the experts with --prior")
        if len(self.grouping) > MAX_GROUPS:
            raise InputError(f"--groups: {len(self.grouping)} groups are more than the limit of {MAX_GROUPS}")

    @classmethod
    @functools.cache
    def options(cls) -> dict[str, Option]:
        """By name. A subclass that only makes a field positional keeps the option of its base."""
        declared = (one for base in reversed(cls.__mro__) for one in getattr(base, "__dataclass_fields__", {}).values())
        return {one.name: one.metadata["option"] for one in declared if one.metadata}

    @classmethod
    def of(cls, *arguments: Any, **keywords: Any) -> Self:
        """The constructor, with advice on a keyword that it does not take."""
        known = [one.name for one in dataclasses.fields(cls)]
        for name in keywords.keys() - known:
            if users := [other.user for other in _INTERFACES if name in other.options()]:
                raise UnknownSetting(f"{name}: this setting is for {' and '.join(users)}, not for {cls.user}")
            raise UnknownSetting(f"{name}: there is no such setting; {choices(name, known)}")
        return cls(*arguments, **keywords)

    def plain(self) -> dict[str, Any]:
        """The options that a state keeps, each in its canonical spelling, as plain data."""
        options = self.options().items()
        values = {name: option.kind.canonical(getattr(self, name), flag(name, option)) for name, option in options}
        return {name: values[name] for name, option in options if option.stored}

    @classmethod
    def respelled(cls, stored: Mapping[str, Any]) -> dict[str, Any]:
        """Stored settings as `plain` would give them today. An option that they lack has its default."""
        values = {}
        for name, option in cls.options().items():
            if option.stored:
                value = stored.get(name, cls.__dataclass_fields__[name].default)
                # A stored rule or loss may be the user's own, which cannot be built from its name.
                may_be_code = name in stored and option.kind in (kinds.RULES, kinds.LOSS)
                values[name] = value if may_be_code else option.kind.canonical(value, name)
        return values

    @functools.cached_property
    def rules(self) -> list[Rule]:
        return kinds.rules(self.rule)

    @property
    def grouping(self) -> list[str]:
        """The user's groups, and then any that the job brings."""
        return kinds.split_names(self.groups)

    def mixer(self, default_loss: str = "square", **terms: Any) -> Mixer:
        """A new mixer of the first rule. `terms` are further arguments of `Mixer`."""
        from aggregator.core.mixer import Mixer

        prior, levels = kinds.masses(self.prior), kinds.levels(self.levels)
        terms |= {"groups": self.grouping, "guards": self.guards}
        return Mixer(self.rules[0], self.loss or default_loss, prior=prior, levels=levels, **terms)


@dataclass(frozen=True, kw_only=True)
class AggregatorSettings(Settings):
    kind, user = "aggregator", "Aggregator"

    rule: Rule | str | None = field(default=None, kw_only=False)
    loss: Loss | str = field(default="square", kw_only=False)
    max_open: int = option(100_000, kinds.POSITIVE, "N", "A round closes unlearned after so many later ones.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.rules) > 1:
            raise InputError(f"rule: {self.user} takes one; compare several with replay")


@dataclass(frozen=True, kw_only=True)
class _Scoring(Settings):
    baseline: Names = option((), kinds.NAMES, "COL", "Score this column on the same rows, without mixing it in.")


@dataclass(frozen=True, kw_only=True)
class PostedSettings(AggregatorSettings, _Scoring):
    kind, user = "posted", "a stream without a target"


@dataclass(frozen=True, kw_only=True)
class JobSettings(_Scoring):
    """What every job on rows with times has."""

    target: str | None = unstored(
        None, kinds.TEXT, "COL", "The outcome, or several as A,B or '*'. Default: y, or the only numbers."
    )
    time: Names = unstored((), kinds.COLUMNS, "COL[,COL]", "The time, or a date and its hour or period.")
    tz: str | None = option(None, kinds.ZONE, "ZONE", "The local time zone, such as Europe/Paris.")
    step: Length | None = option(
        None, kinds.SPAN, "SPAN", "The time between rows, such as 15min or '1d mon-fri'. Default: inferred."
    )
    stamps: str | None = option(None, kinds.ENDS, "start|end", "Which end of its interval a time marks.")
    delay: Length = option(0, kinds.LENGTH, "N", "Outcomes are known this many steps, or this long, late.")
    forecasts: Names = option((), kinds.NAMES, "A,B", "The experts. Default: all other numeric columns.")
    score_from: Any = option(None, kinds.MOMENT, "TIME", "Leave earlier times out of the scores.")
    series: str | None = option(None, kinds.TEXT, "COL", "The column that names each row's series.")
    borrow: bool | None = option(None, kinds.FLAG, "", "Learn weights across series. Default: under auto.")

    def plain(self) -> dict[str, Any]:
        # A pool stores the default as None, since False would also keep its series from sharing a network.
        is_resolved = self.borrows or (self.series and self.kind == "replay")
        return super().plain() | {"borrow": self.borrows if is_resolved else self.borrow}

    @property
    def borrows(self) -> bool:
        """Whether weights are learned across series. By default only under `auto`: other rules stay as published."""
        return bool(self.series) and (self.rules[0].name == "auto" if self.borrow is None else self.borrow)

    @property
    def sums(self) -> Names:
        """The hierarchy, in the kinds of job that take one."""
        return self.hierarchy if isinstance(self, Summing) else None


@dataclass(frozen=True, kw_only=True)
class Summing(JobSettings):
    """What every job that takes a hierarchy has. It must be able to wait for the rows of all its series."""

    hierarchy: Names = option(
        None, kinds.HIERARCHY, "A/B,C", "Forecast these groups' sums too, and make all add up. / nests and , crosses."
    )


@dataclass(frozen=True, kw_only=True)
class PoolSettings(JobSettings):
    """What every job that runs a pool of experts has."""

    resample: str | None = option(
        None, kinds.GATHERING, "HOW", "Gather the rows to --step: by their sum, mean, last or max."
    )
    horizon: Length | None = option(None, kinds.LENGTH, "H", "Steps or a duration to forecast. Default: a day, or 1.")
    every: Length | None = option(None, kinds.LENGTH, "N", "Steps or a duration between issues. Default: H.")
    issue_at: str | datetime.time | None = option(
        None, kinds.TIME_OF_DAY, "HH:MM", "Issue daily at this time, for the next local day."
    )
    known: Names = option((), kinds.NAMES, "A,B", "Columns that are known ahead, such as weather forecasts.")
    forecasts: Names = option((), kinds.NAMES, "A,B", "Columns of forecasts to add to the pool.")
    holidays: str | None = option(None, kinds.TEXT, "COUNTRY", "Use a country's holidays, such as FR or AU-VIC.")
    season: int | str | Sequence[int] = option(
        (), kinds.SEASONS, "7,365", "Season lengths in steps. Default: inferred."
    )
    static: Names = option((), kinds.NAMES, "A,B", "Columns that describe a series, for the model that all share.")
    experts: Mapping[str, Any] | Sequence[str] | None = option(
        None, kinds.EXPERTS, "SPEC", "Add file.py:name, or such as holtwinters:alpha=0.3.", flag="--expert"
    )
    default_experts: bool | None = option(
        None, kinds.FLAG, "", "Whether the default pool takes part. It does unless models are given in Python."
    )
    quantiles: float | str | Iterable[float] = option((), kinds.QUANTILES, "0.1,0.5,0.9", "Add these quantiles.")

    def mixer(self, default_loss: str = "square", **terms: Any) -> Mixer:
        return super().mixer(default_loss, quantiles=kinds.quantiles(self.quantiles), pooled=True, **terms)

    def plain(self) -> dict[str, Any]:
        if self.resample and self.step is None:
            raise InputError("--resample needs --step, the period that rows are gathered to, such as 1d")
        return super().plain() | {"default_experts": self.has_default_pool}

    @property
    def grouping(self) -> list[str]:
        return kinds.split_names([*super().grouping, "pool"])

    @property
    def has_default_pool(self) -> bool:
        return not isinstance(self.experts, Mapping) if self.default_experts is None else self.default_experts

    @property
    def has_panel_network(self) -> bool:
        return bool(self.series) and self.has_default_pool and self.borrow is not False

    @property
    def aims_at_the_mean(self) -> bool:
        from aggregator import losses

        return losses.as_loss(self.loss or "square").kind in (losses.SQUARE, losses.LOG)

    @functools.cached_property
    def models(self) -> dict[str, Any]:
        """The experts beside the default pool, by name."""
        if isinstance(self.experts, Mapping):
            return dict(self.experts)
        from experts.specs import load

        return {name: model for spec in kinds.listed(self.experts) for name, model in load(spec).items()}


@dataclass(frozen=True)
class PipelineSettings(PoolSettings):
    kind, user = "pipeline", "Pipeline"

    target: str = option("y", kinds.TEXT, "COL", "The outcome.")
    time: str | None = option(None, kinds.COLUMNS, "COL", "The time, in ISO 8601 or as a whole number.")
    missing: float | str | Iterable[float] | None = option(None, kinds.CODES, "-999,9999", _MISSING)


@dataclass(frozen=True, kw_only=True)
class PooledSettings(PipelineSettings):
    kind, user = "pooled", "a stream with a target"


@dataclass(frozen=True, kw_only=True)
class FileSettings(Summing):
    """What every job on a whole input has."""

    target: str | None = field(default=None, kw_only=False)
    dayfirst: bool | None = unstored(
        None,
        kinds.FLAG,
        "",
        "How to read 01/02/2024, where the column does not show it.",
        flag="--dayfirst/--monthfirst",
    )
    weeks: str | None = unstored(None, kinds.WEEKS, "iso|cdc", "Whose numbered weeks: from Monday, or from Sunday.")
    decimal: str | None = unstored(
        None, kinds.TEXT, "MARK", "The decimal mark, . or , where the file does not show it."
    )
    missing: float | str | Iterable[float] | None = unstored(None, kinds.CODES, "-999,9999", _MISSING)
    encoding: str | None = unstored(None, kinds.TEXT, "NAME", "The text's encoding, such as cp1252. Default: inferred.")
    sheet: str | None = unstored(None, kinds.TEXT, "NAME", "A workbook's sheet. Default: the longest visible.")
    join: Any = unstored((), kinds.FILES, "FILE", "Bring in another file's columns by time.")
    require: Names = unstored((), kinds.NAMES, "A,B", "Fail when one of these experts is missing from the last issue.")
    reissue: bool = unstored(
        False, kinds.FLAG, "", "Make the last issue again, with what has come since.", flag="--reissue"
    )
    state: str | os.PathLike[str] | None = unstored(
        None, kinds.FILE, "FILE", "Resume from this state file, and keep it up to date."
    )
    jobs: int | None = unstored(None, kinds.COUNT, "N", "Share the series out among this many processes.")
    scheduler: str | None = unstored(None, kinds.TEXT, "ADDRESS", "Share the series out on this Dask cluster.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.jobs is not None and not 1 <= self.jobs <= MAX_JOBS:
            raise InputError(f"--jobs takes from 1 to {MAX_JOBS} processes, not {self.jobs}")
        if self.scheduler and (self.jobs or 1) > 1:
            raise InputError("--jobs starts local processes and --scheduler uses a cluster's: give one of them")


@dataclass(frozen=True, kw_only=True)
class RunSettings(PoolSettings, FileSettings):
    kind, user = "run", "run"

    target: str | None = field(default=None, kw_only=False)
    as_of: Any = unstored(None, kinds.MOMENT, "TIME", "The moment of issue, or now. Later outcomes are unknown.")


@dataclass(frozen=True, kw_only=True)
class ReplaySettings(FileSettings):
    kind, user = "replay", "replay"

    ignore: Names = unstored((), kinds.NAMES, "A,B", "Columns that are not experts.")
    block: Length | None = option(None, kinds.LENGTH, "N", "Rows, or a duration such as 1d, that were issued together.")
    origin: str | None = option(None, kinds.TEXT, "COL", "The column of issue times. Default: origin or cutoff.")
    quantile: str | None = option(None, kinds.TEXT, "COL", "The column of quantile levels.")
    model: str | None = unstored(None, kinds.TEXT, "COL", "In a log with a row for each model, their names.")
    value: str | None = unstored(None, kinds.TEXT, "COL", "In a log with a row for each model, the forecast.")
    outcomes: Any = unstored(None, kinds.FILE, "FILE", "The target data for hubverse model output.")
    output_type: str | None = unstored(None, kinds.TEXT, "TYPE", "For hubverse: quantile, median or mean.")
    oracles: bool = unstored(
        False, kinds.FLAG, "", "Compare with the best in hindsight, also with --rule.", flag="--oracles"
    )
    switches: int | None = unstored(None, kinds.COUNT, "M", "Switches allowed to the best sequence of experts.")


_INTERFACES = RunSettings, ReplaySettings, PooledSettings, PostedSettings


def flag(name: str, option: Option) -> str:
    """What the command line calls an option."""
    return option.flag or f"--{name.replace('_', '-')}"
