"""The comparison table: the main rules and the oracles on the rounds that a job scored."""

import itertools
import math
from typing import Any

import numpy as np

from aggregator.core.book import Book
from aggregator.core.rounds import ISSUED, LATEST, Rounds
from aggregator.engine.replayer import Replayer
from aggregator.engine.series import Series
from aggregator.evaluate.oracles import oracles
from aggregator.evaluate.rivals import MAIN_RULES, Rival
from aggregator.evaluate.significance import diebold_mariano
from aggregator.numerics import Floats, Ints
from aggregator.settings import ReplaySettings

Table = list[dict[str, Any]]
CHUNK = 4096
"""Rounds at a time: few enough to stay in the processor's cache."""


def compare(series: Series, scored: Rounds) -> tuple[Table, Table]:
    """A row for each rule, with its errors and the p-value of its difference from the mean; and one for each oracle."""
    settings, mixer = series.job.settings, series.book.mixer
    order = np.lexsort((scored.head["tau"], scored.head["time"], scored.head["origin"]))
    scored = scored.take(order[scored.head["suspect"][order] == 0])  # as in all scores
    head = scored.head
    counted = np.isfinite(head["loss"]) & (head["time"] >= mixer.score_from)
    if not counted.any():
        return [], []

    results = {str(mixer.rule): (head["forecast"], head["loss"])}
    for rule in ("mean", "median", *map(str, settings.rules[1:])) if settings.rule else MAIN_RULES:
        if rule not in results:
            results[rule] = _rerun(series, scored, rule)
    y, times = head["y"][counted], head["time"][counted]
    _, losses_of_mean = results["mean"]
    table = []
    for rule, (forecasts, losses) in results.items():
        errors = forecasts[counted] - y
        gains = (losses_of_mean - losses)[counted]
        p_value = diebold_mariano(gains, times) if gains.any() else math.nan
        table.append(
            {
                "name": rule,
                "mean_loss": float(np.nanmean(losses[counted])),
                "rmse": math.sqrt(np.nanmean(errors**2)),
                "mae": float(np.nanmean(np.abs(errors))),
                "p_value": None if math.isnan(p_value) else p_value,
            }
        )

    given = np.where(scored.trust[counted] > 0, scored.given[counted], np.nan)
    taus = head["tau"][counted] if mixer.taus else None
    switches = settings.switches if isinstance(settings, ReplaySettings) else None
    return table, oracles(given, y, mixer.names, mixer.loss, taus, switches)


def _rerun(series: Series, scored: Rounds, rule: str) -> tuple[Floats, Floats]:
    """Another rule's forecasts and losses for the same rounds, with the same timing."""
    ours = series.book.mixer
    book = Book(ours.under(Rival(chosen=rule) if rule in MAIN_RULES else rule))
    book.mixer.enrol(ours.names)
    forecasts, losses = np.empty(scored.size), np.empty(scored.size)
    vintages = series.job.vintages if isinstance(series.job, Replayer) and series.job.vintages.versions else None
    for start, stop in itertools.pairwise(_cuts(scored.head["origin"])):
        rounds = book.mixer.table(scored.head[start:stop].copy(), scored.given[start:stop])
        rounds.head["row"], rounds.head["role"] = np.arange(start, stop), ISSUED
        if vintages:
            rounds.head["y"], published = vintages.first(rounds.head["time"])
            rounds.head["known"] = np.maximum(rounds.head["known"], published)
        _, settled = book.play(rounds, LATEST if stop == scored.size else int(rounds.head["origin"][-1]))
        rows = settled.head["row"]
        if vintages:
            book.mixer.rescore(settled, scored.head["y"][rows])
        forecasts[rows], losses[rows] = settled.head["forecast"], settled.head["loss"]
    return forecasts, losses


def _cuts(origins: Ints) -> list[int]:
    """Where to cut rounds into parts of about `CHUNK`, so that no issue is split."""
    starts = np.flatnonzero(np.diff(origins, prepend=0))
    _, first_in_chunk = np.unique(starts // CHUNK, return_index=True)
    return sorted({0, *starts[first_in_chunk].tolist(), origins.size})
