"""`Pipeline`: the job of `run` as a callback, for your own loop or message consumer."""

import collections
import contextlib
import dataclasses
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from aggregator.api.keywords import taking
from aggregator.core.book import Update
from aggregator.core.intervals import interval_names
from aggregator.core.regret import Regret
from aggregator.core.rounds import Rounds
from aggregator.core.summary import Summary
from aggregator.engine.layout import Layout
from aggregator.engine.series import Series
from aggregator.errors import InputError
from aggregator.kinds import listed
from aggregator.losses import Loss
from aggregator.numerics import Ints
from aggregator.output import columns
from aggregator.output.last_issue import last_issue, whole_last_issue
from aggregator.runner.rows import RowFeed, plan_of, replanned
from aggregator.settings import PipelineSettings, Summing
from aggregator.state import epochs, format1, upkeep
from aggregator.state.job import StoredJob
from aggregator.state.session import Session
from streams.store import Journal, StateFile
from streams.store.sqlite import Scratch

MOST_UNSTORED = 2048
"""So many rows and rounds wait in memory. The rest wait for `save` in a temporary file."""
_LOG = logging.getLogger("aggregator")


class Forecast(NamedTuple):
    """What a `Pipeline` issues for one time.

    >>> pipe = Pipeline(horizon=1, experts={"last": lambda history: history[-1]}, rule="mean")
    >>> pipe({"y": 3.0})
    [Forecast(origin=0, time=1, lead=1, forecast=3.0, intervals={})]
    """

    origin: Any
    time: Any
    lead: int
    forecast: float
    intervals: dict[str, float]
    """lo_80, hi_80, q0.9 and so on."""

    @property
    def series(self) -> str | None:
        """With `series=`, this is one more field, at the end."""
        return None


class Scored(NamedTuple):
    """What `on_round` gets when a forecast's outcome arrives.

    >>> rounds = []
    >>> pipe = Pipeline(horizon=1, experts={"last": lambda history: history[-1]}, rule="mean", on_round=rounds.append)
    >>> _ = pipe({"y": 3.0}), pipe({"y": 5.0})
    >>> rounds[0].forecast, rounds[0].y, rounds[0].loss
    (3.0, 5.0, 4.0)
    """

    origin: Any
    time: Any
    lead: int
    forecast: float
    y: float
    loss: float
    experts: dict[str, float]
    weights: dict[str, float]

    @property
    def series(self) -> str | None:
        """With `series=`, this is one more field, at the end."""
        return None


def _with_series(kind: Any) -> Any:
    return collections.namedtuple(f"Series{kind.__name__}", [*kind._fields, "series"])


SeriesForecast, SeriesScored = _with_series(Forecast), _with_series(Scored)
Hooks = Callable[[Scored], object] | Sequence[Callable[[Scored], object]] | None


@dataclass(frozen=True)
class CallbackSettings(PipelineSettings, Summing):
    on_round: Hooks = field(default=None, kw_only=True)


class Pipeline:
    """Call it with each row: it learns from the row, and returns the forecasts that are issued then.

    >>> pipe = Pipeline(target="y", horizon=1, experts={"last": lambda history: history[-1]}, rule="mean")
    >>> [issued.forecast for y in (3.0, 5.0) for issued in pipe({"y": y})]
    [3.0, 5.0]

    A row with a blank target announces covariates. One for an earlier time gives a late or revised outcome. Without
    `time` or a key named like it, rows are equal steps.
    """

    can_save: ClassVar[bool] = True

    @taking(CallbackSettings)
    def __init__(self, settings: CallbackSettings) -> None:
        self.settings, self.hooks = settings, listed(settings.on_round)
        self._feed: RowFeed | None = None

    def __call__(self, row: Mapping[Any, Any]) -> list[Forecast]:
        feed = self._feed or self._begin(row)
        updates = list(feed.take(row))
        if not updates:
            return []
        if feed.unstored > MOST_UNSTORED:
            feed.session.flush()
            feed.unstored = 0
        for scored in _scored(updates) if self.hooks else ():
            for hook in self.hooks:
                hook(scored)
        return [one for series, update in updates if update.issued.size for one in _forecasts(series, update.issued)]

    def forecast(self) -> list[Forecast]:
        """The future as of the newest outcome, also between issues. Asking changes nothing."""
        finished = self._drained().session.engine.peek().series.values()
        return [one for series in finished for one in _forecasts(series, last_issue(series))]

    def totals(self) -> list[dict[str, Any]]:
        """The sum and the peak of `forecast()` for each series, under the names of the columns of `--totals`."""
        found = []
        for name, series in self._drained().session.engine.peek().series.items():
            table = columns.totals(series, whole_last_issue(series), partial(_datetimes, series))
            found += [({"series": name} if name else {}) | row for row in columns.as_records(table)]
        return found

    @property
    def weights(self) -> dict[str, float]:
        """With many series, their mean."""
        return self.summary()["weights"] if self._feed else {}

    def regret(self) -> Regret:
        """The regret so far, against each expert and against quantiles of them."""
        return Regret.from_json(self.summary()["regret"])

    def summary(self) -> Summary:
        """Losses, weights, regret and scores so far, as `--json` gives them."""
        return self._drained().summary()

    def change(self, **changes: Any) -> None:
        """Go on with other settings, which warm up on the history. The target, the clock and the series key stay."""
        settings = self._feed.settings if self._feed else self.settings
        given = {own.name: getattr(settings, own.name) for own in dataclasses.fields(settings)}
        changed = CallbackSettings.of(**given | changes)
        if self._feed:
            with self._journal() as journal:
                self._resume(changed, journal)
        self.settings, self.hooks = changed, listed(changed.on_round)

    def rewind(self, to: Any, *, series: str | None = None) -> dict[str, Any]:
        """Go back to before anything later than `to` was observed or issued."""
        with self._journal() as journal:
            undone = upkeep.rewind(journal, to, series)
            self._resume(self._drained().settings, journal)
        return undone

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a state file, which holds the rows seen and the forecasts issued, and no code."""
        session = self._drained().session
        session.flush()
        assert session.stored
        with StateFile(path, format1.upgrade) as file:
            journal = file.emptied("", self.settings.kind)
            journal.copy_from(session.stored.journal)
            session.checkpoint(copy := StoredJob(journal, session.engine.plan))
        copy.prune()

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        *,
        experts: Mapping[str, Any] | Sequence[str] | None = None,
        loss: Loss | None = None,
        on_round: Hooks = None,
        **changes: Any,
    ) -> Self:
        """Go on from a state file. Your own experts and loss are code, which is never stored: pass them again."""
        with StateFile(path, format1.upgrade, write=False) as file:
            epoch = file.existing("", CallbackSettings.kind).epoch
            scratch = Scratch.copy_of(file)
        scratch.name = str(path)
        stored = epochs.with_own_code(CallbackSettings.respelled(epoch["settings"]), loss)
        from experts.specs import is_built_in

        # Only built-in experts are ever made from a name in the file.
        are_built_in = not epoch["own_code"] and all(map(is_built_in, stored["experts"]))
        stored["experts"] = experts or (stored["experts"] if are_built_in else None)
        if epoch["settings"]["experts"] and not (stored["experts"] or experts is not None):
            raise InputError(f"{path} was saved with experts of your own: pass them as experts=, or [] to drop them")
        pipe = cls(**stored | changes, on_round=on_round)
        if pipe._resume(pipe.settings, scratch.existing("", CallbackSettings.kind)).rebuilt:
            _LOG.warning("the experts of %s were not cached, and were rebuilt", path)
        return pipe

    def _resume(self, settings: PipelineSettings, journal: Journal) -> Session:
        session = Session(replanned(settings, Layout.from_json(journal.epoch["layout"])), journal)
        self._feed = _feed_of(session, eager=bool(getattr(settings, "on_round", None)))
        if session.stored and session.stored.changes:
            _LOG.warning("%s", session.stored.notice)
        return session

    @contextlib.contextmanager
    def _journal(self) -> Iterator[Journal]:
        """The history so far. An error undoes what was done to it."""
        session = self._drained().session
        session.flush()
        if not session.stored:
            raise InputError("this pipeline keeps no history")
        store = session.stored.journal.store
        with store.all_or_nothing():
            yield store.existing("", self.settings.kind)

    def _begin(self, row: Mapping[str, Any]) -> RowFeed:
        plan = plan_of(self.settings, row)
        journal = Scratch().create("", self.settings.kind) if self.can_save else None
        self._feed = _feed_of(Session(plan, journal), eager=bool(self.hooks))
        return self._feed

    def _drained(self) -> RowFeed:
        if self._feed is None:
            raise InputError("the pipeline has not been given a row yet")
        for _ in self._feed.drain():
            pass
        return self._feed


def _feed_of(session: Session, *, eager: bool) -> RowFeed:
    if not session.engine.plan.settings.sums:
        return RowFeed(session, eager=eager)
    from aggregator.runner.summing import SummingFeed

    return SummingFeed(session)


def _datetimes(series: Series, times: Ints) -> Any:
    return np.array(series.job.clock.datetimes(times), dtype=object)


def _keys(series: Series, rounds: Rounds) -> Iterator[tuple[Any, Any, int, float]]:
    head, datetimes = rounds.head, series.job.clock.datetimes
    origins, times = datetimes(head["origin"].copy()), datetimes(head["time"].copy())
    return zip(origins, times, head["lead"].tolist(), head["forecast"].tolist(), strict=True)


def _forecasts(series: Series, rounds: Rounds) -> list[Forecast]:
    names = interval_names(series.book.mixer.levels, series.book.mixer.quantiles)
    rows = zip(_keys(series, rounds), rounds.bounds[:, : len(names)].tolist(), strict=True)
    found = [Forecast(*keys, dict(zip(names, bounds, strict=True))) for keys, bounds in rows]
    return [SeriesForecast(*one, series.name) for one in found] if series.name else found


def _scored(updates: Iterable[tuple[Series, Update]]) -> Iterator[Scored]:
    for series, update in updates:
        rounds, names = update.scored, series.book.mixer.names
        outcomes = rounds.head[["y", "loss"]].tolist()
        for i, keys in enumerate(_keys(series, rounds)):
            given, weights = (dict(zip(names, row[i].tolist(), strict=False)) for row in (rounds.given, rounds.weights))
            scored = Scored(*keys, outcomes[i][0], outcomes[i][1], given, weights)
            yield SeriesScored(*scored, series.name) if series.name else scored
