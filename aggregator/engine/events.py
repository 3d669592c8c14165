"""What a job makes of its rows, for its book to take in order. Stages see these events on the way."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from aggregator.core.doubts import Verdicts
from aggregator.core.rounds import Records
from aggregator.engine.layout import Layout
from aggregator.numerics import Floats, Ints
from streams.table import Batch

PRESENT = -1
EARLY_ROWS = 32
"""Until so many rows have come, a finer step than the one assumed starts a job again."""


class Arrival(NamedTuple):
    """One piece of input. All that a series learns follows from its arrivals, so a state keeps them as facts."""

    kind: str
    batch: Batch


def moment_of(kind: str, moment: int) -> Arrival:
    """An arrival that is an instruction, such as `rewind`."""
    return Arrival(kind, Batch(np.array([moment]), {}, np.zeros(1, np.int64), np.zeros(1, bool)))


@dataclass
class Issue:
    """New rounds with the experts' forecasts, in order of origin; and then all that is known by `now` is settled."""

    head: Records
    names: list[str]
    values: Floats
    """A row for each round, and a column for each of `names`."""
    now: int
    baselines: Floats | None = None
    status: NDArray[np.uint8] | None = None
    errors: dict[str, str] = field(default_factory=dict)
    """What experts have raised."""
    second_outcomes: tuple[Ints, Floats] | None = None
    """The times and outcomes of the second pass through autumn's hour."""
    verdicts: Verdicts | None = None
    """On the outcomes that this event settles, where the job has judged them."""
    questions: list[Any] = field(default_factory=list)
    """What experts that all series share are to learn and to forecast."""
    lessons: list[tuple[int, Any]] = field(default_factory=list)
    """The same for the regressors that all series share: each origin's time, and its `Lesson`."""
    prompts: list[Any] = field(default_factory=list)
    """For pretrained models: each issue's `Prompt`, or None where it has no history."""
    ages: Ints | None = None
    """Where series borrow: for each round, the number of its issue, from 1."""
    factors: Floats | None = None
    """On each expert's prior, for the first rounds."""
    first: Floats | None = None
    """Where outcomes have versions: the one that each round learns from. It is scored against the one in `head`."""
    again: bool = False
    """Whether these are all earlier rounds, to be learned anew from revised outcomes. They are not recorded."""

    def fail(self, rows: Any, name: str, error: Exception) -> None:
        """Note that an expert raised instead of forecasting these rounds."""
        from experts.base import Status  # here, so that a replay does not load river

        assert self.status is not None
        column = self.names.index(name)
        self.values[rows, column], self.status[rows, column] = np.nan, Status.RAISED
        self.errors = {name: f"{type(error).__name__}: {error}"} | self.errors


class Outcomes(NamedTuple):
    """Outcomes for the rounds whose `field` is among the sorted keys."""

    field: str
    keys: Ints
    y: Floats
    overdue: bool
    """Whether such rounds may have closed. NaN then withdraws an outcome."""


class Recall(NamedTuple):
    """The next event is about these rounds, from this time on. Any that the book has let go are read back."""

    chooses: Callable[[Records], Any]
    earliest: int


class Supersede(NamedTuple):
    """These rounds leave the outputs and the accounts. A state keeps them, as superseded."""

    chooses: Callable[[Records], Any]


class Retime(NamedTuple):
    """A log's step has become known, and with it the moments at which its open rounds' outcomes are."""

    known: Any
    """From times to moments."""


class Snapshot(NamedTuple):
    """The job has kept a copy of what it has learned so far. The book's is to be kept under the same key."""

    key: int
    keys: list[int]
    """All that are still wanted."""


class Relearn(NamedTuple):
    """The events up to `Resume` go over the past again, in another book. They add nothing to the record."""

    layout: Layout
    snapshot: int | None = None
    """The key of the one that it starts from, `PRESENT`, or None to start afresh."""
    publish: Ints | None = None
    """The rows of a log that are not on record yet, and are entered in it after all."""


class Resume(NamedTuple):
    outcomes: Outcomes | None
    """Those that the open rounds on record may lack."""


class End(NamedTuple):
    """The input is over. What follows is provisional: it is never stored."""

    job: bytes | None
    """A checkpoint of the job, from before it."""


Event = Arrival | Issue | Outcomes | Recall | Supersede | Retime | Snapshot | Relearn | Resume | End
