"""Real pretrained models, from the hub. `make test-foundation` runs these, and plain tests leave them out."""

import numpy as np
import pandas as pd
import pytest
import torch
from chronos import BaseChronosPipeline
from huggingface_hub import snapshot_download

from aggregator import InputError, forecast

BOLT = "amazon/chronos-bolt-small"


def hours(count=24 * 20, seed=0):
    y = 50 + 10 * np.sin(np.arange(count) * np.pi / 12) + np.random.default_rng(seed).normal(size=count)
    return pd.DataFrame({"time": pd.date_range("2024", periods=count, freq="h"), "y": y})


def alone(rows, spec, **options):
    options = {"default_experts": False, "rule": "mean", "loss": "absolute"} | options
    return forecast(rows, "y", experts=[spec], **options).next["forecast"].to_numpy()


def test_the_median_is_that_of_the_makers_package_from_the_hub_or_a_folder():
    rows = hours()
    quantiles, _ = BaseChronosPipeline.from_pretrained(BOLT).predict_quantiles(torch.tensor(rows["y"]), 24, [0.5])
    for model in BOLT, snapshot_download(BOLT):
        np.testing.assert_allclose(alone(rows, f"chronos:model={model},issues=2"), quantiles.ravel(), rtol=1e-4)


def test_forecasts_follow_the_unit_and_the_level():
    rows, spec = hours(), f"chronos:model={BOLT},issues=1"
    plain = alone(rows, spec)
    np.testing.assert_allclose(alone(rows.assign(y=rows["y"] * 1e-9), spec) * 1e9, plain, rtol=1e-4)
    np.testing.assert_allclose(alone(rows.assign(y=rows["y"] + 1e9), spec) - 1e9, plain, rtol=1e-4)


def test_under_square_loss_it_aims_above_the_median_of_skewed_values():
    rows = hours().assign(y=np.random.default_rng(0).exponential(size=480))
    median, mean = (alone(rows, f"chronos:model={BOLT},issues=1", loss=loss).mean() for loss in ("absolute", "square"))
    assert abs(median - np.log(2)) < 0.15
    assert abs(mean - 1) < 0.15


def test_on_the_command_line_it_joins_the_pool_of_a_panel(cli, tmp_path):
    pd.concat([hours(96 + 24 * k, k).assign(series=f"s{k}") for k in range(3)]).to_csv(tmp_path / "in.csv", index=False)
    summary = cli(f"run in.csv --expert chronos:model={BOLT} --json").json
    assert summary["weights"][f"chronos:model={BOLT}"] > 0.05


def test_chronos_2_takes_covariates():
    deal = 1.0 * (np.random.default_rng(0).random(240) < 0.3)
    rows = hours(240).assign(deal=deal, y=lambda rows: rows["y"] + 40 * deal)
    given = rows.assign(y=rows["y"].where(rows.index < 216))
    assert np.abs(alone(given, "chronos:issues=1", known="deal") - rows["y"][216:]).mean() < 3


@pytest.mark.parametrize("loss", ["absolute", "square"])
def test_timesfm_follows_a_daily_cycle(loss):
    rows = hours(240)
    assert np.abs(alone(rows[:216], "timesfm:issues=2", loss=loss) - rows["y"][216:]).mean() < 1.5


def test_a_model_that_cannot_be_loaded_is_named(tmp_path):
    with pytest.raises(InputError, match="chronos cannot load"):
        alone(hours(), f"chronos:model={tmp_path}")
