"""scikit-learn's regressors and statsforecast's models as experts."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import Ridge

from aggregator import InputError, Pipeline, forecast
from experts import Refitted

FITS = []


class Spy(BaseEstimator):
    def fit(self, x, y):
        FITS.append(len(x))
        return self

    def predict(self, x):
        return np.zeros(len(x))


class Broken(Spy):
    def fit(self, x, y):
        raise ValueError("no way")


def sales(count=400, seed=0):
    """A deal adds 30, which no forecaster of the past alone can tell. The noise has a mean size of 0.8."""
    random = np.random.default_rng(seed)
    deal = 1.0 * (random.random(count) < 0.3)
    y = 100 + 30 * deal + random.normal(size=count)
    return pd.DataFrame({"time": pd.date_range("2024", periods=count), "deal": deal, "y": y})


def shops():
    return pd.concat([sales(30, seed).assign(series=f"s{seed:02}") for seed in range(40)], ignore_index=True)


def ledger(rows, model, **options):
    return forecast(rows, "y", known="deal", experts={"mine": model}, rule="mean", **options).ledger


def test_a_regressor_learns_from_our_features_and_stays_unfitted():
    model = Ridge()
    late = ledger(sales(), model, horizon=2)[-100:]
    assert (late["mine"] - late["y"]).abs().mean() < 2.5
    assert not hasattr(model, "coef_")


def test_lightgbm_learns_and_prints_nothing_among_the_forecasts(capsys):
    late = ledger(sales(), pytest.importorskip("lightgbm").LGBMRegressor(n_jobs=1), horizon=2)[-100:]
    assert (late["mine"] - late["y"]).abs().mean() < 4  # 12.6 without the deals
    assert not capsys.readouterr().out


@pytest.mark.parametrize(
    ("schedule", "fits"), [({}, [32, 40, 50, 62, 77, 96]), ({"every": 25, "window": 60}, [32, 57, 60, 60])]
)
def test_it_is_fitted_on_a_schedule(schedule, fits):
    FITS.clear()
    ledger(sales(120), Refitted(Spy(), **schedule), horizon=1)
    assert fits == FITS


def test_an_unseeded_model_gives_the_same_row_by_row():
    rows, model = sales(70), ExtraTreesRegressor(3)
    pipe = Pipeline(horizon=1, experts={"mine": model}, rule="mean")
    called = [one.forecast for row in rows.to_dict("records") for one in pipe(row)]
    whole = forecast(rows, "y", horizon=1, experts={"mine": model}, rule="mean").forecasts["forecast"]
    assert whole.notna().sum() > 20
    np.testing.assert_array_equal(called, whole)


def test_in_a_panel_it_learns_from_all_series_what_none_shows_alone():
    shared = ledger(shops(), Ridge(), horizon=2)
    late = shared[shared["time"] > "2024-01-24"]
    assert (late["mine"] - late["y"]).abs().mean() < 7  # 12.6 without the deals
    pd.testing.assert_frame_equal(ledger(shops(), Ridge(), horizon=2, jobs=2), shared)
    assert ledger(shops(), Refitted(Ridge(), shared=False), horizon=2)["mine"].isna().all()


@pytest.mark.parametrize("rows", [sales(60), shops()], ids=["alone", "shared"])
def test_a_fit_that_raises_is_counted(rows):
    result = forecast(rows, "y", horizon=2, experts={"mine": Broken(), "last": lambda history: history[-1]})
    assert result.summary["experts"]["mine"]["raised"] > 0
    assert result.summary["experts"]["mine"]["error"] == "ValueError: no way"
    assert result.next["forecast"].notna().all()


def test_a_bad_schedule_is_refused():
    with pytest.raises(InputError, match="every is 0"):
        Refitted(Ridge(), every=0)
    with pytest.raises(InputError, match="not a str"):
        Refitted("ridge")


@pytest.mark.parametrize("name", ["AutoETS", "SeasonalNaive", "SeasonalExponentialSmoothingOptimized"])
def test_a_statsforecast_model_gives_its_own_forecast(name):
    model, rows = getattr(pytest.importorskip("statsforecast.models"), name)(season_length=7), sales(56)
    result = forecast(rows, "y", horizon=7, experts={"mine": Refitted(model, every=1)}, rule="mean")
    np.testing.assert_allclose(result.next["forecast"], model.forecast(rows["y"].to_numpy(), 7)["mean"], rtol=1e-3)
    assert not result.summary["experts"]["mine"]["raised"]


def test_a_statsforecast_model_gets_the_covariates_that_it_can_use():
    late = ledger(sales(200), pytest.importorskip("statsforecast.models").ARIMA((1, 0, 0)), horizon=5)[-100:]
    assert (late["mine"] - late["y"]).abs().mean() < 1.2
