"""What `auto` does beyond the conformance suite."""

import copy
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import as_dicts, demand, log_frame, log_of_forecasts

from aggregator import Aggregator, CustomLoss, InputError, forecast, replay
from aggregator.core.trees import named_arrays


def auto(X, y, loss="square"):
    return Aggregator("auto", loss).run(X, y)


def rmse(errors):
    return math.sqrt(np.mean(errors**2))


def equal_experts(rounds, experts=5, seed=0):
    """Experts whose plain mean is the best forecast there is."""
    rng = np.random.default_rng(seed)
    truth = 100 + rng.normal(0, 5, rounds)
    return truth[:, None] + rng.normal(size=(rounds, experts)), truth + rng.normal(size=rounds)


def test_it_is_the_default():
    assert Aggregator().summary()["rule"] == "auto"


@pytest.mark.parametrize("loss", ["square", "absolute", "percentage"])
@pytest.mark.parametrize("bias", [8.0, np.linspace(0, 10, 600)], ids=["steady", "drifting"])
def test_a_shared_bias_is_removed(loss, bias):
    X, y = equal_experts(600)
    assert rmse((auto((X.T + bias).T, y, loss) - y)[200:]) < 1.15 * rmse((X.mean(axis=1) - y)[200:])


def test_errors_that_persist_are_foreseen():
    X, y = equal_experts(1000)
    wander = np.zeros(1000)
    for t, shock in enumerate(np.random.default_rng(1).normal(0, 2, 999)):
        wander[t + 1] = 0.9 * wander[t] + shock
    y = y + wander
    assert rmse(auto(X, y) - y) < 0.65 * rmse(X.mean(axis=1) - y)


def test_it_leans_against_an_expert_that_shares_and_doubles_the_best_ones_error():
    rng = np.random.default_rng(0)
    y, error = 100 + rng.normal(0, 5, 2000), rng.normal(size=2000)
    assert rmse((auto(np.c_[y + error, y + 2 * error], y) - y)[1000:]) < 0.5  # no convex mixture gets below 1


def test_it_follows_a_new_leader():
    X, y = log_of_forecasts(800)
    switched = np.r_[X[:400], X[400:, ::-1]]
    assert rmse((auto(switched, y) - y)[450:]) < 1.15 * rmse((auto(X, y) - y)[450:])


def test_each_lead_finds_its_own_leader():
    X, y = log_of_forecasts(600)
    X[1::2] = X[1::2, ::-1].copy()
    mix, errors = Aggregator("auto"), []
    for t, row in enumerate(as_dicts(X)):
        errors.append(mix.predict(row, lead=1 + t % 2) - y[t])
        mix.update(y[t])
    assert rmse(np.array(errors[200:])) < 0.8 * rmse((auto(X, y) - y)[200:])


@pytest.mark.parametrize(("make", "most"), [(log_of_forecasts, 0.9), (equal_experts, 1.04)])
def test_its_first_rounds_are_safe(make, most):
    logs = [make(10, seed=seed) for seed in range(100)]
    ours = rmse(np.array([auto(X, y) - y for X, y in logs]))
    assert ours < most * rmse(np.array([X.mean(axis=1) - y for X, y in logs]))


@pytest.mark.parametrize("factor", [1000, 0.001])
def test_it_recovers_from_a_change_of_level(factor):
    X, y = log_of_forecasts(400)
    level = np.where(np.arange(400) < 200, 1, factor)
    changed, clean = auto(X * level[:, None], y * level) / level - y, auto(X, y) - y
    assert rmse(changed[200:220]) < 1.5 * rmse(clean[200:220])
    assert rmse(changed[220:]) < 1.15 * rmse(clean[220:])


@pytest.mark.parametrize("column", [0, 3, "y"])
def test_an_outlier_does_little_harm(column):
    X, y = log_of_forecasts(400)
    clean, given = auto(X, y) - y, y.copy()
    (given if column == "y" else X[:, column])[200] += 60
    mix = Aggregator("auto", guards=column == 0)  # only the guards can tell that the leader has strayed
    errors = mix.run(X, given) - y
    assert abs(errors[200]) < 60 / 4
    assert rmse(errors[201:]) < 1.05 * rmse(clean[201:])


def test_it_stays_at_or_above_zero_until_the_data_goes_below():
    rng = np.random.default_rng(0)
    truth = 3 * np.sin(np.arange(600) / 5)
    X, y = np.maximum(truth[:, None] + 2 + rng.normal(size=(600, 3)), 0), np.maximum(truth, 0)
    assert 0 <= auto(X, y).min() < 1e-6
    assert auto(X, truth).min() < -0.5


@pytest.mark.parametrize("loss", ["square", "log"])
def test_timid_probabilities_are_improved_within_zero_and_one(loss):
    rng = np.random.default_rng(0)
    chance = rng.beta(0.2, 0.2, 3000)
    X, y = 0.2 + 0.6 * chance[:, None] + rng.uniform(-0.2, 0.2, (3000, 3)), 1.0 * (rng.random(3000) < chance)
    issued = auto(X, y, loss)
    assert 0 <= issued.min() < issued.max() <= 1
    assert rmse(issued - chance) < 0.95 * rmse(X.mean(axis=1) - chance)


def test_quantiles_that_are_too_narrow_are_widened():
    rng = np.random.default_rng(0)
    mix, covered = Aggregator("auto", "pinball"), []
    for truth in 100 + rng.normal(0, 5, 1500):
        centres, y = truth + rng.normal(0, 0.3, 3), truth + rng.normal()
        issued = mix.predict_quantiles({k: {0.1: c - 0.3, 0.5: c, 0.9: c + 0.3} for k, c in enumerate(centres)})
        mix.update(y)
        covered.append(issued[0.1] < y < issued[0.9])
    assert 0.65 < np.mean(covered[1000:]) < 0.9  # the experts cover 0.23


def test_a_users_loss_may_be_negative_and_undefined_below_zero():
    X, y = log_of_forecasts(300)
    X, y = X - X.min() + 0.01, np.maximum(y - X.min() - 10, 0)
    poisson = CustomLoss(lambda p, y: p - y * math.log(p), lambda p, y: 1 - y / p)
    assert rmse(auto(X, y, poisson) - y) < 0.5 * rmse(X.mean(axis=1) - y)


def test_weighing_leaves_the_state_as_it_was():
    X, y = log_of_forecasts(50)
    mix = Aggregator("auto")
    mix.run(X, y)
    before = copy.deepcopy(dict(named_arrays(mix.mixer.state, "")))
    mix.predict({"0": 70.0, "2": 130.0})
    for name, array in named_arrays(mix.mixer.state, ""):
        assert_array_equal(array, before[name])


@pytest.mark.parametrize("loss", ["square", "absolute", "percentage", "pinball:tau=0.01", "log"])
def test_forecasts_stay_finite_on_awkward_data(loss):
    values = [0, 1, 1e-100, 1e-12, 0.5, 1 - 1e-16] + ([] if loss == "log" else [-1, 7, 1e-70, 1e50, -1e59])
    for seed in range(150):
        rng = np.random.default_rng(seed)
        some = rng.choice(values, rng.integers(1, 5))
        table = rng.choice(some, (12, rng.integers(2, 6))).repeat(rng.integers(1, 30, 12), axis=0)
        assert np.isfinite(Aggregator("auto", loss, guards=False).run(table[:, 1:], table[:, 0])).all(), seed


@pytest.mark.parametrize("chance", [0.05, 0.1, 0.3])
def test_sparse_counts_get_their_mean_from_experts_that_run_low(chance):
    rng = np.random.default_rng(0)
    y = rng.poisson(3, 6000) * (rng.random(6000) < chance)
    before = np.r_[0, y[:-1]]
    X = np.c_[before, np.zeros(6000), np.convolve(before, np.ones(30))[:6000] / 60]
    assert 0.9 < auto(X, y).sum() / y.sum() < 1.1


def alike_and_one_other(rounds=300, seed=0):
    """Twelve experts that share an error, and one as good with an error of its own. Half and half is best."""
    rng = np.random.default_rng(seed)
    y, shared, own = 100 + rng.normal(0, 5, rounds), rng.normal(size=rounds), rng.normal(size=rounds)
    return {f"alike{k}": y + shared + rng.normal(0, 0.1, rounds) for k in range(12)} | {"other": y + own}, y


def test_a_group_counts_as_one_expert_and_each_member_keeps_a_share():
    X, y = alike_and_one_other()
    mix = Aggregator(groups="alike*")
    row = dict.fromkeys(X, 100.0)
    mix.predict(row, key="first")
    assert mix.weights == pytest.approx(dict.fromkeys(X, 1 / 24) | {"other": 1 / 2})
    grouped, flat = mix.run(X, y) - y, auto(X, y) - y
    assert rmse(grouped[:30]) < 0.95 * rmse(flat[:30])
    assert rmse(grouped) < 1.1 * rmse((X["alike0"] + X["other"]) / 2 - y)


def test_one_group_of_all_changes_nothing():
    X, y = log_of_forecasts(absent=0.2)
    assert_allclose(Aggregator(groups="*").run(X, y), auto(X, y), rtol=1e-9)


def test_groups_do_not_depend_on_order_and_may_be_absent_or_join_late():
    X, y = log_of_forecasts(experts=6, absent=0.4)
    X[:50, [0, 3]] = np.nan
    named = dict(zip("abcdef", X.T, strict=True))
    whole = Aggregator(groups="a+d,b+c+f,nobody").run(named, y)
    mix = Aggregator(groups=["f+c+b", "[ad]"])
    early = mix.run({name: named[name][:50] for name in "fecb"}, y[:50])
    late = mix.run({name: named[name][50:] for name in "dfaecb"}, y[50:])
    assert_allclose(np.r_[early, late], whole, rtol=1e-8)


def test_a_better_newcomer_soon_leads_and_is_dropped_as_soon_when_it_decays():
    X, y = alike_and_one_other(260)
    X["other"] = y + (X["other"] - y) * np.repeat([np.nan, 0.25, 4], [200, 30, 30])
    mix, shares = Aggregator(groups="alike*"), []
    for t in range(260):
        mix({name: column[t] for name, column in X.items()}, y[t])
        shares.append(mix.weights.get("other", 0))
    assert np.mean(shares[205:210]) > 0.7
    assert np.mean(shares[235:240]) < 0.3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rule": "boa", "groups": "a+b"}, "is for the rule auto"),
        ({"groups": list("abcdefghijklmnopq")}, "limit of 16"),
    ],
)
def test_groups_are_refused_where_they_would_do_nothing(options, message):
    with pytest.raises(InputError, match=message):
        Aggregator(**options)


@pytest.mark.parametrize("loss", ["square", "absolute", "pinball:tau=0.9"])
def test_the_regret_bound_holds_when_the_prior_buries_the_best_expert(loss):
    """The mixture could never find it, so this is the safety net's work."""
    rng = np.random.default_rng(0)
    y = rng.normal(size=4000)
    X = y[:, None] + rng.normal(size=(4000, 3)) * [0.01, 1, 1]
    mix = Aggregator("auto", loss, groups="0+1", prior={"0": 1e-3}, guards=False)
    errors = mix.run(X, y) - y
    assert rmse(errors[3000:]) < 0.3
    for found in mix.regret().bounds.values():
        assert found["bound"] > 0 and found["mean"] <= found["bound"]
    assert len(mix.regret().bounds) == 3


def test_the_bound_holds_against_outcomes_that_are_chosen_to_hurt():
    mix, rng, ours, of_mean = Aggregator("auto", "absolute", guards=False), np.random.default_rng(0), 0.0, 0.0
    for t in range(1500):
        row = {"a": 0.0, "b": 1.0, "c": rng.random()}
        issued = mix.predict(row)
        y = float(issued < (0.7 if t // 100 % 2 else 0.4))
        mix.update(y)
        ours, of_mean = ours + abs(issued - y), of_mean + abs(sum(row.values()) / 3 - y)
    bound = mix.regret().bounds[0.1]["bound"]
    assert 0 < max(mix.regret().experts.values()) <= bound < 0.25 * ours
    assert ours - of_mean <= bound / math.sqrt(3)


def test_a_replay_says_how_many_experts_each_group_holds():
    notes = replay(log_frame(10), rule="auto", groups="a+b,typo*").notes
    assert {"the group 'a+b' holds 2 of the experts", "the group 'typo*' holds 0 of the experts"} <= {*notes}


def test_in_a_run_an_outside_forecast_is_the_pools_equal_and_the_ledger_repeats_it():
    rows = demand(12)
    rows["vendor"] = rows["y"].where(rows.index >= 24 * 9) + 0.01
    result = forecast(rows, "y", horizon=24, forecasts="vendor")
    shares = result.weight_history["weight:vendor"]
    assert shares[shares > 0].iloc[0] > 0.25
    assert_array_equal(replay(result.ledger, rule="auto").forecasts["forecast"], result.ledger["forecast"])


def test_a_quantile_far_out_in_the_tail_is_not_set_aside():
    X, y = equal_experts(100, experts=3)
    mix = Aggregator("auto", "pinball")
    for t, row in enumerate(X):
        mix.predict_quantiles({k: {0.5: x, 0.99: x + (90 if (t, k) == (99, 0) else 3)} for k, x in enumerate(row)})
        mix.update(y[t])
    assert not any(expert["wild"] for expert in mix.summary()["experts"].values())


def test_large_errors_at_the_start_do_not_dull_later_differences():
    random, errors = np.random.default_rng(0), []
    for _ in range(20):
        X = random.normal(size=(90, 2)) * [1, 3]
        X[:5] = 30 * random.normal(size=(5, 2)) * [1.2, 1]
        y = 100 * random.normal(size=90)
        errors.append((auto(X + y[:, None], y) - y)[50:])
    assert rmse(np.array(errors)) < 1.06  # the best weights have 0.95, and equal ones 1.58
