from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from panels import EXPERTS, hub, panel, read

from aggregator import replay

CROSS_VALIDATION = Path(__file__).with_name("statsforecast_cv.csv")


def test_a_frame_from_statsforecast_needs_no_options():
    frame = pd.read_csv(CROSS_VALIDATION, dtype={"unique_id": str}, parse_dates=["ds", "cutoff"])
    result = replay(CROSS_VALIDATION)
    assert list(result.weights) == ["Naive", "SeasonalNaive", "HistoricAverage"]
    assert result.forecasts[["series", "time", "origin"]].values.tolist() == frame.iloc[:, :3].values.tolist()
    day = pd.Timestamp("2024-02-16")
    changed = replay(frame.assign(y=frame["y"].where(frame["ds"] != day, frame["y"] * 1.5))).forecasts["forecast"]
    assert (~np.isclose(changed, result.forecasts["forecast"], rtol=1e-12) == (frame["cutoff"] >= day)).all()


def lengthened(log):
    return log.melt([name for name in log if name not in EXPERTS], var_name="model", value_name="forecast").dropna()


def test_a_long_log_may_have_units_totals_and_either_spelling_of_an_accent(tmp_path):
    rows = ["time,model,y,forecast", ",,MW,MW", "1,\u00e9,5,4", "1,b,5,8", "2,e\u0301,6,5", "2,b,6,9", "Total,,22,26"]
    (tmp_path / "long.csv").write_text("\n".join(rows), encoding="utf-8")
    result = replay(tmp_path / "long.csv", rule="mean")
    assert result.ledger[["y", "forecast", "\u00e9", "b"]].values.tolist() == [[5, 6, 4, 8], [6, 7, 5, 9]]
    assert "passed over rows that have neither a 'model' nor a time" in result.notes


@pytest.mark.parametrize("names", [{}, {"model": "who", "forecast": "said"}])
def test_a_long_log_is_the_wide_one(cli, names):
    log = panel()
    log.loc[5:20, "b"] = np.nan
    lengthened(log).rename(columns=names).to_csv("long.csv", index=False)
    cli("replay long.csv --out out.csv" + " --model who --value said" * bool(names))
    assert read("out.csv")["forecast"].tolist() == replay(log).forecasts["forecast"].tolist()


def test_an_expert_named_model_does_not_make_a_log_long():
    log = panel().rename(columns={"a": "model", "b": "prediction"})
    assert list(replay(log).weights) == ["model", "prediction", "c"]


def test_a_long_log_that_contradicts_itself_is_refused():
    log = lengthened(panel())
    with pytest.raises(ValueError, match="'a' has two forecasts for series '01'"):
        replay(pd.concat([log, log[:1]]))
    with pytest.raises(ValueError, match="differ in 'y'"):
        replay(log.assign(y=log["y"] + (log["model"] == "c")))


def test_hubverse_output_is_joined_with_its_target_data():
    output, truth = hub()
    found = replay(output, outcomes=truth, rule="mean").forecasts
    keys = ["location", "reference_date", "target_end_date", "output_type_id"]
    expected = output.query("output_type == 'quantile'").merge(truth).groupby(keys)[["observation", "value"]].mean()
    assert list(found) == ["series", "origin", "time", "quantile", "y", "forecast"]
    assert found[["series", "origin", "time"]].values.tolist() == [list(key[:3]) for key in expected.index]
    np.testing.assert_allclose(found[["y", "forecast"]], expected)
    assert replay(output, outcomes=truth, output_type="mean").summary["rounds"] == 8 * 2 * 2


def test_a_hub_in_its_other_forms(cli):
    output, truth = hub()
    expected = replay(output, outcomes=truth).forecasts["forecast"]
    peaks = output.assign(target="peak", horizon="NA")
    for (model, date), rows in pd.concat([output, peaks]).groupby(["model_id", "reference_date"]):
        (folder := Path("model-output", model)).mkdir(parents=True, exist_ok=True)
        rows.drop(columns=["model_id", "target_end_date"]).to_csv(folder / f"{date:%F}-{model}.csv", index=False)
    oracle = truth.rename(columns={"observation": "oracle_value"}).assign(output_type="quantile")
    oracle["as_of"] = oracle["target_end_date"]
    others = oracle.assign(output_type="pmf", oracle_value=1), oracle.assign(as_of="2024-06-01", oracle_value=0)
    pd.concat([oracle, *others]).to_csv("oracle-output.csv", index=False)
    cli("replay model-output --outcomes oracle-output.csv --out out.csv")
    np.testing.assert_allclose(read("out.csv")["forecast"], expected)


def test_a_week_that_a_round_still_forecasts_is_not_known_to_it():
    output, truth = hub(horizons=(-1, 0, 1))
    week = pd.Timestamp("2024-02-03")
    changed = truth.assign(observation=truth["observation"] + 9 * (truth["target_end_date"] == week))
    before, after = (replay(output, outcomes=outcomes).forecasts for outcomes in (truth, changed))
    moved = before["forecast"] != after["forecast"]
    assert before["time"][moved].min() > week


def test_mistakes_with_a_hub_are_named():
    output, truth = hub()
    for options, message in [
        ({}, "give the hub's target data with --outcomes"),
        ({"outcomes": truth.drop(columns="observation")}, "one of outcomes"),
        ({"outcomes": truth.query("location == 'US'").drop(columns="location")}, "lacks 'location'"),
        ({"outcomes": truth, "output_type": "pmf"}, "--output-type takes"),
    ]:
        with pytest.raises(ValueError, match=message):
            replay(output, **options)
