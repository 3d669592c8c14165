"""A rule at work: its state, its experts and its accounts. Every interface drives one with tables of rounds."""

import dataclasses
import math
from collections.abc import Iterable, Mapping
from typing import Any, cast

import numpy as np

from aggregator import losses
from aggregator.core import intervals, loop, totals, trees
from aggregator.core.groups import group_of
from aggregator.core.jit import entry
from aggregator.core.levels import as_levels, as_quantiles, bound_levels, total_names
from aggregator.core.regret import Regret
from aggregator.core.rounds import EARLIEST, LATEST, Records, Rounds, blank_heads
from aggregator.core.summary import RawScores, Summary
from aggregator.errors import InputError
from aggregator.losses import Loss, Scorer, as_loss
from aggregator.numerics import Floats, Ints
from aggregator.rules import as_rule
from aggregator.rules.base import Rule

MAX_EXPERTS = 10_000
MAX_LEADS = MAX_LEVELS = 512
"""Later leads share the last one's weights; more quantile levels are refused."""
_ISSUE_ONE = np.zeros(1, np.int64)


class Mixer:
    def __init__(
        self,
        rule: Rule | str | None = None,
        loss: Loss | str = "square",
        *,
        prior: Mapping[str, float] | None = None,
        groups: Iterable[str] = (),
        guards: bool = True,
        levels: Iterable[float] = (),
        quantiles: Iterable[float] = (),
        pooled: bool = False,
        score_from: int = EARLIEST,
    ) -> None:
        """A `pooled` mixer gets point forecasts, and each issue's rounds together."""
        self.rule = as_rule(rule) if guards else dataclasses.replace(as_rule(rule), guards=False)
        self.loss = as_loss(loss)
        self.prior = {name: float(mass) for name, mass in (prior or {}).items()}
        self.groups, self.guards = list(groups), guards
        self.levels, self.quantiles, self.pooled = as_levels(levels), as_quantiles(quantiles), pooled
        self.aim = self.loss.tau if pooled and isinstance(self.loss, losses.Pinball) else 0.0
        """No mixture of point forecasts is a quantile. The rule then learns the median, and this level is issued."""
        names = intervals.interval_names(self.levels, self.quantiles)
        self.bound_names = names + total_names(names) * pooled
        self.score_from = score_from
        self.era = 0
        """How often a posted stream's settings have changed: notes on rounds of another era mean nothing now."""
        self.names: list[str] = []
        self.columns: dict[str, int] = {}
        self.taus: list[float] = []
        """The quantile levels, in order of appearance."""
        self.banks: dict[tuple[int, float], int] = {}
        """The bank of each lead and level. Where leads do not learn apart, lead 1 stands for all."""
        self.state = self.rule.start(0, 1)
        self.memory = loop.Memory.start(0)
        self.intervals = self._fresh_intervals(1)
        self._connect()

    def _connect(self) -> None:
        """Set up what cannot be pickled: callbacks and compiled code."""
        scorer, self._callbacks = losses.bind(self.loss)
        self._terms = loop.Terms(scorer, bool(self.rule.guards), bool(self.rule.linearised), self.score_from)
        self._learning_terms = self._terms
        if self.aim:  # rounds are scored once their quantile is known
            self._learning_terms = self._terms._replace(loss=losses.bind(losses.Absolute())[0], score_from=LATEST)
        self._advance = entry(loop.advance, self.state, self._terms, self.memory, _NO_ROUNDS, _ISSUE_ONE)

    @property
    def scorer(self) -> Scorer:
        return self._terms.loss

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._connect()

    def under(self, rule: Rule | str) -> "Mixer":
        """A new mixer of another rule, on the same terms."""
        return Mixer(rule, self.loss, prior=self.prior, groups=self.groups, guards=self.guards, pooled=self.pooled)

    def enrol(self, names: Iterable[str]) -> list[int]:
        """The column of each expert, new ones being added at the end."""
        columns = self.columns.copy()
        found = [columns.setdefault(name, len(columns)) for name in names]
        if len(columns) > MAX_EXPERTS:
            raise InputError(f"{len(columns):,} experts are more than the limit of {MAX_EXPERTS:,}")
        if len(columns) > len(self.names):
            self.names, self.columns = list(columns), columns
            self.state = trees.grown(self.state, self.fresh_state())
            self.memory = trees.grown(self.memory, loop.Memory.start(len(columns)))
            self.memory.mass[:] = [self.prior.get(name, 1.0) for name in self.names]
        return found

    def bank(self, lead: int = 1, tau: float = 0.0) -> int:
        """The bank that learns for this lead and quantile level. Those of earlier leads are made ready with it."""
        if tau:
            self.enrol_level(tau)
            lead = min(lead, MAX_LEADS) if self.rule.banked_levels else 1
        else:
            lead = min(lead, MAX_LEADS) if self.rule.banked else 1
        if (lead, tau) not in self.banks:
            self.open_banks((earlier, tau) for earlier in range(1, lead + 1))
        return self.banks[lead, tau]

    def open_banks(self, keys: Iterable[tuple[int, float]]) -> None:
        for key in keys:
            self.banks.setdefault(key, len(self.banks))
        if len(self.banks) > 1:
            self.state = trees.grown(self.state, self.fresh_state())

    def enrol_level(self, tau: float) -> None:
        if tau in self.taus:
            return
        if self.loss.kind != losses.PINBALL:
            raise InputError(f"quantiles are combined under pinball loss, not {self.loss}")
        if not 0 < tau < 1:
            raise InputError(f"a quantile level lies between 0 and 1, and {tau:g} does not")
        if len(self.taus) == MAX_LEVELS:
            raise InputError(f"there are more quantile levels than the limit of {MAX_LEVELS}")
        self.taus.append(tau)

    def assign_banks(self, head: Records) -> None:
        """Give each round its bank. A time's quantile levels are adjacent and rising, and the last one counts them."""
        leads, taus = head["lead"], head["tau"]
        if len(head) == 1 and not taus[0]:  # for one round, numpy's calls would cost more than the loop
            head["bank"] = self.bank(int(leads[0]))
            return
        if not (self.taus or taus.any()):
            last = self.bank(int(leads.max(initial=1)))
            head["bank"] = np.minimum(leads - 1, last)
            return
        levels, which = np.unique(taus, return_inverse=True)
        longest = min(int(leads.max(initial=1)), MAX_LEADS) if self.rule.banked_levels or not taus.all() else 1
        banks = np.empty((levels.size, longest), np.int64)
        for row, tau in zip(banks, levels.tolist(), strict=True):
            self.bank(longest, tau)  # opens them all at once
            row[:] = [self.bank(lead, tau) for lead in range(1, longest + 1)]
        head["bank"] = banks[which, np.minimum(leads, longest) - 1]
        ends = np.flatnonzero(np.append(changes_time(head), len(head) > 0))
        head["levels"] = 0
        head["levels"][ends] = np.diff(ends, prepend=-1) * (taus[ends] > 0)

    def level_places(self, taus: Floats) -> Ints:
        """Where each of these quantile levels stands in `self.taus`."""
        order = np.argsort(self.taus)
        return order.take(np.searchsorted(self.taus, taus, sorter=order), mode="clip")

    def fresh_state(self) -> Any:
        state: Any = self.rule.start(len(self.names), max(len(self.banks), 1))
        if self.groups and self.rule.takes_groups:
            state.groups[:] = [group_of(name, self.groups) for name in self.names]
        return state

    def blank(self, count: int, rivals: int = 0) -> Rounds:
        """A table of new rounds, with a column for each expert."""
        return self.table(blank_heads(count), np.full((count, len(self.names)), np.nan), rivals)

    def table(self, head: Records, given: Floats, rivals: int = 0) -> Rounds:
        return Rounds.of(head, given, self.rule.notes, len(self.bound_names), rivals)

    def advance(self, rounds: Rounds, events: Ints) -> None:
        """Take events in order: i issues round i, and ~i settles it.

        Nothing is checked here: `rounds` must be as wide as `blank` makes it now, with banks that are ready.
        """
        rest = events
        while taken := self._advance(self.state, self._learning_terms, self.memory, rounds, rest):
            self.state, rest = self.fresh_state(), rest[taken:]
        if self.bound_names or self.aim:
            self._bound(rounds, events)
        for callback in self._callbacks:
            callback.reraise()

    def _bound(self, rounds: Rounds, events: Ints) -> None:
        rest, scratch = events, np.empty((2, totals.PATHS))
        advance = entry(intervals.advance, self.intervals, rounds, _ISSUE_ONE, scratch)
        while (stopped := advance(self.intervals, rounds, rest, scratch)) >= 0:
            self.widen_intervals(2 * self.intervals.leads.size)
            rest = rest[stopped:]
        if self.aim and (settled := ~events[events < 0]).size:
            head = rounds.head
            head["loss"][settled] = losses.pinball(head["forecast"][settled], head["y"][settled], self.aim)
            self.score(self.memory, rounds.take(settled), 1.0)

    def _fresh_intervals(self, leads: int) -> intervals.Intervals:
        taus = bound_levels(self.levels, self.quantiles).values()
        return intervals.Intervals.start(taus, self.aim, leads, has_totals=self.pooled)

    def widen_intervals(self, leads: int) -> None:
        self.intervals = trees.grown(self.intervals, self._fresh_intervals(max(leads, 1)))

    def rescore(self, rounds: Rounds, y: Floats, *, replace: bool = True) -> None:
        """Score settled rounds against other outcomes, in place of their own or as well. Nothing is learned."""
        self.memory.counts["rescored"] += rounds.size
        if replace:
            self.score(self.memory, rounds, -1.0)
            if self.memory.accounts.totals["outcomes"][1] == 0:
                for account in self.memory.accounts:
                    account[1] = 0
        rounds.head["y"] = y
        self.judge(rounds)
        self.score(self.memory, rounds, 1.0)

    def judge(self, rounds: Rounds) -> None:
        """Mark the outcomes that the guards would now take for suspect."""
        entry(loop.judge, self._terms, self.memory, rounds)(self._terms, self.memory, rounds)

    def score(self, memory: loop.Memory, rounds: Rounds, sign: float) -> None:
        """Add settled rounds to any memory's accounts under this loss, or with sign −1 take them out."""
        entry(loop.score, self._terms, memory, rounds, sign)(self._terms, memory, rounds, sign)
        for callback in self._callbacks:
            callback.reraise()

    def keep_accounts_of(self, other: "Mixer") -> None:
        """Report another mixer's accounts in place of this one's. Its experts are this one's first."""
        other.enrol(self.names)
        ours, theirs = self.memory, other.memory
        pairs = (ours.accounts.loss, theirs.accounts.loss), (ours.accounts.regret, theirs.accounts.regret)
        if not all(np.allclose(one.sum(axis=0), other.sum(axis=0)) for one, other in pairs):
            ours.counts["rescored"] += 1  # a rule's bound is on its own forecasts alone
        # A fault that the guards noticed too late to limit shows in no round.
        ours.counts["limited"] = max(theirs.counts["limited"][0], min(ours.counts["limited"][0], 1))
        self.memory = ours._replace(accounts=theirs.accounts, wild=theirs.wild)
        for tau in other.taus:
            self.enrol_level(tau)

    def standing(self, factors: Floats | float = 1.0) -> tuple[dict[str, float], float]:
        """The weights and the offset that the latest round's forecasts would get now, with factors on the priors."""
        counts, again = self.memory.counts[0], self.blank(1)
        again.given[0], again.trust[0] = self.memory.latest
        again.weights[0] = factors
        again.head["lead"], again.head["bank"] = counts["latest_lead"], counts["latest_bank"]
        if self.taus and self.banks:
            _, again.head["tau"] = list(self.banks)[counts["latest_bank"]]
        self._advance(self.state, self._learning_terms._replace(guarded=False), self.memory, again, _ISSUE_ONE)
        weights = {self.names[k]: float(again.weights[0, k]) for k in np.flatnonzero(self.memory.prior)}
        return weights, float(again.head["offset"][0])

    def regret(self) -> Regret:
        prior, counts, accounts = self.memory.prior, self.memory.counts[0], self.memory.accounts
        regrets = accounts.regret[0]
        # A rule's bound holds where one bank has learned each scored outcome, at once and as it was given.
        is_altered = counts["late"] or counts["limited"] or counts["rescored"] or self.aim
        has_learned_all = accounts.totals["scored"].sum() == counts["learned"] and len(self.banks) <= 1
        if is_altered or not has_learned_all or self.loss.kind == losses.CUSTOM:
            return Regret.of(self.names, regrets, prior + accounts.rounds.any(axis=0))
        return Regret.of(
            self.names, regrets, prior, lambda chosen: self.rule.bound(self.state, prior / prior.sum(), chosen)
        )

    def summary(self, factors: Floats | float = 1.0) -> Summary:
        """Losses, weights and regret so far, as plain data."""
        accounts = self.memory.accounts
        names = accounts.totals.dtype.names or ()
        total = dict(zip(names, accounts.totals[0].tolist(), strict=True))
        raw = dict(zip(names, map(sum, zip(*accounts.totals.tolist(), strict=True)), strict=True))
        scored = total["scored"]
        present, own = accounts.rounds[0].tolist(), accounts.loss[0].tolist()
        weights, offset = self.standing(factors)
        summary = {
            "rule": str(self.rule),
            "loss": str(self.loss),
            "rounds": round(raw["rounds"]),
            "unscored": round(raw["outcomes"] - raw["scored"]),
            "plain_mean_loss": total["mean_loss"] / scored if scored else None,
            "weights": weights,
            "offset": offset,
            "regret": self.regret().as_json(),
            "experts": {
                name: {
                    "rounds": round(present[k]),
                    "absent": round(scored - present[k]),
                    "wild": int(self.memory.wild[k]),
                    "mean_loss": own[k] / present[k] if present[k] else None,
                }
                for k, name in enumerate(self.names)
            },
            "set_aside": {"count": int(self.memory.counts["limited"][0]), "values": []},
            "raw": _scores(raw),
            "limited_outcomes": int(self.memory.counts["limited"][0]),
        }
        return cast(Summary, {**summary, **_scores(total)} | self.rule.remarks(self.state))


def _scores(total: Mapping[str, float]) -> RawScores:
    scored = total["scored"]
    return {
        "scored": round(scored),
        "mean_loss": total["loss"] / scored if scored else None,
        "mae": total["absolute"] / scored if scored else None,
        "rmse": math.sqrt(max(total["square"], 0) / scored) if scored else None,
    }


def in_turn(count: int) -> Ints:
    """The events that issue each round and settle it before the next."""
    return np.stack([np.arange(count), ~np.arange(count)], axis=1).ravel()


def changes_time(head: Records) -> Any:
    """For each round but the first, whether it has another time or origin than the one before."""
    return (np.diff(head["time"]) != 0) | (np.diff(head["origin"]) != 0)


_NO_ROUNDS = Rounds.of(blank_heads(1), np.zeros((1, 1)), 1, 1, 1)
"""Shows the compiler the types."""
