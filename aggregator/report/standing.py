"""How the forecast did against its yardsticks and its experts. The words, the figures and the tables all use these."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from aggregator.core.rounds import EARLIEST
from aggregator.evaluate.significance import diebold_mariano
from aggregator.output.numbers import number
from aggregator.report.trace import MEAN, OUR_LOSS, PLAIN_MEAN, ROWS, THEIR_LOSS, Trace

Summary = Mapping[str, Any]
WARM_UP = 0.1
"""The share of the history that the verdict leaves out."""


class Duel(NamedTuple):
    """Our total loss and a rival's, on the rounds in which both forecast."""

    name: str
    rows: float
    rounds: float
    """Fewer than the rows where each has several quantile levels."""
    ours: float
    theirs: float
    p_value: float = math.nan

    @property
    def our_mean(self) -> float:
        return self.ours / self.rows

    @property
    def their_mean(self) -> float:
        return self.theirs / self.rows

    def plus(self, other: "Duel") -> "Duel":
        rows, rounds = self.rows + other.rows, self.rounds + other.rounds
        return Duel(self.name, rows, rounds, self.ours + other.ours, self.theirs + other.theirs)


class Standing(NamedTuple):
    duels: list[Duel]
    """Against the baselines, the seasonal naive forecast and the plain mean."""
    since: str
    """Words that say which rounds count."""

    @staticmethod
    def of(summary: Summary, trace: Trace | None = None) -> "Standing":
        if trace and trace.has_scores:
            return _traced(trace)
        rules, scored = {row["name"] for row in summary.get("comparison", ())}, summary["scored"]
        duels = [
            _duel(f"the baseline {name}", rival["rounds"], rival["our_mean_loss"], rival["mean_loss"], summary)
            for name, rival in summary.get("rivals", {}).items()
            if name not in rules
        ]
        if scored:
            duels.append(_duel(PLAIN_MEAN, scored, summary["mean_loss"], summary["plain_mean_loss"], summary))
        return Standing(duels, "with no warm-up left out")


def experts_of(summary: Summary, trace: Trace | None = None) -> dict[str, Duel]:
    """Against each expert, on its own rounds. With a trace, suspect outcomes are left out."""
    if not (trace and trace.has_scores):
        regrets, found = summary["regret"]["experts"], {}
        for name, expert in summary["experts"].items():
            if rows := expert["rounds"]:
                ours = expert["mean_loss"] + regrets.get(name, 0) / rows
                found[name] = _duel(name, rows, ours, expert["mean_loss"], summary)
        return found
    sums = [trace.buckets[name].sum(axis=0).tolist() for name in ("judged", "own", "regret")]
    share = trace.buckets["whole"].sum() / trace.buckets["sound"].sum()
    return {
        name: Duel(name, rows, rows * share, own + regret, own)
        for name, rows, own, regret in zip(trace.mixer.names, *sums, strict=True)
        if rows
    }


def set_aside(summary: Summary, trace: Trace) -> dict[int, str]:
    """The latest outcomes that were set aside, by time, each with its cause where that is known."""
    if not summary.get("set_aside", {}).get("values"):  # rounds without times are only counted there
        return {time: number(y) for time, y in trace.suspects.items()}
    return {
        trace.moment(one["time"]): f"{number(one['value'])} ({one['cause']})" for one in summary["set_aside"]["values"]
    }


def rows_in_a_round(summary: Summary) -> float:
    """More than 1 where each quantile level is combined on its own."""
    return float(max(summary["scored"] / summary["rounds"], 1)) if summary.get("quantiles") else 1.0


def _duel(name: str, rows: int, ours: float, theirs: float, summary: Summary) -> Duel:
    """From mean losses."""
    return Duel(name, rows, rows / rows_in_a_round(summary), rows * ours, rows * theirs)


def _traced(trace: Trace) -> Standing:
    """From a trace's buckets, which allow a warm-up to be left out and the differences to be tested."""
    buckets, has_score_from = trace.buckets, trace.mixer.score_from != EARLIEST
    sound = np.flatnonzero(buckets["sound"])
    first = int(sound[0 if has_score_from else int(WARM_UP * sound.size)])
    # A yardstick that is mostly missing would leave too few rounds that all share. Each is then met on its own.
    share_enough = 2 * buckets["shared"][first:, MEAN, ROWS].sum() >= buckets["sound"][first:].sum()
    duels = []
    for k, name in enumerate(trace.yardsticks):
        sums = buckets["shared" if share_enough else "duels"][first:, k]
        if (met := sums[:, ROWS] > 0).any():
            rows, rounds, ours, theirs = sums.sum(axis=0).tolist()
            p_value = diebold_mariano(sums[met, OUR_LOSS] - sums[met, THEIR_LOSS])
            duels.append(Duel(name, rows, rounds, ours, theirs, p_value))
    if has_score_from:
        return Standing(duels, f"from {trace.when(trace.mixer.score_from)} on")
    if first == sound[0]:
        return Standing(duels, "too few to leave out a warm-up")
    return Standing(duels, f"from {trace.when(trace.start_of(first))} on, after a tenth as warm-up")
