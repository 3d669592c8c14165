"""Bad values of ordinary size in jobs. The oracle is the same job with those values blank, or without guards."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal
from samples import demand, log_frame

from aggregator import Pipeline, forecast, replay
from aggregator.errors import InputError

END = 24 * 28


def spoiled(frame, rows, to, column="y"):
    frame = frame.copy()
    frame.loc[rows.start : rows.stop - 1, column] = to
    return frame


def load(days=35):
    return demand(days)[["time", "y"]]


def mae(result, truth, rows):
    issued = result.forecasts.drop_duplicates("time").set_index("time")["forecast"].reindex(truth["time"])
    return np.abs(issued.to_numpy() - truth["y"].to_numpy())[rows].mean()


@pytest.mark.parametrize(
    ("length", "factor", "cause"),
    [
        (1, 0, "the series is not 0"),
        (1, 10, "far"),
        (6, 0.1, "far"),
        (24, 0, "the series is not 0"),
        (24, 1000, "far"),
        (1, 1e10, "far"),
    ],
)
def test_a_fault_changes_no_forecast_or_interval_and_is_listed(length, factor, cause):
    frame, rows = load(), range(END - length, END)
    given = spoiled(frame, rows, factor * frame["y"])
    result, blank = forecast(given, levels=80), forecast(spoiled(frame, rows, np.nan), levels=80)
    assert_frame_equal(result.forecasts, blank.forecasts)
    aside = result.summary["set_aside"]
    assert aside["count"] == length
    assert [one["value"] for one in aside["values"]] == given["y"][rows].tolist()
    assert pd.Timestamp(aside["values"][0]["time"]) == frame["time"][rows.start]
    assert aside["values"][0]["cause"].startswith(cause)
    assert result.summary["mae"] == pytest.approx(blank.summary["mae"])
    assert result.summary["raw"]["mae"] == pytest.approx((result.ledger["y"] - result.ledger["forecast"]).abs().mean())


def test_an_explanation_names_the_last_outcome_set_aside():
    frame = load(10)
    explained = forecast(spoiled(frame, range(200, 201), 0)).explanation
    later = pd.to_datetime(explained["origin"]) > frame["time"][200]
    assert explained["last_set_aside"][~later].isna().all()
    assert set(pd.to_datetime(explained["last_set_aside"][later])) == {frame["time"][200]}
    assert set(explained["last_set_aside_cause"][later]) == {"the series is not 0 otherwise"}


def test_a_stuck_sensor_is_set_aside_from_its_second_repeat():
    frame = load()
    aside = forecast(spoiled(frame, range(END - 24, END), frame["y"][END - 25])).summary["set_aside"]
    assert aside["count"] == 23
    assert {one["cause"] for one in aside["values"]} == {"stuck at one value"}


def test_a_count_that_comes_twice_is_not_stuck_though_last_years_differs():
    sales = pd.DataFrame({"time": pd.date_range("2022-01-03", periods=80, freq="7D"), "y": 100 + np.arange(80) % 7})
    sales.loc[70 - 52, "y"] = 140
    sales.loc[70, "y"] = sales["y"][69]
    assert forecast(sales).summary["set_aside"]["count"] == 0


@pytest.mark.parametrize("factor", [0, 0.5, 1000])
def test_a_long_fault_is_followed_and_then_undone(factor):
    frame, rows = load(), range(END - 96, END)
    result = forecast(spoiled(frame, rows, factor * frame["y"]), levels=80)
    blank = forecast(spoiled(frame, rows, np.nan), levels=80)
    after = slice(END + 24, None)
    assert mae(result, frame, after) < 1.1 * mae(blank, frame, after)
    widths = [(one.forecasts["hi_80"] - one.forecasts["lo_80"])[after].mean() for one in (result, blank)]
    assert widths[0] < 1.2 * widths[1]
    assert result.summary["set_aside"]["count"] == 96


@pytest.mark.parametrize("factor", [3, 1000, 0.001])
def test_a_change_of_level_is_confirmed_and_scored(factor):
    frame = load()
    frame = spoiled(frame, range(400, len(frame)), factor * frame["y"])
    result = forecast(frame)
    assert result.summary["set_aside"] == {"count": 0, "values": []}
    assert result.summary["mae"] == pytest.approx((result.ledger["y"] - result.ledger["forecast"]).abs().mean())
    after = slice(400 + 168, None)
    assert mae(result, frame, after) < 1.1 * mae(forecast(frame, guards=False), frame, after)


@pytest.mark.parametrize("night", [0, 0.1])
def test_a_site_that_opens_is_not_locked_out(night):
    hours = np.arange(24 * 49)
    y = np.where(hours < END, 0.1, np.maximum(5000 * np.sin((hours % 24 - 6) * np.pi / 12), night))
    result = forecast(pd.DataFrame({"time": pd.date_range("2024", periods=hours.size, freq="h"), "y": y}))
    assert result.next["forecast"].iloc[12] == pytest.approx(5000, rel=0.05)


def test_one_negative_value_leaves_the_floor_at_0():
    frame = load().assign(y=np.random.default_rng(0).poisson(30 - 29.5 * np.cos(np.arange(840) * np.pi / 12)) * 1.0)
    issued = forecast(spoiled(frame, range(500, 501), -500), levels=95).forecasts
    assert issued["lo_95"].min() >= 0


def eventful():
    frame = load(24)
    for rows, factor in (range(200, 203), 0), (range(260, 350), 100), (range(450, 576), 3):
        frame = spoiled(frame, rows, factor * frame["y"])
    return frame


@pytest.mark.parametrize("timing", [{}, {"horizon": 6, "every": 2}])
def test_verdicts_do_not_depend_on_how_the_input_is_cut(timing, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    frame, options = eventful(), {"levels": 80, **timing}
    whole = forecast(frame, **options)
    for end in 201, 270, 291, 340, 351, 453, 460, len(frame):
        resumed = forecast(frame[:end], state=tmp_path / "run.db", **options)
        if end in (340, 453):
            shutil.rmtree(tmp_path / "cache")
    assert_frame_equal(resumed.forecasts, whole.forecasts)
    pipe = Pipeline(time="time", **options)
    for row in frame.to_dict("records"):
        pipe(row)
    for summary in resumed.summary, pipe.summary():
        assert summary["set_aside"] == whole.summary["set_aside"]
        assert summary["mae"] == pytest.approx(whole.summary["mae"])


def test_no_verdict_uses_the_future():
    frame = eventful()
    whole = forecast(frame, horizon=1).forecasts
    for end in 202, 280, 351, 455:
        assert_frame_equal(forecast(frame[:end], horizon=1).forecasts, whole[:end])


@pytest.mark.parametrize("experts", [2, 4])
@pytest.mark.parametrize("value", [0, 400])
def test_a_forecast_of_plausible_size_is_wild_far_from_the_others_and_its_record(experts, value):
    frame, rows = log_frame(experts=experts, freq="D"), range(100, 110)
    result = replay(spoiled(frame, rows, value, "a"))
    assert_array_equal(result.forecasts["forecast"], replay(spoiled(frame, rows, np.nan, "a")).forecasts["forecast"])
    assert result.summary["experts"]["a"]["wild"] == 10


def test_an_expert_that_alone_foresees_spikes_is_wild_only_once():
    frame = log_frame(freq="D")
    frame.loc[50::20, ["y", "a"]] *= 3
    assert replay(frame).summary["experts"]["a"]["wild"] == 1


@pytest.mark.parametrize("value", [0, 1e12])
def test_a_vendors_bad_day_is_wild_and_no_feature(value):
    frame, rows = demand(35).drop(columns="temperature"), range(END, END + 24)
    result, blank = (forecast(spoiled(frame, rows, to, "vendor"), forecasts="vendor") for to in (value, np.nan))
    assert_frame_equal(result.forecasts, blank.forecasts)
    assert result.summary["experts"]["vendor"]["wild"] == 24


def test_rankings_leave_out_an_outcome_that_was_never_confirmed():
    frame, rows = log_frame(freq="D"), range(100, 101)
    result, blank = (replay(spoiled(frame, rows, to), oracles=True).summary for to in (1e12, np.nan))
    assert result["regret"] == blank["regret"] | {"bounds": {}}  # no bound covers a limited outcome
    for key in "experts", "oracles", "mae":
        assert json.dumps(result[key]) == json.dumps(blank[key])
    assert [one["value"] for one in result["set_aside"]["values"]] == [1e12]


@pytest.mark.parametrize("code", [-999, -99.99, 9999, 99999999])
@pytest.mark.parametrize("column", ["y", "temperature"])
def test_nines_are_missing(code, column):
    frame, rows = demand(8), range(50, 120)
    given, blank = (spoiled(frame, rows, to, column) for to in (code, np.nan))
    result = forecast(given, known="temperature")
    assert_frame_equal(result.forecasts, forecast(blank, known="temperature").forecasts)
    assert any(f"{code} in '{column}' is taken as missing" in note for note in result.notes)


def test_missing_names_other_codes_or_none():
    frame = spoiled(spoiled(load(8), range(50, 52), -999), range(60, 63), -1)
    rounds = [forecast(frame, missing=missing).summary["rounds"] for missing in ("none", None, -1, "-999,-1")]
    assert [rounds[0] - count for count in rounds] == [0, 2, 3, 5]
    with pytest.raises(InputError, match="--missing takes numbers"):
        forecast(frame, missing="NA")


@pytest.mark.parametrize(("code", "missing"), [(-999, None), (-1, [-1])])
def test_codes_are_missing_in_the_callback(code, missing):
    frame, rows = load(8), range(50, 120)
    pipe = Pipeline(time="time", missing=missing)
    for row in spoiled(frame, rows, code).to_dict("records"):
        pipe(row)
    assert pipe.summary()["mae"] == pytest.approx(forecast(spoiled(frame, rows, np.nan)).summary["mae"])
    assert pipe.summary()["missing_codes"] == {"y": [code]}
