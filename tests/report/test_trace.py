import pickle

import numpy as np
import pandas as pd
import pytest
from samples import log_of_forecasts
from traced import HOUR, HOURLY, traced

from aggregator.core.mixer import Mixer
from aggregator.report import Trace, tables
from streams.time.clock import Clock, Span


def test_buckets_hold_the_sums_of_whole_days():
    X, y = log_of_forecasts(24 * 300, absent=0.2)
    trace, rounds = traced(X, y, horizon=24, chunk=77)
    assert trace.width == 24 * HOUR
    assert trace.buckets["loss"] == pytest.approx(np.nansum(rounds.head["loss"].reshape(-1, 24), axis=1))
    assert (trace.buckets["absent"] == np.isnan(X).reshape(300, 24, -1).sum(axis=1)).all()
    assert trace.buckets["regret"].sum(axis=0) == pytest.approx(list(trace.mixer.regret().experts.values()))
    assert trace.profiles["lead"].keys.tolist() == list(range(1, 25))
    assert (trace.recent.head["y"] == y[-400:]).all()


def test_size_does_not_grow_and_chunks_do_not_matter():
    X, y = log_of_forecasts(60_000)
    whole, pieces = (traced(X, y, chunk=chunk, horizon=24, clock=HOURLY)[0] for chunk in (60_000, 999))
    assert len(pickle.dumps(pieces)) < 600_000
    for name, sums in whole.buckets.sums.items():
        np.testing.assert_allclose(pieces.buckets[name], sums, atol=1e-6)
    worst = [tables(trace.mixer.summary(), trace)[1] for trace in (whole, pieces)]
    assert worst[0]["opens"]
    assert worst[0] == worst[1]


def test_buckets_and_profiles_follow_the_local_clock():
    X, y = log_of_forecasts(24 * 300)
    trace, rounds = traced(X, y, horizon=24, clock=Clock(Span(HOUR), "America/New_York"))
    local = pd.to_datetime(rounds.head["time"], unit="us", utc=True).tz_convert("America/New_York")
    losses = pd.Series(np.where(rounds.head["suspect"], 0, rounds.head["loss"]))
    assert trace.buckets["loss"] == pytest.approx(losses.groupby(local.date).sum().to_numpy())
    for name, keys in ("hour", local.hour), ("weekday", local.day_of_week), ("month", local.month):
        assert trace.profiles[name]["loss"] == pytest.approx(losses.groupby(keys).sum().to_numpy())


@pytest.mark.parametrize("horizon", [1, 24, 48])
def test_the_seasonal_naive_forecast_uses_only_what_was_known(horizon):
    X, y = log_of_forecasts(4800)
    rows = np.arange(4800)
    earlier = rows - 24 * (1 + rows % horizon // 24)
    trace, _ = traced(X, y, horizon=horizon, clock=HOURLY, chunk=50, guards=False)
    count, _, _, theirs = trace.buckets["duels"][:, 0].sum(axis=0)
    assert (count, theirs) == pytest.approx(((earlier >= 0).sum(), ((y - y[earlier])[earlier >= 0] ** 2).sum()))


def test_an_outcome_that_is_restored_counts():
    whole, rounds = traced(*log_of_forecasts(3000), guards=False)
    rounds.head["serial"], trace = np.arange(3000), Trace(whole.mixer)
    doubted = rounds.copy()
    doubted.head["suspect"][-5:] = 1
    trace.add(doubted)
    trace.add(rounds.part(0, 0), amended=rounds.part(2995))
    assert trace.has_scores
    assert (trace.buckets["sound"].sum(), trace.suspects) == (3000, {})


def test_rounds_without_times_and_an_expert_that_joins():
    mixer = Mixer("mean")
    trace = Trace(mixer)
    for names in "a", "a", "ab":
        mixer.enrol(names)
        rounds = mixer.blank(1)
        rounds.given[:], rounds.head["y"] = 1.0, 2.0
        mixer.advance(rounds, np.array([0, ~0]))
        trace.add(rounds)
        trace.flush()
    assert trace.recent.head["time"].tolist() == [0, 1, 2]
    assert trace.buckets["absent"].tolist() == [[0, 1], [0, 1], [0, 0]]


def test_overlapping_leads_keep_the_first_and_the_last_issue():
    trace, rounds = traced(*log_of_forecasts(3000), horizon=5)
    head = rounds.head
    head["origin"] = np.arange(3000) // 5
    head["time"] = head["origin"] + head["lead"]
    overlapping = Trace(trace.mixer)
    overlapping.add(rounds)
    overlapping.flush()
    recent = overlapping.recent.head
    assert set((recent["time"] - recent["origin"])[:-10].tolist()) == {1, 5}
    assert len(set(recent["time"].tolist())) == 400
