"""The prior-fitted network, on series whose best forecasts are known."""

import numpy as np
import pandas as pd
import pytest

from aggregator import forecast
from experts.features.views import restore
from experts.models.pfn import PriorFittedNetwork, predict, scores
from training.examples import examples

WEEK = np.array([100.0, 102, 101, 99, 95, 60, 50])


def median(values, leads=7, day=1):
    return predict(np.asarray(values, float), np.arange(1, leads + 1), day, mean=False)


def noise(size, seed=0):
    return np.random.default_rng(seed).normal(size=size)


@pytest.mark.parametrize("day", [1, 24, 96])
def test_it_finds_a_week_under_noise(day):
    truth = np.resize(np.outer(WEEK, 2 + np.sin(np.arange(day) * 2 * np.pi / day)), 77 * day)
    model = PriorFittedNetwork(day)
    for y in (truth + 3 * noise(truth.size))[: 70 * day]:
        model.learn_one(y)
    assert np.abs(model.forecast(7 * day) - truth[70 * day :]).mean() < 1.8  # last week's value is off by 2.4


def test_a_holiday_passes_and_a_shift_lasts():
    y = np.tile(WEEK, 30) + noise(210)
    holiday, shift = y[:-6].copy(), y[:-6].copy()
    holiday[-1], shift[-10:] = 50, 0.7 * shift[-10:]
    np.testing.assert_allclose(median(holiday)[[1, 2, 6]], WEEK[[2, 3, 0]], rtol=0.05)
    np.testing.assert_allclose(median(shift, 3), 0.7 * WEEK[1:4], rtol=0.1)


@pytest.mark.parametrize("keep", [0.0, 0.7, 1.0])
def test_it_is_nearly_as_good_as_the_true_autoregression(keep):
    y = noise(700)
    for t in range(1, 700):
        y[t] += keep * y[t - 1]
    ours = [median(100 + y[:t], 1)[0] - 100 for t in range(300, 700)]
    assert np.abs(ours - y[300:]).mean() < 1.08 * np.abs(keep * y[299:-1] - y[300:]).mean()


def test_the_loss_decides_between_the_mean_and_the_median():
    y = np.random.default_rng(0).exponential(size=600)
    aims = [np.mean([predict(y[:t], np.array([3]), 1, mean=mean) for t in range(200, 600)]) for mean in (False, True)]
    np.testing.assert_allclose(aims, [np.log(2), 1], atol=0.1)


@pytest.mark.parametrize("level", [0.0, 7.0, -1e12])
def test_a_constant_stays(level):
    np.testing.assert_allclose(median(np.full(14, level), 30), level, rtol=1e-12)


def test_forecasts_follow_the_unit():
    y = np.tile(WEEK, 8) + noise(56)
    np.testing.assert_allclose(median(1e-9 * y) * 1e9, median(y), rtol=1e-5)


def test_it_joins_the_pool_after_two_weeks():
    rows = pd.DataFrame({"time": pd.date_range("2024", periods=28), "y": np.tile(WEEK, 4) + noise(28)})
    assert forecast(rows, horizon=7).ledger["pfn"].notna().tolist() == [False] * 7 + [True] * 14


def test_the_weights_fit_todays_features_and_simulations():
    """After a change to either, `python -m training` must be run again."""
    x, rest = examples(40, seed=1)
    frames, outcomes, usual = rest[:, :4].astype(float), rest[:, 4], rest[:, 5]
    errors = np.abs(restore(frames, scores(x.astype(np.float32), mean=False)) - outcomes) / usual
    assert errors.mean() < 0.9  # the first guess has 1


def test_a_short_cycle_is_followed_through_a_change_of_level():
    steps = np.arange(2400)
    y = np.where(steps < 2300, 30, 12) * (1 + 2 * (steps % 12 == 0)) + noise(2400) / 2
    ledger = forecast(
        pd.DataFrame({"time": pd.date_range("2024", periods=2400, freq="5min"), "y": y}), horizon=12
    ).ledger
    assert (ledger["pfn_cycle"] - ledger["y"])[-48:].abs().mean() < 3  # the change was 21 on average


def test_a_weekly_series_gets_it_with_the_effect_of_its_deals():
    deal = 1.0 * (noise(120, seed=1) > 0.5)
    rows = pd.DataFrame({"time": pd.date_range("2024", periods=120, freq="W"), "deal": deal})
    ledger = forecast(rows.assign(y=100 + 50 * deal + noise(120)), "y", known="deal", horizon=4).ledger
    assert (ledger["pfn"] - ledger["y"])[-40:].abs().mean() < 3
