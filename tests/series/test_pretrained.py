"""When pretrained models are asked, and what they are shown. tests/foundation has real ones."""

import sys
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from aggregator import InputError, Pipeline, forecast
from experts.pretrained import Pretrained
from experts.specs import is_built_in

BATCHES = []


@dataclass(frozen=True)
class Drift(Pretrained):
    """Goes on from the last value by its last change, and notes each batch."""

    model: str = "drift"

    def load(self):
        return None

    def _paths(self, prompts, reach, mean):
        BATCHES.append(prompts)
        if self.model == "broken":
            raise RuntimeError("out of memory")
        ends = np.array([prompt.history[-2:] for prompt in prompts])
        return ends[:, -1:] + (ends[:, -1:] - ends[:, :1]) * np.arange(1, reach + 1)


@pytest.fixture(autouse=True)
def asked():
    """Counts the prompts since it was last called."""
    BATCHES.clear()

    def count():
        prompts = sum(map(len, BATCHES))
        BATCHES.clear()
        return prompts

    return count


def days(count, seed=0):
    y = 100 + np.random.default_rng(seed).normal(size=200).cumsum()
    return pd.DataFrame({"time": pd.date_range("2024", periods=count), "y": y[:count]})


def run(rows, model=None, **options):
    experts = {"last": lambda history: history[-1], "drift": model or Drift(issues=3)}
    return forecast(rows, "y", **{"horizon": 2, "experts": experts} | options)


def test_it_starts_near_the_end_and_is_asked_across_origins():
    rows = days(40)
    result, y = run(rows, Drift(issues=3, context=32)), rows["y"].to_numpy()
    assert [[len(prompt.history) for prompt in batch] for batch in BATCHES] == [[32, 32, 32]]
    assert result.ledger["drift"].notna().sum() == 4
    expected = [y[t] + lead * (y[t] - y[t - 1]) for t in (35, 37) for lead in (1, 2)]
    np.testing.assert_allclose(result.ledger["drift"][-4:], expected)


def test_a_panel_is_asked_across_series_whatever_the_jobs():
    rows = pd.concat([days(12, seed).assign(series=f"s{seed}") for seed in range(5)])
    result = run(rows, Drift())
    assert [len(batch) for batch in BATCHES] == [15]
    pd.testing.assert_frame_equal(run(rows, Drift(), jobs=2).forecasts, result.forecasts, check_exact=True)


def test_it_sees_covariates_up_to_the_last_target_and_no_wild_value():
    rows = days(62).assign(deal=np.arange(62) % 2)
    rows.loc[50, "y"], rows.loc[60:, "y"] = 1e9, np.nan
    run(rows, Drift(issues=1), known="deal")
    [[prompt]] = BATCHES
    np.testing.assert_allclose(prompt.covariates, [[-1, 1] * 31])
    assert len(prompt.history) == 60
    assert prompt.history.max() < 4


@pytest.mark.parametrize("event", ["none", "revision", "lost cache", "other rule"])
def test_stored_forecasts_are_never_computed_again(event, asked, tmp_path, monkeypatch):
    state, rows, options = tmp_path / "db", days(60), {}
    run(rows[:40], state=state)
    assert asked() == 3
    if event == "revision":
        rows.loc[5, "y"] += 1
    elif event == "lost cache":
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "empty"))
    elif event == "other rule":
        options = {"rule": "boa"}
    resumed = run(rows, state=state, **options)
    assert asked() == 10
    fresh = run(rows, Drift(issues=13), **options)
    np.testing.assert_allclose(resumed.next["forecast"], fresh.next["forecast"], rtol=1e-12)


def test_one_that_joins_a_state_starts_near_its_end(asked, tmp_path):
    run(days(40), experts={"last": lambda history: history[-1]}, state=tmp_path / "db")
    joined = run(days(42), state=tmp_path / "db")
    assert asked() == 3
    np.testing.assert_allclose(joined.next["forecast"], run(days(42)).next["forecast"], rtol=1e-12)


def test_one_that_has_stored_nothing_yet_is_spared_the_whole_past(asked, tmp_path):
    run(days(40), experts={"last": lambda history: history[-1]}, state=tmp_path / "db")
    run(days(40), state=tmp_path / "db")
    revised = days(42)
    revised.loc[5, "y"] += 1
    asked()
    run(revised, state=tmp_path / "db")
    assert asked() == 3


def test_row_by_row_it_takes_part_in_every_issue_and_outlasts_a_correction(asked):
    rows, pipe = days(30), Pipeline(horizon=2, experts={"last": lambda history: history[-1], "drift": Drift(issues=1)})
    called = [one.forecast for row in rows.to_dict("records") for one in pipe(row)]
    assert asked() == 15
    np.testing.assert_allclose(called, run(rows, Drift(issues=15)).forecasts["forecast"])
    asked()
    pipe({"time": rows["time"][28], "y": rows["y"][28] + 1e-7})
    np.testing.assert_allclose([one.forecast for one in pipe.forecast()], called[-2:])
    assert asked() == 0


def test_a_model_that_raises_is_absent_and_counted():
    result = run(days(40), Drift("broken", issues=3))
    assert result.next["forecast"].notna().all()
    assert result.summary["experts"]["drift"]["raised"] == 6
    assert result.summary["experts"]["drift"]["error"] == "RuntimeError: out of memory"


@pytest.mark.parametrize("name", ["chronos", "timesfm"])
def test_without_the_extra_one_message_says_how_to_install_it(name, monkeypatch):
    monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(InputError, match=r'pip install "\.\[foundation\]"'):
        forecast(days(10), experts=[name])


def test_only_the_makers_models_count_as_built_in():
    assert all(map(is_built_in, ["chronos", "chronos:issues=2,model=amazon/chronos-bolt-small", "kalman:prior=1"]))
    others = "/srv/model", "someone/chronos-2", "amazon/chronos-2/../../x", "amazon/chronos-2|s3://bucket"
    assert not any(is_built_in(f"chronos:model = {model}") for model in others)
