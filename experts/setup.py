"""What a pool is told about its series and about the forecasts that will be asked of it."""

from dataclasses import dataclass

from aggregator_errors import InputError

MAX_COLUMNS = 200
DAY = 86_400


@dataclass(frozen=True)
class Setup:
    """The shape of a forecasting job. Counts are nominal: a clock change may alter one issue by a step or two."""

    step_seconds: float | None
    """The length of a step, or None for undated rows, whose seasons are then found from the past."""
    step_months: int = 0
    horizon: int = 1
    """Steps in one issue."""
    every: int = 1
    """Steps between issues."""
    gap: int = 0
    """Steps skipped between an issue's origin and its first target."""
    known: tuple[str, ...] = ()
    """Covariates known ahead: numbers, or text as categories."""
    forecasts: tuple[str, ...] = ()
    """Columns that are experts themselves."""
    holidays: str | None = None
    """A country, perhaps with a subdivision: `FR`, `AU-VIC`."""
    open_steps: tuple[int, int] | None = None
    """Where the series is closed at some times of the week: the steps in its longest day, and in a week."""
    seasons: tuple[int, ...] = ()
    """Their lengths in steps, in place of those that the step implies or the data show."""
    mean: bool = False
    """Whether the loss asks for the mean, and not for the median."""
    panel: bool = False
    """Whether the series is one of many, which share the default pool's network."""
    shared: tuple[str, ...] = ()
    """The regressors that learn from all series."""
    static: tuple[str, ...] = ()
    """Columns that describe the series to them."""

    @property
    def is_repetitive(self) -> bool:
        """Whether each step is forecast many times over."""
        return self.horizon > 12 * self.every

    @property
    def affords_prior(self) -> bool:
        """Whether the prior-fitted network is worth its cost. It is not, at every step of a day."""
        is_often_issued = self.every < 4 or self.is_repetitive
        return self.step_seconds is not None and (self.step_seconds >= DAY or not is_often_issued)

    def __post_init__(self) -> None:
        for name in ("horizon", "every"):
            if getattr(self, name) < 1:
                raise InputError(f"{name} is {getattr(self, name)}; give at least one step")
        for name in ("known", "forecasts", "static"):
            if (count := len(getattr(self, name))) > MAX_COLUMNS:
                raise InputError(f"{name} names {count} columns; give at most {MAX_COLUMNS}")
