import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from aggregator.cli import app
from aggregator.portfolio.tuning.settings import Range, tunable

MODELS = """
from river import linear_model, preprocessing, time_series
smooth = time_series.HoltWinters(alpha=0.9)
piped = preprocessing.StandardScaler() | linear_model.LinearRegression(l2=0.5)
def last(history): return history[-1]
"""


def write(y):
    pd.DataFrame({"time": pd.date_range("2024-01-01", periods=len(y)), "y": y}).to_csv("daily.csv", index=False)


def weekly(days=280):
    return 100 + 20 * (np.arange(days) % 7) + 5 * np.random.default_rng(0).standard_normal(days)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("models.py").write_text(MODELS)
    write(weekly())


def command(line):
    return CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)


def tune(options=""):
    return json.loads(command(f"tune daily.csv --horizon 7 --budget 120 --json {options}").stdout)


def test_a_steady_series_gets_slower_rates_and_a_lower_loss_later():
    found = tune("--expert holtwinters:alpha=0.7")
    assert found["improved"] and found["settings"]["alpha"] < 0.4
    assert found["later"]["tuned"] < 0.9 * found["later"]["untuned"]
    assert (found["later"]["start"], found["later"]["forecasts"]) == ("2024-07-29", 70)


def test_later_data_has_no_part_in_the_choice():
    before = tune()
    write(weekly() * np.where(np.arange(280) < 210, 1, 3))
    after = tune()
    assert (after["settings"], after["past"]) == (before["settings"], before["past"])
    assert after["later"] != before["later"]


def test_run_takes_the_printed_expert_and_has_the_same_loss():
    y = weekly()
    y[[30, 31, 250]] = np.nan
    write(y)
    found = tune("--loss absolute")
    printed = command("tune daily.csv --horizon 7 --budget 120 --loss absolute").stdout
    command(f"run daily.csv --horizon 7 --rule mean --no-default-experts --ledger ledger.csv {printed}")
    ledger = pd.read_csv("ledger.csv").query("time >= '2024-07-29'")
    assert (ledger[found["expert"]] - ledger.y).abs().mean() == pytest.approx(found["later"]["tuned"])


def test_settings_that_are_no_better_are_not_taken():
    found = tune("--expert holtwinters:beta=0.1 --range alpha=0.9:1")
    assert (found["improved"], found["expert"]) == (False, "holtwinters:beta=0.1,alpha=0.3")
    assert found["later"]["tuned"] == found["later"]["untuned"]


def test_a_users_river_model_is_tuned_by_a_line_for_their_file():
    Path("daily.csv").write_text("y\n" + "\n".join(map(str, np.random.default_rng(0).normal(50, 1, 300))))
    found = tune("--expert models.py:smooth")
    Path("models.py").write_text(MODELS + found["definition"])
    assert tunable(found["expert"]).ranges["alpha"].start == found["settings"]["alpha"] < 0.4


def test_a_pipelines_last_step_is_tuned():
    expert = tunable("models.py:piped")
    assert list(expert.ranges) == ["l2"]
    assert expert.make({"l2": 0.1})["LinearRegression"].l2 == 0.1


@pytest.mark.parametrize("span", [Range(0.3, 0.001, 1), Range(0.0, 0, 1), Range(5, 1, 12), Range(0.5, -2, 2)])
def test_positions_cover_a_range(span):
    values = [span.value(position) for position in (0, span.position(span.start), 1)]
    assert values == [span.low, span.start, span.high]
    assert {type(value) for value in values} == {type(span.start)}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--expert naive", "no settings to tune"),
        ("--expert holtwinters:alpha=0.1|0.2", "one at a time"),
        ("--expert models.py:last", "family or a river model"),
        ("--range alpha", "NAME=LOW:HIGH"),
        ("--range delta=0:1", "no setting 'delta'"),
        ("--range alpha=0:2", "must lie within"),
        ("--range alpha=0.5:0.1", "lower one first"),
        ("--holdout 1", "share of the series"),
        ("--holdout 0.95", "give a longer series"),
        ("--known y", "give away the outcome"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        tune(options)


def test_a_wild_value_counts_as_a_blank_one():
    found = []
    for fault in 1e6, np.nan:
        y = weekly()
        y[[100, 250]] = fault
        write(y)
        found.append(tune("--budget 40"))
    assert found[0] == found[1]
    y[100] = 1e6
    write(y)
    assert "set aside 1 of the outcomes" in command("tune daily.csv --budget 10").stderr
    assert tune("--budget 10 --no-guards")["past"]["untuned"] > 1e6
