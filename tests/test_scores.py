import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from utilsforecast import losses

from aggregator import Pipeline, forecast, replay

EXPERTS = {"last": lambda history: history[-1], "mean": lambda history: float(np.mean(history[-6:]))}


def months(count=48, names="ab"):
    rng, times = np.random.default_rng(0), pd.date_range("2020-01-01", periods=count, freq="MS")
    frames = [pd.DataFrame({"series": name, "time": times, "y": rng.gamma(9, 3, count)}) for name in names]
    return pd.concat(frames, ignore_index=True).assign(vendor=27.0)


def test_a_log_by_hand():
    log = pd.DataFrame({"y": [10.0, 14, 12, 20], "a": [11.0, 12, 12, 15], "b": [13.0, 12, 14, 17]})
    row = replay(log.assign(vendor=[None, 15, 15, None]), rule="mean", baseline="vendor").scores.iloc[0]
    # The errors are 2, −2, 1 and −4, and the outcomes change by 4, 2 and 8.
    expected = {"scored": 4, "mae": 2.25, "rmse": 2.5, "mase": 2.25 / (14 / 3), "rmsse": 2.5 / 28**0.5}
    expected |= {"wape": 9 / 56, "bias": -0.75, "plain_mean_mae": 2.25, "vendor_scored": 2, "vendor_wape": 4 / 26}
    assert row[list(expected)].to_dict() == pytest.approx(expected)


def test_each_series_is_scaled_by_its_seasonal_changes_before_the_scores_begin():
    frame = months()
    result = forecast(frame, "y", horizon=3, experts=EXPERTS, baseline="vendor", levels=80, score_from="2023-01-01")
    scores, ledger = result.scores.set_index("series"), result.ledger.query("time >= '2023-01-01'")
    for name, rows in ledger.groupby("series"):
        changes = frame.query("series == @name and time < '2023-01-01'")["y"].diff(12)
        errors = rows["forecast"] - rows["y"]
        assert scores.loc[name, "mase"] == pytest.approx(errors.abs().mean() / changes.abs().mean())
        assert scores.loc[name, "rmsse"] == pytest.approx(((errors**2).mean() / (changes**2).mean()) ** 0.5)
        assert scores.loc[name, "vendor_bias"] == pytest.approx(27 - rows["y"].mean())
        assert scores.loc[name, "coverage_80"] == rows["y"].between(rows["lo_80"], rows["hi_80"]).mean()
    assert scores.loc["overall", "mase"] == pytest.approx(scores["mase"][:2].mean())
    assert scores.loc["overall", "scored"] == 24


def test_a_long_log_and_its_quantiles():
    y = np.random.default_rng(0).normal(size=12_000)
    log = pd.DataFrame({"time": np.arange(y.size).repeat(2), "y": y.repeat(2), "quantile": [0.5, 0.9] * y.size})
    row = replay(log.assign(a=[0.0, 1.0] * y.size), rule="mean").scores.iloc[0]
    loss = np.mean([np.abs(y) / 2, np.maximum(0.9 * (y - 1), 0.1 * (1 - y))])
    assert row["scaled_quantile_loss"] == pytest.approx(loss / np.abs(np.diff(y)).mean())
    assert (row["mae"], row["coverage_q0.9"]) == pytest.approx((np.abs(y).mean(), (y <= 1).mean()))


def test_a_flat_series_has_no_scaled_scores():
    row = forecast(pd.DataFrame({"y": np.zeros(9)}), experts=EXPERTS).summary["scores"]
    assert (row["mae"], row["mase"], row["wape"]) == (0, None, None)


def test_files_state_and_the_callback_agree(tmp_path):
    frame = months()
    expected = forecast(frame, "y", horizon=3)
    forecast(frame.query("time < '2022-02-01'"), "y", horizon=3, state=tmp_path / "db")
    frame.to_csv(tmp_path / "in.csv", index=False)
    line = f"run {tmp_path}/in.csv --target y --horizon 3 --state {tmp_path}/db --scores -"
    written = subprocess.check_output([sys.executable, "-m", "aggregator", *line.split()], text=True)
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(written)), expected.scores, check_dtype=False)
    pipe = Pipeline("y", "time", series="series", horizon=3)
    for row in frame.sort_values("time", kind="stable").to_dict("records"):
        pipe(row)
    assert json.loads(json.dumps(pipe.summary()["scores"])) == pytest.approx(expected.summary["scores"])


def test_a_series_that_has_ended_is_named_and_has_no_next_forecast():
    frame = months(names="abc").query(
        "(series != 'b' or time < '2022-01-01') and (series != 'c' or time < '2023-11-01')"
    )
    result = forecast(frame, "y", horizon=3, experts=EXPERTS)
    assert list(result.summary["ended"]) == ["b"]
    assert result.summary["ended"]["b"].startswith("2021-12")
    assert set(result.next["series"]) == {row["series"] for row in result.summary["next"]} == {"a", "c"}
    assert any("ended long before" in note and "'b'" in note for note in result.notes)


def test_scores_equal_utilsforecasts():
    frame, names = months(), {"series": "unique_id", "time": "ds"}
    result = forecast(frame, "y", horizon=3, experts=EXPERTS, quantiles=[0.1, 0.9], score_from="2023-01-01")
    past, scored = frame.query("time < '2023-01-01'").rename(columns=names), result.ledger.query("time >= '2023-01-01'")
    scored, scale = scored.rename(columns=names), {"seasonality": 12, "train_df": past}
    for name in "mae", "rmse", "mase", "rmsse", "wape", "bias":
        theirs = getattr(losses, name)(scored, ["forecast"], **(scale if name in ("mase", "rmsse") else {}))
        assert result.scores[name][:2].tolist() == pytest.approx(theirs["forecast"].tolist())
    theirs = losses.scaled_mqloss(scored, {"forecast": ["q0.1", "q0.9"]}, np.array([0.1, 0.9]), **scale)
    assert result.scores["scaled_quantile_loss"][:2].tolist() == pytest.approx(theirs["forecast"].tolist())


def hours(count=24 * 30):
    y = 100 + 30 * np.sin(np.arange(count) * np.pi / 12) + np.random.default_rng(0).normal(size=count)
    return pd.DataFrame({"time": pd.date_range("2024-01-01", periods=count, freq="h"), "y": y})


def scale_of(scores):
    return scores["mae"] / scores["mase"]


@pytest.mark.parametrize("fault", [1e6, np.nan])
def test_the_scale_leaves_out_wild_and_blank_outcomes_and_keeps_to_the_season(fault):
    clean, places = hours(24 * 200), [400, 4000]
    frame = clean.assign(y=clean["y"].mask(clean.index.isin(places), fault))
    expected = clean["y"].drop(places).reindex(clean.index).diff(24).abs().mean()
    log = frame.assign(a=clean["y"] + 1, b=clean["y"] - 2)
    pipe = Pipeline("y", "time", experts=EXPERTS)
    for row in frame.to_dict("records"):
        pipe(row)
    for summary in forecast(frame, experts=EXPERTS).summary, replay(log, rule="mean").summary, pipe.summary():
        assert scale_of(summary["scores"]) == pytest.approx(expected)


def test_the_scale_takes_a_confirmed_change_of_level_and_a_correction(tmp_path):
    frame = hours(24 * 60)
    frame.loc[700:, "y"] *= 3
    mistyped = frame.assign(y=frame["y"].mask(frame.index == 1300, frame["y"] + 9))
    forecast(mistyped, experts=EXPERTS, state=tmp_path / "db")
    scores = forecast(frame, experts=EXPERTS, state=tmp_path / "db").summary["scores"]
    assert scale_of(scores) == pytest.approx(frame["y"].diff(24).abs().mean())


@pytest.mark.parametrize(
    ("step", "season"), [("15min", 96), ("D", 7), ("B", 5), ("bh", 8), ("W", 1), ("SMS", 24), ("QS", 4), ("YS", 1)]
)
def test_the_season_follows_the_step(step, season):
    log = hours(200).assign(time=pd.date_range("2001-01-01", periods=200, freq=step), a=100.0)
    scores = replay(log, rule="mean").summary["scores"]
    assert scores["season"] == season
    assert scale_of(scores) == pytest.approx(log["y"].diff(season).abs().mean())


def test_a_wild_outcome_leaves_a_young_series_intervals_as_a_blank_one_does():
    def widths(fault):
        frame = hours(24 * 7)
        frame.loc[60, "y"] = fault
        return forecast(frame, experts=EXPERTS, levels=80).forecasts.eval("hi_80 - lo_80")[72:].tolist()

    assert widths(1e6) == pytest.approx(widths(np.nan))


def test_times_that_are_numbers_are_ordered_as_numbers_across_series():
    frame = pd.concat([hours(n).assign(time=range(n), series=name) for name, n in (("a", 99), ("b", 120))])
    frame["y"] = frame["y"].mask(frame["time"].isin([90, 110]), 1e6)
    summary = forecast(frame, "y", experts=EXPERTS).summary
    assert summary["newest_outcome"] == "119"
    assert [one["time"] for one in summary["set_aside"]["values"]] == ["90", "90", "110"]


def test_many_series_say_that_their_last_period_is_unfinished():
    frame = pd.concat([hours(24 * 9 - 5).assign(series=name) for name in "ab"])
    result = forecast(frame, "y", step="1d", resample="sum", experts=EXPERTS)
    assert "'a', 'b' is unfinished" in result.summary["unfinished"]
    assert result.summary["unfinished"] in result.notes
