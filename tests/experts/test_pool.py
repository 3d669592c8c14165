import copy
import pickle

import numpy as np
import pytest
from pool_driver import DAY, HOURLY, absences, answers, clock, demand, drive, every_issue

from experts.pool import Pool, Setup
from experts.specs import load

WITH_HEAT = Setup(3600.0, horizon=24, every=24, known=("heat",))


def heated(days=40):
    heat = np.repeat(np.random.default_rng(1).normal(size=days + 1), 24)
    return demand(days) + 10 * heat[: days * 24], {"heat": heat}


def dense(forecasts):
    """Without the experts for sparse demand and for a short cycle, which these series do not have."""
    return np.delete(forecasts, list(map(Pool(HOURLY, clock).names.index, ["sparse", "pfn_cycle"])), axis=-1)


def errors(forecasts, y, days=10):
    """The mean absolute error of each expert over the last days of a day-ahead run."""
    return np.abs(forecasts[-(days + 1) * 24 : -24] - y[-days * 24 :, None]).mean(axis=0)


def test_the_first_row_is_enough_for_a_forecast():
    pool = Pool(HOURLY, clock)
    before, after = pool.advance(np.array([0]), np.array([7.0]), np.array([[-1, 0, 1], [0, 1, 1]])).values
    assert np.isnan(before).all()
    assert np.nanmin(after) == pytest.approx(7) == np.nanmax(after)


def test_baselines_are_the_last_value_and_last_week():
    y = demand(15)
    pool = Pool(HOURLY, clock)
    forecasts = drive(pool, y)[-24:]
    assert (forecasts[:, pool.names.index("naive")] == y[-1]).all()
    assert (forecasts[:, pool.names.index("seasonal_naive")] == y[-168:-144]).all()


def test_the_default_pool_learns_a_covariate_without_a_fault():
    y, columns = heated()
    pool = Pool(WITH_HEAT, clock)
    error = dict(zip(pool.names, errors(drive(pool, y, columns), y), strict=True))
    assert error["kalman"] < 0.4 * error["seasonal_naive"]
    assert not pool.errors


@pytest.mark.parametrize(("horizon", "every", "gap"), [(24, 24, 0), (1, 1, 0), (12, 3, 5)])
def test_one_row_at_a_time_through_copies_equals_all_at_once(horizon, every, gap):
    y, columns = heated(12)
    y[100:110] = np.nan
    setup = Setup(3600.0, 0, horizon, every, gap, ("heat",))
    whole = drive(Pool(setup, clock), y[:-24], columns)
    pool, parts, issues = Pool(setup, clock), [], every_issue(setup, len(y) - 24)
    pool.announce(np.arange(gap + horizon), {"heat": columns["heat"][: gap + horizon]})
    for step in range(len(y) - 24):
        ahead, seen = np.array([step + gap + horizon]), np.array([step] if np.isfinite(y[step]) else [], int)
        pool.announce(ahead, {"heat": columns["heat"][ahead]})
        parts.append(pool.advance(seen, y[seen], issues[issues[:, 0] == step]).values)
        if step % 50 == 0:
            pool = pickle.loads(pickle.dumps(copy.deepcopy(pool)))
    np.testing.assert_array_equal(np.concatenate(parts), whole)


def test_later_values_change_no_earlier_forecast():
    y, columns = heated(20)
    first = drive(Pool(WITH_HEAT, clock), y, columns)
    y[240:] *= -50
    columns["heat"][264:] += 1000
    np.testing.assert_array_equal(drive(Pool(WITH_HEAT, clock), y, columns)[:240], first[:240])


@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_the_unit_does_not_matter(factor):
    y, columns = heated(30)
    scaled = drive(Pool(WITH_HEAT, clock), y * factor, {"heat": columns["heat"] * factor})
    np.testing.assert_allclose(scaled / factor, drive(Pool(WITH_HEAT, clock), y, columns), rtol=1e-9)


@pytest.mark.parametrize(("spoiled", "row"), [("y", 0), ("y", 1), ("heat", 0), ("heat", 1), ("heat", 700)])
def test_one_wild_value_poisons_nobody(spoiled, row):
    y, columns = heated()
    clean = errors(drive(Pool(WITH_HEAT, clock), y, columns), y)
    (y if spoiled == "y" else columns["heat"])[row] = 1e12
    assert dense(errors(drive(Pool(WITH_HEAT, clock), y, columns), y) < 1.3 * clean).all()


def test_a_real_change_of_level_is_followed_within_three_rows():
    y = demand(10)
    y[200:] *= 1000
    pool = Pool(Setup(3600.0), clock)
    assert drive(pool, y)[202, pool.names.index("naive")] == y[202]


@pytest.mark.parametrize("value", [0.0, 5.0, -3.0])
def test_a_constant_is_forecast_as_itself(value):
    np.testing.assert_allclose(dense(drive(Pool(HOURLY, clock), np.full(24 * 20, value)))[-24:], value, rtol=1e-6)


def test_a_long_silence_keeps_the_time_of_day():
    y, far = demand(21, noise=0), 168 * 10**6
    pool = Pool(HOURLY, clock)
    drive(pool, y)
    stale = pool.advance(np.array([], int), np.array([]), np.array([[far - 1, far, 24]])).values
    resumed = pool.advance(np.array([far]), y[:1], np.array([[far, far + 1, 24]])).values
    np.testing.assert_allclose(stale[:, pool.names.index("seasonal_naive")], y[:24])
    np.testing.assert_allclose(resumed[:, pool.names.index("seasonal_naive")], y[1:25])


def test_a_stale_issue_leaves_room_for_late_outcomes():
    pool = Pool(Setup(DAY), clock, {"total": lambda history: history.sum()})
    assert pool.advance(np.array([0]), np.array([1.0]), np.array([[5, 6, 1]])).values == 1
    pool.advance(np.array([1, 2]), np.array([2.0, 4.0]), np.empty((0, 3), int))
    assert pool.advance(np.array([], int), np.array([]), np.array([[5, 6, 1]])).values == 7


def test_missing_covariates_are_counted_and_survived():
    y, columns = heated()
    pool = Pool(WITH_HEAT, clock)
    last = drive(pool, y, {"heat": columns["heat"][: len(y)]})[-24:]
    assert pool.missing_known == {"heat": 24}
    assert np.abs(dense(last) - demand(41)[-24:, None]).mean() < 25


def test_text_is_a_category():
    labels = np.repeat(np.random.default_rng(2).choice(["dry", "wet", "snow"], 81), 24).astype(object)
    y = demand(80) + (20 * (labels == "wet") - 30 * (labels == "snow"))[:-24]
    pool = Pool(Setup(3600.0, 0, 24, 24, known=("sky",)), clock)
    error = dict(zip(pool.names, errors(drive(pool, y, {"sky": labels}), y), strict=True))
    assert error["kalman"] < 0.3 * error["seasonal_mean"]


def test_a_forecast_column_is_an_expert_and_a_feature():
    y, columns = heated()
    vendor = 1.1 * (demand(41) + 10 * columns["heat"])
    vendor[30] = np.nan
    pool = Pool(Setup(3600.0, 0, 24, 24, forecasts=("vendor",)), clock)
    forecasts = drive(pool, y, {"vendor": vendor})
    np.testing.assert_array_equal(forecasts[:, -1], vendor[24:])
    assert errors(forecasts, y)[pool.names.index("kalman_pooled")] < 0.3 * errors(forecasts, y)[-1]


def test_undated_rows_find_their_season():
    y = np.tile([5.0, 9, 2, 7, 3], 40)
    pool = Pool(Setup(None, 0, 5, 5), None)
    assert (drive(pool, y)[-5:, pool.names.index("seasonal_naive")] == y[:5]).all()


def test_raising_and_diverging_experts_are_absent_and_reported():
    experts = {"broken": lambda x: 1 / 0, "wild": lambda x: 3e166, "late": lambda x: None, "fine": lambda x: x["last"]}
    pool = Pool(HOURLY, clock, experts)
    answer = answers(pool, demand(2))
    assert np.isnan(answer.values).mean(axis=0).tolist() == [1, 1, 1, 0]
    assert [tuple(absences(answer, k).values()) for k in range(4)] == [(0, 48, 0), (0, 0, 48), (48, 0, 0), (0, 0, 0)]
    assert pool.errors == {"broken": "ZeroDivisionError: division by zero"}


def test_own_experts_replace_or_extend_the_default_pool():
    mine = {"mine": lambda x: 1.0}
    assert Pool(HOURLY, clock, mine).names == ["mine"]
    assert Pool(HOURLY, clock, mine, default=True).names == [*Pool(HOURLY, clock).names, "mine"]


@pytest.mark.parametrize("name", ["y", "forecast", "lo_80", 3])
def test_output_columns_are_no_names_for_experts(name):
    with pytest.raises(ValueError, match="cannot be named"):
        Pool(HOURLY, clock, {name: lambda x: 1.0})


def test_overlapping_issues_keep_only_the_rows_that_they_will_learn_from():
    pool = Pool(Setup(3600.0, 0, 200, 1), clock, load("kalman:slots=1"))
    drive(pool, demand(10))
    assert len(pickle.dumps(pool)) < 1_000_000
