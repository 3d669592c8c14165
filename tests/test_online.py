import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import as_dicts, log_of_forecasts

from aggregator import Aggregator
from aggregator.rules import Hedge


def test_importing_and_using_it_loads_no_heavy_library():
    code = "import sys; from aggregator import Aggregator; Aggregator('mlpol')([1, 2], 1); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True, cwd=Path(__file__).parents[1]).split()
    assert "aggregator.api.aggregator" in loaded
    assert not {"pandas", "river", "streams", "experts"} & set(loaded)


def test_priors_are_masses_over_those_present():
    mix = Aggregator(Hedge(eta=1), prior={"a": 3, "never": 50})
    assert mix.predict({"a": 0, "b": 8}) == 2
    assert mix.weights == {"a": 0.75, "b": 0.25}


def test_confidence_scales_weight_and_regret():
    mix = Aggregator("hedge:eta=0.1")
    assert mix.predict({"a": 0, "b": 6}, confidence={"b": 0.5}) == 2
    mix.update(0)
    assert mix.regret().experts == {"a": 4, "b": (4 - 36) / 2}
    mix.predict({"a": 0, "b": 6})
    assert mix.weights["a"] / mix.weights["b"] == pytest.approx(math.exp(0.1 * (4 * 2 + 0.5 * 4 * 4)))


def test_no_confidence_is_absence_and_a_table_of_confidences_equals_one_at_a_time():
    X, y = log_of_forecasts()
    trust = np.random.default_rng(0).choice([0, 0.4, 1], X.shape)
    at_once, mix = Aggregator("mlpol").run(X, y, confidence=trust), Aggregator("mlpol")
    assert_array_equal(at_once, Aggregator("mlpol").run(np.where(trust > 0, X, np.nan), y, confidence=trust))
    for row, confidence, outcome, expected in zip(as_dicts(X), as_dicts(trust), y, at_once, strict=True):
        assert_array_equal(mix.predict(row, confidence=confidence), expected)
        mix.update(outcome)


@pytest.mark.parametrize("order", ["abc", "cab"])
def test_late_outcomes_in_any_order_are_scored_against_what_was_issued(order):
    mix, outcomes = Aggregator("hedge:eta=0.1"), {"a": 0, "b": 1, "c": 3}
    assert [mix.predict([0, 4], key=key) for key in "abc"] == [2, 2, 2]
    for key in order:
        mix.update(outcomes[key], key=key)
    assert mix.regret().experts == {"0": 6 - 10, "1": 6 - 26}
    assert mix.weights["0"] / mix.weights["1"] == pytest.approx(math.exp(0.1 * 4 * (4 + 2 - 2)))


def test_an_outcome_without_a_key_goes_to_the_oldest_round_without_one():
    mix = Aggregator("mean")
    mix.predict([7], key="kept"), mix.predict([1]), mix.predict([5])
    mix.update(1)
    assert (mix.summary()["mean_loss"], mix.summary()["open_rounds"]) == (0, 2)


def test_an_expert_may_join_while_a_round_is_open():
    mix = Aggregator("mlpol")
    mix.predict({"a": 1, "b": 3}, key=1), mix.predict({"c": 9, "a": 1}, key=2)
    mix.update(1, key=1)
    assert mix.regret().experts == {"a": 1, "b": -3, "c": 0}


def test_a_missing_outcome_leaves_a_keyed_round_open_until_too_many_follow():
    mix = Aggregator("mean", max_open=2)
    mix.predict([1], key=0), mix.predict([1], key=1)
    mix.update(None, key=1)
    mix.predict([1], key=2)
    mix.update(1, key=1)
    with pytest.raises(ValueError, match="expired"):
        mix.update(1, key=0)


def test_a_replaced_round_keeps_its_versions_and_scores_the_last():
    mix = Aggregator("mean")
    mix.predict([1], key="mon")
    with pytest.raises(ValueError, match="replace=True"):
        mix.predict([2], key="mon")
    mix.predict([3], key="mon", replace=True)
    mix.update(5, key="mon")
    assert [version["forecast"] for version in mix.versions("mon")] == [1, 3]
    assert (mix.summary()["rounds"], mix.summary()["mean_loss"]) == (1, 4)


def test_each_lead_may_learn_apart():
    mix = Aggregator("mlpol:per_lead=true")
    for lead, y in (1, 10), (2, 14):
        mix.predict([10, 14], lead=lead)
        mix.update(y)
    assert [mix.predict([10, 14], lead=lead) for lead in (1, 2, 3)] == pytest.approx([10, 14, 12])


def test_each_quantile_level_learns_as_if_alone():
    X, y = log_of_forecasts(60)
    mix, issued = Aggregator("boa", "pinball"), []
    for row, outcome in zip(as_dicts(X), y, strict=True):
        issued.append(mix.predict_quantiles({name: {0.9: x + 9, 0.1: x - 9} for name, x in row.items()}))
        mix.update(outcome)
    for tau, shift in (0.1, -9), (0.9, 9):
        assert_allclose([row[tau] for row in issued], Aggregator("boa", f"pinball:tau={tau}").run(X + shift, y))


def test_quantiles_never_cross():
    issued = Aggregator("mean", "pinball").predict_quantiles({"a": {0.1: 5, 0.5: None, 0.9: 2}})
    assert_array_equal(list(issued.values()), [2, np.nan, 5])


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda mix: mix.update(1), "call predict first"),
        (lambda mix: mix.update(1, key="x"), "never issued"),
        (lambda mix: mix.predict([1], key="x", replace=True), "never issued"),
        (lambda mix: mix.predict({"a": "many"}), "must be numbers"),
        (lambda mix: mix([1], "few"), "must be a number"),
        (lambda mix: mix.predict([1], lead=0), "whole number from 1"),
        (lambda mix: mix.predict({"a": 1}, confidence={"a": 2}), "between 0 and 1"),
        (lambda mix: mix.predict_quantiles({"a": {0.5: 1}}), "pinball"),
        (lambda mix: mix.run([[1], [2]], [1]), "as many outcomes"),
        (lambda mix: mix.run([1, 2], [1, 2]), "a column for each expert"),
        (lambda mix: mix.run([[1, 2]], [1], confidence=[1, 1, 1]), "one for each"),
        (lambda _: Aggregator("mean", prior={"a": 0}), "positive"),
        (lambda _: Aggregator("sqint"), "did you mean 'squint'"),
    ],
)
def test_a_mistake_is_explained(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake(Aggregator("mean"))


def test_quantiles_and_leads_of_points_learn_in_banks_of_their_own():
    mix = Aggregator(loss="pinball")
    mix.predict_quantiles({"a": {0.5: 1}, "b": {0.5: 3}})
    assert mix.predict({"a": 1, "b": 3}, lead=3) == 2
    assert mix.weights == pytest.approx({"a": 0.5, "b": 0.5})


def test_an_expert_may_join_while_a_round_of_quantiles_is_open():
    mix = Aggregator("mlpol", loss="pinball")
    mix.predict_quantiles({"a": {0.25: 1.0, 0.75: 3.0}}, key="first")
    mix.predict_quantiles({"a": {0.25: 1.0, 0.75: 3.0}, "b": {0.25: 5.0, 0.75: 7.0}}, key="second")
    mix.update(2.0, key="first")
    experts = mix.summary()["experts"]
    assert (experts["a"]["rounds"], experts["a"]["mean_loss"]) == (2, 0.25)
    assert experts["b"]["rounds"] == 0
