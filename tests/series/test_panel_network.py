"""The network that the series of a panel share."""

import numpy as np
import pandas as pd
import pytest

from aggregator import InputError, Pipeline, forecast
from aggregator.engine.panel import Examples, sample

OPTIONS = {"series": "shop", "horizon": 3, "known": "deal", "static": "kind", "step": "1mo"}


def shops(count=24, months=41):
    """A deal raises sales in one kind of shop, and lowers them in the other. Shops start in different months."""
    random, frames = np.random.default_rng(0), []
    for number in range(count):
        deal, kind = 1.0 * (random.random(months) < 0.3), number % 2
        y = (100 + (40 if kind else -40) * deal + random.normal(size=months)) * (1 + number)
        y[-3:] = np.nan  # the deals are known ahead
        columns = {"shop": f"s{number:02}", "kind": "ab"[kind], "deal": deal, "y": y}
        frames.append(pd.DataFrame({"time": pd.date_range("2020", periods=months, freq="MS"), **columns})[number % 3 :])
    return pd.concat(frames).sort_values("time", kind="stable", ignore_index=True)


@pytest.fixture(scope="module")
def whole():
    result = forecast(shops(), **OPTIONS)
    assert result.explanation["value:panel_network"].notna().mean() > 0.4
    return result.forecasts


def test_the_future_of_one_series_moves_no_earlier_forecast_of_any(whole):
    rows = shops()
    rows.loc[(rows["shop"] == "s00") & (rows["time"] >= "2021-09"), "y"] *= 1.2
    changed, earlier = forecast(rows, **OPTIONS).forecasts, whole["origin"] < "2021-09"
    pd.testing.assert_frame_equal(changed[earlier], whole[earlier], check_exact=True)
    assert (changed["forecast"] != whole["forecast"])[whole["series"] == "s01"].any()


def test_neither_jobs_nor_a_state_change_the_forecasts(whole, tmp_path):
    rows = shops()
    pd.testing.assert_frame_equal(forecast(rows, jobs=2, **OPTIONS).forecasts, whole, check_exact=True)
    for part in rows.assign(y=rows["y"].where(rows["time"] < "2021-09")), rows:
        resumed = forecast(part, state=tmp_path / "db", **OPTIONS)
    pd.testing.assert_frame_equal(resumed.forecasts, whole, check_exact=True)


def test_row_by_row_gives_the_whole_files_forecasts(whole):
    rows, pipe = shops().to_dict("records"), Pipeline(**OPTIONS)
    called = pd.DataFrame(one for row in [row | {"y": None} for row in rows] + rows for one in pipe(row))
    for name, own in called.groupby("series"):
        np.testing.assert_array_equal(own["forecast"], whole[whole["series"] == name]["forecast"][: len(own)])


def test_a_new_shop_starts_from_what_its_kind_has_shown():
    rows = shops(120, 18)
    for kind in "ab":
        new = {"shop": kind, "kind": kind, "deal": [0, 0, 0, 0, 1.0, 0], "y": [50.0, 51, 49, np.nan, np.nan, np.nan]}
        rows = pd.concat([rows, pd.DataFrame({"time": pd.date_range("2021-04", periods=6, freq="MS"), **new})])
    result = forecast(rows.sort_values("time"), **OPTIONS)
    lowered, raised = (result[kind].explanation["value:panel_network"].diff().iloc[1] for kind in "ab")
    assert lowered < 0 < raised


def test_series_that_do_not_borrow_stand_alone():
    rows, options = shops(3), {"horizon": 3, "known": "deal"}
    alone = forecast(rows[rows["shop"] == "s01"].drop(columns="shop"), "y", **options)
    among = forecast(rows, series="shop", borrow=False, **options)["s01"]
    pd.testing.assert_frame_equal(among.forecasts, alone.forecasts)


def test_static_columns_need_many_series():
    with pytest.raises(InputError, match="--static tells series apart"):
        forecast(shops(1).drop(columns="shop"), "y", static="kind")


def test_the_sample_is_bounded_and_does_not_depend_on_the_cuts():
    random = np.random.default_rng(0)
    examples = Examples(random.integers(3, size=9000), random.random(9000), np.zeros((9000, 1)), np.arange(9000))
    first, second = (sample([examples.take(half)], 1000) for half in (slice(4000), slice(4000, None)))
    assert len(first.y) == 3 * 512
    np.testing.assert_array_equal(sample([second, first], 1000).y, sample([examples], 1000).y)


def test_drafts_that_do_not_fit_in_memory_give_the_same_forecasts(whole, monkeypatch):
    monkeypatch.setattr("aggregator.runner.complete.ROUNDS_IN_MEMORY", 100)
    pd.testing.assert_frame_equal(forecast(shops(), **OPTIONS).forecasts, whole, check_exact=True)
