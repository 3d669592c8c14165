import numpy as np
import pytest
from river import checks

from experts.models.boosting import BoostingRegressor
from experts.models.buffer import RingBuffer
from experts.models.kalman import KalmanRegressor
from experts.models.lms import LMSRegressor
from experts.models.network import NetworkRegressor
from experts.models.pfn import PriorFittedNetwork
from experts.models.smoothing import Smoother
from experts.models.sparse import SparseSmoother, is_sparse
from experts.models.trends import TrendSmoother


def error_on(model, truth, rows=3000):
    """The error on fresh rows, as a share of the spread, after learning in small batches."""
    x, groups = np.random.default_rng(0).normal(size=(rows + 200, 4)).astype(np.float32), np.arange(rows + 200) % 2
    y = truth(x.astype(float), groups)
    for start in range(0, rows, 50):
        model.learn_rows(*(array[start : start + 50] for array in (x, y, groups)))
    return np.abs(model.predict_rows(x[rows:], groups[rows:]) - y[rows:]).mean() / y.std()


@pytest.mark.parametrize(
    "model",
    [
        *(KalmanRegressor, NetworkRegressor, BoostingRegressor, LMSRegressor),
        *(Smoother, TrendSmoother, SparseSmoother, PriorFittedNetwork),
    ],
)
def test_rivers_own_checks_pass(model):
    checks.check_estimator(model())


def test_one_kalman_step_by_hand():
    model = KalmanRegressor(prior=2.0, drift=0)
    model.learn_one({"a": 3.0}, 5.0)
    assert model.predict_one({"a": 1.0}) == pytest.approx(2 * 3 * 5 / (2 * 9 + 4 * 5))


def test_each_group_has_its_own_coefficients():
    assert error_on(KalmanRegressor(groups=2), lambda x, groups: np.where(groups, x[:, 0], -2 * x[:, 1])) < 0.01


@pytest.mark.parametrize("model", [NetworkRegressor(), BoostingRegressor(memory=1000, trees=100)])
def test_an_interaction_is_learned(model):
    assert error_on(model, lambda x, _: np.abs(x[:, 0]) * np.sign(x[:, 1])) < 0.3


def test_lms_finds_a_slope_in_any_unit():
    model = LMSRegressor(rate=0.3)
    for value in np.random.default_rng(0).normal(0, 1e9, 500):
        model.learn_one({"a": value}, 0.7 * value)
    assert model.predict_one({"a": 1.0}) == pytest.approx(0.7)


def test_the_smoother_follows_a_growing_season():
    months = np.arange(132)
    y, model = 100 * 1.01**months * (1 + 0.3 * np.sin(2 * np.pi * months / 12)), Smoother(1, 12, 12)
    for value in y[:120]:
        model.learn_one(value)
    np.testing.assert_allclose(model.forecast(12), y[120:], rtol=0.08)


def forecast_after(values, model, horizon):
    for value in values:
        model.learn_one(value)
    return model.forecast(horizon)


@pytest.mark.parametrize("method", ["theta", "ets", "reverting"])
def test_a_line_with_a_season_is_continued(method):
    y = 50 + 2.0 * np.arange(32) + np.tile([4, -1, -6, 3], 8)
    np.testing.assert_allclose(forecast_after(y[:24], TrendSmoother(method, seasons=(4,)), 8), y[24:], rtol=0.02)


def test_noise_is_not_taken_for_a_season():
    y = 100 + np.random.default_rng(0).normal(size=60)
    assert np.ptp(forecast_after(y, TrendSmoother("theta", seasons=(12,)), 12)) < 0.4


@pytest.mark.parametrize(("chance", "mean", "expected"), [(0.2, True, 1), (0.2, False, 0), (0.8, False, 5)])
def test_sparse_demand_has_a_mean_and_a_median(chance, mean, expected):
    y = 5.0 * (np.random.default_rng(0).random(250) < chance)
    assert forecast_after(y, SparseSmoother(mean), 1) == pytest.approx([expected], abs=0.25)


def test_nights_are_not_sparse_demand():
    assert not is_sparse(np.maximum(np.sin(np.arange(500) * np.pi / 12 + 0.1), 0), 24, 168)
    assert is_sparse(1.0 * (np.random.default_rng(0).random(500) < 0.3), 24, 168)


@pytest.mark.parametrize("model", [KalmanRegressor, NetworkRegressor, BoostingRegressor])
@pytest.mark.parametrize(("mean", "expected"), [(True, 1.0), (False, np.log(2))])
def test_a_regressor_aims_at_the_mean_or_nearer_the_median(model, mean, expected):
    y, model = np.random.default_rng(0).exponential(size=4000), model(mean=mean)
    for part in np.split(y, 40):
        model.learn_rows(np.ones((100, 1), np.float32), part, np.zeros(100, int))
    assert model.predict_rows(np.ones((1, 1), np.float32), np.zeros(1, int))[0] == pytest.approx(expected, abs=0.16)


def test_replay_keeps_the_newest_rows():
    replay = RingBuffer(5)
    for start in range(0, 12, 3):
        replay.add(np.arange(start, start + 3))
    assert replay.arrays[0][replay.sample(5, np.random.default_rng(0), recency=1)].tolist() == [11, 10, 9, 8, 7]
