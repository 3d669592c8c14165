import functools

import numpy as np
import pandas as pd
import pytest
from panels import EXPERTS, panel

from aggregator import CustomLoss, replay
from aggregator.core.mixer import Mixer
from aggregator.engine import borrowing
from aggregator.engine.borrowing import ScaledErrors


def test_scores_are_errors_in_the_series_unit_beside_the_mean_of_those_present():
    given = np.array([[1.0, 3.0, np.nan], [10.0, 20.0, 60.0], [5.0, np.nan, np.nan], [1.0, 2.0, 3.0]])
    y, known = np.array([0, 0, 0, np.nan]), np.array([7, 7, 8, 9])
    found = ScaledErrors.of(Mixer("mean").scorer, EXPERTS, known, given, y, np.zeros(4), np.array([0.96, 9.4, 1, 1]))
    assert found.moments.tolist() == [7]
    np.testing.assert_allclose(found.sums[0], [[2 + 3, 1 + 1], [2 + 3, 3 + 2], [3, 6]], atol=1e-4)


def test_sums_are_the_same_in_any_order():
    rng, scorer, rest = np.random.default_rng(0), Mixer("mean").scorer, (np.zeros(9), np.ones(9))
    parts = [
        ScaledErrors.of(scorer, EXPERTS, rng.integers(5, size=9), rng.random((9, 3)), rng.random(9), *rest)
        for _ in range(20)
    ]
    np.testing.assert_array_equal(*(functools.reduce(ScaledErrors.plus, order).sums for order in (parts, parts[::-1])))


def test_the_mean_is_tilted_by_the_formula():
    log = panel(5)
    errors = log[EXPERTS].sub(log["y"], axis=0).abs()
    spread = log[EXPERTS].sub(log[EXPERTS].mean(axis=1), axis=0).abs().mean(axis=1)
    unit = spread.groupby(log["series"]).transform("first") + errors.mean(axis=1) / borrowing.LARGEST_SCORE
    kept = (1 - 1 / borrowing.MEMORY) ** np.array([3, 2, 1, 0])
    sums = kept @ errors.div(unit, axis=0).groupby(log["time"]).sum().to_numpy()[:4] + borrowing.SHRINKAGE
    factors = (sums.mean() / sums) ** (borrowing.POWER * borrowing.FADE / (borrowing.FADE + 4))
    weights = replay(log, rule="mean", borrow=True).weight_history.filter(like="weight:").iloc[-1]
    np.testing.assert_allclose(weights, factors / factors.sum(), rtol=1e-4)


def test_a_newcomer_starts_with_what_the_others_have_learned():
    log = pd.concat([panel(names=list("pqrstuvw")), panel(names=["new"])[-1:]])
    together, alone = (replay(log, borrow=borrow).weight_history.iloc[-1] for borrow in (None, False))
    assert together["weight:a"] > alone["weight:a"] + 0.1


@pytest.mark.parametrize(("options", "first_changed"), [({}, 11), ({"delay": 3}, 14), ({"block": 4}, 12)])
def test_an_outcome_reaches_other_series_only_once_it_is_known(options, first_changed):
    log = panel()
    changed = log.copy()
    changed.loc[40, "y"] = changed.loc[40, "c"]  # day 10 of the series 01
    before, after = (replay(rows, **options)["north"].forecasts["forecast"] for rows in (log, changed))
    assert np.flatnonzero(before != after)[0] == first_changed


def test_the_scale_of_one_series_does_not_matter_to_the_others():
    log = panel()
    scaled = log.copy()
    scaled.loc[log["series"] == "01", ["y", *EXPERTS]] *= 2.0**30
    pd.testing.assert_frame_equal(replay(log)["north"].forecasts, replay(scaled)["north"].forecasts)


def test_a_series_departs_from_the_panel_as_its_own_evidence_grows():
    log = panel(150)
    odd = log["series"] == "north"
    log.loc[odd, EXPERTS] = log.loc[odd, EXPERTS[::-1]].to_numpy()
    result = replay(log)
    assert result["north"].weight_history["weight:c"][-30:].mean() > 0.6
    assert result["01"].weight_history["weight:a"][-30:].mean() > 0.6


def test_rules_beside_the_first_do_not_borrow():
    log = panel()
    np.testing.assert_allclose(replay(log, rule=["auto", "mean"]).forecasts["mean"], log[EXPERTS].mean(axis=1))


def test_a_loss_of_your_own_is_scored_in_other_processes():
    own = CustomLoss(lambda p, y: abs(p - y), lambda p, y: float(np.sign(p - y)))
    options = {"rule": "mean", "borrow": True}
    ours, known = replay(panel(), loss=own, jobs=2, **options), replay(panel(), loss="absolute", **options)
    pd.testing.assert_frame_equal(ours.forecasts, known.forecasts)


def test_an_outcome_that_came_late_reaches_other_series_only_then():
    log = panel(40).assign(late_by=10 * 86_400)
    changed = log.copy()
    changed.loc[80, "y"] = changed.loc[80, "c"]  # day 20 of the series 01
    before, after = (replay(rows)["north"].forecasts["forecast"] for rows in (log, changed))
    assert np.flatnonzero(before != after)[0] == 31
