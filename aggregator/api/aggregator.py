"""`Aggregator`: combine forecasts as they come, a round at a time or a table at once."""

import math
import os
from collections import OrderedDict, deque
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from aggregator.api.keywords import taking
from aggregator.api.play import confidence_table, confidences, named_columns, numbers, play_through
from aggregator.core.book import Book
from aggregator.core.regret import Regret
from aggregator.core.rounds import Rounds
from aggregator.core.summary import Summary
from aggregator.errors import InputError
from aggregator.losses import Loss
from aggregator.numerics import Floats
from aggregator.output.explain import explain_levels
from aggregator.rules.base import Rule
from aggregator.settings import AggregatorSettings

Forecasts = Mapping[str, float | None] | Sequence[float | None]
TAIL_ROUNDS, TAIL_FORECASTS = 256, 25_600
"""So many of the latest rounds are kept, and saved, for a later release's rule to learn from."""
_ISSUE, _SETTLE = np.array([0]), np.array([~0])


class Aggregator:
    """One forecast from many, learned round by round.

    >>> mix = Aggregator(rule="mlpol")
    >>> mix.predict({"gam": 10.0, "gbm": 14.0}, key="mon")
    12.0
    >>> mix.update(10.0, key="mon")
    >>> mix.weights
    {'gam': 1.0, 'gbm': 0.0}

    `prior` gives experts' masses, 1 by default. `levels` asks for intervals, in percent. A round stays open until its
    outcome comes or `max_open` later rounds are open too; then it closes unlearned.
    """

    @taking(AggregatorSettings)
    def __init__(self, settings: AggregatorSettings) -> None:
        self.settings, self.mixer = settings, settings.mixer()
        self.book = Book(self.mixer)
        self.book.unkeyed = deque(maxlen=settings.max_open)
        self.reissued: OrderedDict[Hashable, list[dict[str, Any]]] = OrderedDict()
        self.tail: deque[Rounds] = deque()
        self._tail_room = 0
        self._spare: Rounds | None = None  # what has dropped off the tail: filling it again is far quicker

    def predict(
        self,
        forecasts: Forecasts,
        key: Hashable = None,
        lead: int = 1,
        *,
        confidence: Mapping[str, float] | None = None,
        replace: bool = False,
    ) -> float:
        """Open a round and return its forecast, which is NaN if all experts are absent.

        `replace` issues an open round again: `versions` keeps them all, and the last is scored.
        """
        self._check_key(key, replace)
        rounds = self._issue(forecasts, lead, confidence)
        self._keep(rounds, key)
        return float(rounds.head["forecast"].item())

    def predict_quantiles(
        self, forecasts: Mapping[str, Mapping[float, float | None]], key: Hashable = None, *, replace: bool = False
    ) -> dict[float, float]:
        """Open a round from each expert's {level: quantile}, under pinball loss. The answers never cross."""
        self._check_key(key, replace)
        taus = sorted({tau for quantiles in forecasts.values() for tau in quantiles})
        if not taus:
            raise InputError("no expert gave a quantile: pass {expert: {level: value}}")
        given = numbers([[quantiles.get(tau) for quantiles in forecasts.values()] for tau in taus], "the forecasts")
        for tau in taus:
            self.mixer.enrol_level(float(tau))
        columns = self._enrol(map(str, forecasts))
        rounds = self.mixer.blank(len(taus))
        rounds.given[:, columns], rounds.head["tau"] = given, taus
        rounds.head["time"] = self.mixer.memory.counts["learned"][0] + self._open_rounds()
        self.book.issue(rounds)
        self._keep(rounds, key)
        return dict(zip(taus, rounds.head["forecast"].tolist(), strict=True))

    def update(self, y: float | None, key: Hashable = None) -> None:
        """Give the outcome of the round with this key, or else of the oldest open round without a key.

        A missing outcome (None or NaN) leaves a round with a key open, and closes one without.
        """
        outcome = _outcome(y)
        if key is None:
            if not self.book.unkeyed:
                raise InputError("no round without a key is open: call predict first, or name the round's key")
            self._settle(self.book.unkeyed.popleft(), outcome)
        elif key not in self.book.keyed:
            raise _not_open(key)
        elif math.isfinite(outcome):
            self._settle(self.book.keyed.pop(key), outcome)

    def __call__(self, forecasts: Forecasts, y: float | None) -> float:
        """Predict, then learn the outcome. Returns the forecast."""
        outcome, rounds = _outcome(y), self._issue(forecasts, 1, None)
        self._settle(rounds, outcome)
        return float(rounds.head["forecast"].item())

    def run(self, X: Any, y: Any, *, confidence: Any = None) -> Floats:
        """Predict and learn each row of a T×K array or frame in turn, in compiled code. Returns the T forecasts."""
        (names, given), outcomes = named_columns(X), numbers(y, "the outcomes")
        if outcomes.shape not in ((len(given),), (len(given), 1)):
            raise InputError(f"{len(given)} rows of forecasts need as many outcomes, not the shape {outcomes.shape}")
        trust = None if confidence is None else confidence_table(confidence, given.shape)
        forecasts = np.empty(len(given))
        self._enrol(names)
        for rows, rounds in play_through(self.mixer, names, given, outcomes.ravel(), trust):
            forecasts[rows] = rounds.head["forecast"]
            if rows.stop > len(given) - self._tail_room:
                self._remember(rounds.part(max(len(given) - self._tail_room - rows.start, 0)).copy())
        return forecasts

    @property
    def weights(self) -> dict[str, float]:
        """The weights that the latest round's forecasts would get now. Those absent from it have 0."""
        return self.mixer.standing()[0]

    @property
    def offset(self) -> float:
        """What the rule adds to the weighted sum of those forecasts."""
        return self.mixer.standing()[1]

    def regret(self) -> Regret:
        """The regret so far, against each expert and against quantiles of them."""
        return self.mixer.regret()

    def summary(self) -> Summary:
        """Losses, weights and regret so far, as plain data."""
        summary = self.mixer.summary()
        summary["open_rounds"] = self._open_rounds()
        return summary

    def explain(self, key: Hashable = None) -> dict[str, Any]:
        """An open round as it was issued, with its intervals. Without a key, the newest that has none."""
        rounds = self.book.unkeyed[-1] if key is None and self.book.unkeyed else self.book.keyed.get(key)
        if rounds is None:
            raise _not_open(key)
        return explain_levels(rounds, self.mixer.names, self.mixer.levels)

    def versions(self, key: Hashable) -> list[dict[str, Any]]:
        """Each issue of an open or re-issued round, oldest first, as `explain` gives it."""
        return list(self.reissued.get(key) or [self.explain(key)])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write all that has been learned, and the open rounds, to a state file."""
        from aggregator.state import keyed

        tail = Rounds.concat([self.book.nothing(), *self.tail])
        latest = tail.part(max(tail.size - self._tail_room * max(len(self.mixer.taus), 1), 0))
        keyed.save(path, self.settings, self.book, latest, self.reissued)

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, loss: Loss | None = None, rule: Rule | None = None) -> "Aggregator":
        """Go on from a state file. Your own loss or rule is code, which is never stored: pass it again."""
        from aggregator.state import keyed

        with keyed.opened(path, loss, rule) as (settings, journal):
            mix = cls(**settings)
            tail, reissued = keyed.load(journal, mix.book)
        mix._enrol(())
        mix.tail.extend([tail] if tail.size > 1 else [])
        mix.reissued.update(reissued)
        return mix

    def _open_rounds(self) -> int:
        return len(self.book.keyed) + len(self.book.unkeyed)

    def _check_key(self, key: Hashable, replace: bool) -> None:
        if key in self.book.keyed and not replace:
            raise InputError(f"the round {key!r} is open already: use another key, or replace=True to issue it again")
        if replace and key not in self.book.keyed:
            raise _not_open(key)

    def _issue(self, forecasts: Forecasts, lead: int, confidence: Mapping[str, float] | None) -> Rounds:
        mixer = self.mixer
        if type(forecasts) is not dict:
            forecasts = dict(forecasts.items() if hasattr(forecasts, "items") else enumerate(forecasts))  # type: ignore[arg-type]
        if not 1 <= lead < 2**31 or lead % 1:
            raise InputError(f"lead is a whole number from 1, not {lead!r}")
        trust = confidences([confidence.get(name, 1.0) for name in forecasts]) if confidence else None
        values = list(forecasts.values())
        columns = None if list(forecasts) == mixer.names else self._columns(forecasts)
        rounds = self._table(int(lead))
        try:
            if columns is None:
                rounds.given[0] = values
            else:
                rounds.given.fill(math.nan)
                rounds.given[0][columns] = values
        except (TypeError, ValueError):
            _check_points(values)
            raise
        if trust is not None:
            rounds.trust[0, slice(None) if columns is None else columns] = trust
            rounds.given[rounds.trust == 0] = math.nan
        mixer.advance(rounds, _ISSUE)
        return rounds

    def _columns(self, forecasts: Mapping[Any, Any]) -> list[int]:
        """Each expert's column. New ones are enrolled, unless the round is refused."""
        try:
            return [self.mixer.columns[str(name)] for name in forecasts]
        except KeyError:
            _check_points(list(forecasts.values()))
            return self._enrol(map(str, forecasts))

    def _table(self, lead: int) -> Rounds:
        """A table for one new round, all but its forecasts."""
        rounds, self._spare = self._spare, None
        if rounds:
            rounds.trust.fill(1.0)
            rounds.weights.fill(1.0)
            if rounds.head["lead"].item() == lead:
                return rounds
        rounds = rounds or self.mixer.blank(1)
        rounds.head["lead"], rounds.head["bank"] = lead, self.mixer.bank(lead)
        return rounds

    def _keep(self, rounds: Rounds, key: Hashable) -> None:
        if key is None:
            self.book.unkeyed.append(rounds)
            return
        earlier = self.versions(key) if key in self.book.keyed else None
        self.book.keyed[key] = rounds
        if earlier:
            self.reissued[key] = [*earlier, self.explain(key)]
        else:
            self.reissued.pop(key, None)
        for kept in self.book.keyed, self.reissued:
            if len(kept) > self.settings.max_open:
                kept.popitem(last=False)

    def _settle(self, rounds: Rounds, y: float) -> None:
        mixer, shape = self.mixer, (1, len(self.mixer.names))
        if rounds.given.shape != shape:
            rounds = rounds.widened(len(mixer.names))
        rounds.head["y"] = y
        if mixer.taus or self.book.has_twins:
            self.book.settle(rounds)
            self._remember(rounds)
            return
        mixer.advance(rounds, _SETTLE)
        if (dropped := self._remember(rounds)) and dropped.given.shape == shape:
            self._spare = dropped

    def _remember(self, settled: Rounds) -> Rounds | None:
        """Add rounds to the tail. Returns those that drop off its other end."""
        self.tail.append(settled)
        return self.tail.popleft() if len(self.tail) > self._tail_room else None

    def _enrol(self, names: Iterable[str]) -> list[int]:
        columns = self.mixer.enrol(names)
        self._tail_room = min(TAIL_ROUNDS, TAIL_FORECASTS // max(len(self.mixer.names), 1)) + 1
        while len(self.tail) > self._tail_room:
            self.tail.popleft()
        self._spare = None
        return columns


def _check_points(values: list[Any]) -> None:
    if numbers(values, "the forecasts").ndim != 1:
        raise InputError("each expert gives one number; for quantiles use predict_quantiles")


def _outcome(y: float | None) -> float:
    try:
        return math.nan if y is None else float(y)
    except (TypeError, ValueError):
        raise InputError(f"the outcome must be a number, not {y!r}") from None


def _not_open(key: Hashable) -> InputError:
    return InputError(f"no round with the key {key!r} is open: it was never issued, has its outcome, or has expired")
