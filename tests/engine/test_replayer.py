import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from samples import log_frame

from aggregator import Aggregator, replay


def by_hand(frame, known_rows):
    """Forecasts where row t is combined knowing the outcomes of the first `known_rows(t)` rows."""
    mix, learned, forecasts = Aggregator("mlpol"), 0, []
    for t, row in enumerate(frame[list("abcd")].to_dict("records")):
        while learned < known_rows(t):
            mix.update(frame["y"][learned], key=learned)
            learned += 1
        forecasts.append(mix.predict(row, key=t))
    return forecasts


@pytest.mark.parametrize(
    ("freq", "options", "known_rows"),
    [
        ("D", {}, lambda t: t),
        ("5min", {}, lambda t: t),
        ("h", {}, lambda t: t // 24 * 24),
        ("h", {"block": 1}, lambda t: t),
        ("h", {"block": 7}, lambda t: t // 7 * 7),
        ("h", {"block": "1d", "stamps": "end"}, lambda t: t and (t - 1) // 24 * 24 + 1),
        ("h", {"block": "1d", "delay": "14h"}, lambda t: t // 24 * 24 - 14),
        ("h", {"delay": 3}, lambda t: t - 3),
        ("MS", {"delay": 2}, lambda t: t - 2),
        ("MS", {"delay": "1q"}, lambda t: t - 3),
        ("D", {"delay": -5}, lambda t: t),
    ],
)
def test_each_row_knows_exactly_the_outcomes_that_the_timing_says(freq, options, known_rows):
    frame = log_frame(freq=freq, absent=0.1)
    frame.loc[[20, 21], "y"] = np.nan
    assert_array_equal(replay(frame, rule="mlpol", **options).forecasts["forecast"], by_hand(frame, known_rows))


def test_an_origin_column_says_what_was_known_and_output_keeps_the_order_of_the_input():
    frame = log_frame(freq="D")
    frame["cutoff"] = frame["time"] - pd.Timedelta("3D")
    shuffled = frame.sample(frac=1, random_state=0)
    issued = replay(shuffled, rule="mlpol").forecasts
    assert_array_equal(issued["forecast"], np.array(by_hand(frame, lambda t: t - 2))[shuffled.index])


def test_rows_that_share_a_time_are_issued_together():
    frame = log_frame(freq="D")
    frame["time"] = frame["time"].to_numpy()[frame.index // 5]
    assert_array_equal(replay(frame, rule="mlpol").forecasts["forecast"], by_hand(frame, lambda t: t // 5 * 5))


def test_blocks_of_a_day_follow_the_local_clock():
    frame = log_frame(96).assign(time=pd.date_range("2024-03-30", periods=96, freq="h", tz="Europe/Paris"))
    issued = replay(frame, rule="mlpol", block="1d").forecasts["forecast"]
    assert_array_equal(issued, by_hand(frame, lambda t: max(s for s in (0, 24, 47, 71, 95) if s <= t)))


def test_ids_and_our_own_columns_are_no_experts():
    frame = log_frame().assign(id=1.0, hour=2.0, forecast=3.0, lo_80=4.0, store_id=5.0, id_20=100.0, note="text")
    assert list(replay(frame, rule="mean", ignore="B").weights) == ["a", "c", "d", "id_20"]


def test_a_ledger_keeps_experts_whose_names_look_like_ids():
    frame = log_frame().rename(columns={"a": "week", "b": "vendor_id"})
    ledger = replay(frame, rule="mlpol", forecasts="week,vendor_id").ledger
    assert_array_equal(replay(ledger, rule="mlpol").forecasts["forecast"], ledger["forecast"])


def test_further_rules_get_a_column_each():
    frame = log_frame()
    result = replay(frame, rule=["mlpol", "auto"])
    alone = replay(frame, rule="auto")
    assert list(result.forecasts) == ["time", "y", "forecast", "auto"]
    assert_array_equal(result.forecasts["auto"], alone.forecasts["forecast"])
    assert result.summary["rivals"]["auto"]["mean_loss"] == pytest.approx(alone.summary["mean_loss"])


def test_the_comparison_gives_each_rule_its_own_loss():
    frame = log_frame(absent=0.1)
    summary = replay(frame).summary
    compared = {rule["name"]: rule for rule in summary["comparison"]}
    for name in "auto", "squint", "median":
        assert compared[name]["mean_loss"] == pytest.approx(replay(frame, rule=name).summary["mean_loss"])
    assert compared["auto"]["p_value"] < 0.05
    assert len(summary["oracles"]) == 4
    assert "oracles" not in replay(frame, rule="auto").summary


def test_a_joined_vendor_counts_as_of_each_origin():
    frame = log_frame(72)
    midnight = frame["time"].dt.normalize()
    versions = pd.concat(
        pd.DataFrame({"issue_time": midnight + pd.Timedelta(hours=hour), "time": frame["time"], "vendor": 100.0 + hour})
        for hour in (-9, -2, 1)
    )
    assert set(replay(frame, join=versions, rule="mean").ledger["vendor"]) == {98}


def test_joined_forecasts_beyond_the_log_are_named():
    frame = log_frame(72)
    vendor = frame[["time", "a"]].rename(columns={"a": "vendor"})
    assert "later values of 'vendor' are not combined" in " ".join(replay(frame[:60], join=vendor, rule="mean").notes)
    assert "not combined" not in " ".join(replay(frame, join=vendor, rule="mean").notes)


def test_auto_soon_follows_an_expert_that_outclasses_the_rest_but_not_its_glitch():
    rng, hours = np.random.default_rng(1), np.arange(24 * 32)
    y = 1000 + 200 * np.sin(hours / 4)
    X = y[:, None] + rng.normal(size=(len(y), 6)) * [5, 60, 60, 60, 60, 60]
    X[-19, 0] = 0
    frame = pd.DataFrame(X, columns=list("abcdef")).assign(y=y, time=pd.date_range("2024", periods=len(y), freq="h"))
    errors = replay(frame, rule="auto").forecasts["forecast"].to_numpy() - y
    assert errors[72:240].std() < 8
    assert abs(errors[-19]) < 200


def test_the_explanation_shows_clipping():
    frame = log_frame(freq="D")
    frame[list("abcd")] = (frame[list("abcd")] - 85).clip(lower=0)
    rows = replay(frame.assign(y=(frame["y"] - 95).clip(lower=0)), rule="auto").explanation
    assert rows["forecast"].min() >= 0
    assert (rows["forecast"] - rows["clipped"]).min() < 0
    assert not replay(frame, rule="mlpol").explanation["clipped"].any()


def quantile_log(times=60):
    rng, levels = np.random.default_rng(0), {0.9: 1.28, 0.1: -1.28, 0.5: 0.0}
    rows = [
        {"time": time, "quantile": tau, "y": y, "good": 50 + 5 * z, "wide": 50 + 20 * z, "crossed": 50 - 30 * z}
        for time, y in zip(pd.date_range("2024-01-06", periods=times, freq="7D"), rng.normal(50, 5, times), strict=True)
        for tau, z in levels.items()
    ]
    return pd.DataFrame(rows)


@pytest.mark.parametrize("rule", ["auto", "boa", "mean"])
def test_quantiles_never_cross_and_are_scored_by_level(rule):
    frame = quantile_log()
    result = replay(frame, quantile="quantile", rule=rule)
    issued, summary = result.forecasts, result.summary
    assert issued["quantile"].tolist() == frame["quantile"].tolist()
    assert (issued.pivot(index="time", columns="quantile", values="forecast").diff(axis=1).iloc[:, 1:] >= 0).all(
        axis=None
    )
    error = issued["y"] - issued["forecast"]
    pinball = np.maximum(issued["quantile"] * error, (issued["quantile"] - 1) * error)
    assert summary["mean_loss"] == pytest.approx(pinball.mean())
    assert (summary["rounds"], summary["scored"]) == (60, 180)
    assert summary["weighted_interval_score"] == pytest.approx(2 * pinball.mean())
    assert summary["quantiles"]["0.9"]["coverage"] == (error[issued["quantile"] == 0.9] <= 0).mean()


def test_the_levels_of_a_time_do_not_see_its_outcome():
    frame = quantile_log()
    changed = frame.assign(y=frame["y"].where(frame.index < 90, 0))
    one, other = (replay(log, quantile="quantile", rule="auto").forecasts["forecast"] for log in (frame, changed))
    assert_array_equal(one[:93], other[:93])


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (log_frame()[["time", "y"]], {}, "no column of forecasts"),
        (log_frame(), {"ignore": "z"}, "has no column 'z'"),
        (log_frame(), {"block": 0}, "at least 1"),
        (log_frame(), {"rule": "hedge:eta=-1"}, "eta must be a positive number"),
        (pd.concat([quantile_log()] * 2), {}, "twice"),
        (quantile_log(), {"loss": "square"}, "pinball"),
    ],
)
def test_mistakes_are_named(frame, options, message):
    with pytest.raises(ValueError, match=message):
        replay(frame, **options)


def test_each_lead_of_each_level_may_learn_apart():
    days = pd.date_range("2024-01-01", periods=30)
    rows = [
        {"origin": day, "time": day + pd.Timedelta(days=lead), "quantile": tau, "y": 10, "a": 11 - lead, "b": 8 + lead}
        for day in days
        for lead in (1, 2)
        for tau in (0.2, 0.8)
    ]
    issued = replay(pd.DataFrame(rows), rule="ftl:per_lead=true").forecasts
    assert issued["forecast"][-4:].tolist() == [10] * 4


def test_a_delay_of_no_length_is_no_delay():
    found, expected = (replay(log_frame(), rule="boa", delay=delay) for delay in ("0h", 0))
    assert found.summary == expected.summary
