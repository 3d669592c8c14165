"""A summary in sentences. All of it is plain text, for whoever shows it to escape."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from aggregator.core.rounds import EARLIEST
from aggregator.numerics import Ints
from aggregator.output.numbers import counted, duration, number
from aggregator.report.standing import Duel, Standing, Summary, experts_of, rows_in_a_round, set_aside
from aggregator.report.trace import Trace, readable
from aggregator.report.vitals import Vitals, troubles

SIGNIFICANT = 0.05
NEGLIGIBLE = 5e-4
"""A smaller relative difference counts as none."""
MOST_NAMED = 5


class Measure(NamedTuple):
    """A mean loss as forecasters speak of it: the RMSE is the mean square loss to the power 0.5."""

    name: str
    power: float = 1.0
    factor: float = 1.0

    @staticmethod
    def of(summary: Summary) -> "Measure":
        if rows_in_a_round(summary) > 1 and summary["loss"].startswith("pinball"):
            return Measure("weighted interval score", factor=2)
        known = {"square": Measure("RMSE", 0.5), "absolute": Measure("MAE")}
        return known.get(summary["loss"], Measure(f"mean {summary['loss']} loss"))

    @property
    def pools_levels(self) -> bool:
        """Whether the loss is a mean over quantile levels."""
        return self.factor != 1

    @property
    def heading(self) -> str:
        return self.name[0].upper() + self.name[1:]

    def of_loss(self, mean_loss: Any) -> Any:
        return self.factor * mean_loss if self.power == 1 else abs(mean_loss) ** self.power

    def change(self, duel: Duel) -> float:
        """Our figure over theirs, less 1."""
        ours, theirs = self.of_loss(duel.our_mean), self.of_loss(duel.their_mean)
        if ours == theirs:
            return 0.0
        return float((ours - theirs) / abs(theirs)) if theirs else math.inf

    def against(self, duel: Duel) -> str:
        """Such as "12% below the plain mean (5.000)"."""
        change = self.change(duel)
        decimals = 1 if abs(change) < 0.1 else 0
        size = "far" if change > 100 else f"{abs(change):.{decimals}%}"
        side = "level with" if abs(change) < NEGLIGIBLE else f"{size} {'below' if change < 0 else 'above'}"
        return f"{side} {duel.name} ({number(self.of_loss(duel.their_mean))})"


def headline(summary: Summary, trace: Trace | None = None, standing: Standing | None = None) -> list[str]:
    """The verdict in one sentence, and then its figures."""
    duels, since = standing or Standing.of(summary, trace)
    if not duels:
        return ["No forecast has been scored yet."]
    measure = Measure.of(summary)
    sentences = [_verdict(duels, measure)]
    for rows in dict.fromkeys(duel.rows for duel in duels):
        alike = [duel for duel in duels if duel.rows == rows]
        rounds = counted(alike[0].rounds, "round")
        rounds = f"the same {rounds}" if len(alike) > 1 else rounds
        ours = number(measure.of_loss(alike[0].our_mean))
        against = joined([measure.against(duel) for duel in alike])
        sentences.append(f"Over {rounds} ({since}), the {measure.name} was {ours}: {against}.")
    if best := _best_expert(list(experts_of(summary, trace).values())):
        ours = number(measure.of_loss(best.our_mean))
        against = measure.against(best._replace(name="that expert's"))
        sentences.append(
            f"The best expert in hindsight was {best.name}. On its {counted(best.rounds, 'round')}, warm-up included, "
            f"the {measure.name} was {ours}: {against}."
        )
    if not measure.pools_levels and (score := summary.get("weighted_interval_score")):
        sentences.append(f"The quantiles' weighted interval score was {number(score)}.")
    if held := [f"the {level:g}% interval held {share:.1%}" for level, share in coverage(summary, trace).items()]:
        sentences.append(f"Of the outcomes, {joined(held[-3:])}.")
    return sentences


def coverage(summary: Summary, trace: Trace | None) -> dict[float, float]:
    """The share of outcomes inside each interval, or inside the usual bands between quantile levels, by percent."""
    if intervals := summary.get("intervals"):
        return {float(level): found["coverage"] for level, found in intervals.items()}
    below = under = {float(tau): found["coverage"] for tau, found in summary.get("quantiles", {}).items()}
    if trace and trace.mixer.taus and trace.has_scores:  # a band holds the outcomes on its low end too
        sums = trace.profiles["level"]
        taus = [trace.mixer.taus[place] for place in sums.keys]
        below, under = (dict(zip(taus, sums[name] / sums["sound"].clip(1), strict=True)) for name in ("below", "under"))
    pairs = [(low, round(1 - low, 9)) for low in sorted(below, reverse=True) if low < 0.5]
    bands = {round(100 * (high - low), 6): below[high] - under[low] for low, high in pairs if high in below}
    return {level: share for level, share in bands.items() if level in (50, 80, 95)} or bands


def attention(summary: Summary, trace: Trace | None, vitals: Vitals, now: float) -> Iterator[str]:
    """What is wrong, by name and date."""
    wrong = troubles(vitals, now)
    if "stalled" in wrong:
        age = duration(now - vitals["newest_outcome_seconds"])
        yield f"No outcome has come for {age}. The newest is that of {vitals['newest_outcome']}."
    if "error up" in wrong:
        yield f"Since {vitals['recent_since']}, the error is {vitals['recent_over_usual']:,.1f} times the usual."
    if "low coverage" in wrong:
        yield f"Lately the {vitals['nominal_coverage']:.0%} interval held only {vitals['coverage']:.0%}."
    if failed := summary.get("failed"):
        yield f"{counted(len(failed), 'series')} failed: {named([f'{name} ({why})' for name, why in failed.items()])}."
    yield from summary.get("notices", ())
    if held := summary.get("held"):
        yield f"Rows are held back until others confirm their times: {named(list(map(readable, held)))}."
    if trace:
        yield from _dated_faults(summary, trace, vitals)
    for name, expert in summary["experts"].items():
        if expert.get("raised"):
            yield f"{name} raised an error on {counted(expert['raised'], 'forecast')}: {(expert['error'] or '')[:200]}"


def _dated_faults(summary: Summary, trace: Trace, vitals: Vitals) -> Iterator[str]:
    trace.flush()
    present, wild = _latest_first(trace.last_present, trace), _latest_first(trace.last_wild, trace)
    if absent := [f"{name} (last scored {when})" for name, when in present.items() if name in vitals["absent"]]:
        yield f"No forecast comes from {named(absent)}."
    were_wild = [f"{name} (in the last issue)" for name in vitals["wild"] if name not in wild]
    were_wild += [f"{name} ({summary['experts'][name]['wild']:,}, last {when})" for name, when in wild.items()]
    if were_wild:
        yield f"Wild forecasts were set aside: {named(were_wild)}."
    outcomes = sorted(set_aside(summary, trace).items(), reverse=True)
    if suspects := [f"{text} at {trace.when(time)}" for time, text in outcomes]:
        yield f"Outcomes were set aside, and are left out of the verdict and the rankings: {named(suspects)}."


def _latest_first(times: Ints, trace: Trace) -> dict[str, str]:
    """From a time for each expert: those experts that have one, with its text."""
    return {trace.mixer.names[k]: trace.when(int(times[k])) for k in np.argsort(-times) if times[k] > EARLIEST}


def _verdict(duels: list[Duel], measure: Measure) -> str:
    """Losses come first, so that no reader stops at a win."""
    worse, unclear, better = list[str](), list[str](), list[str]()
    for duel in duels:
        change = measure.change(duel)
        if abs(change) < NEGLIGIBLE or duel.p_value >= SIGNIFICANT:
            unclear.append(duel.name)
        else:
            (better if change < 0 else worse).append(duel.name)
    sides = {"worse than": worse, "not clearly different from": unclear, "better than": better}
    return f"The forecast was {'; '.join(f'{side} {joined(names)}' for side, names in sides.items() if names)}."


def _best_expert(experts: list[Duel]) -> Duel | None:
    """The hardest to beat among those that took part at least half as often as any."""
    most = max((duel.rows for duel in experts), default=0)
    regulars = [duel for duel in experts if 2 * duel.rows >= most]
    return max(regulars, key=lambda duel: duel.ours / duel.theirs if duel.theirs else math.inf, default=None)


def joined(parts: Sequence[str]) -> str:
    """Such as "a, b and c"."""
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


def named(parts: Sequence[str]) -> str:
    """`joined`, but with a count in place of all beyond the first few."""
    return joined(parts if len(parts) <= MOST_NAMED else [*parts[:MOST_NAMED], f"{len(parts) - MOST_NAMED:,} more"])
