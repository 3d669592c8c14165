import json
import re

import numpy as np
import pandas as pd
import pytest
from samples import demand, log_of_forecasts

from aggregator import forecast, replay


def views_in(file):
    return dict(json.loads(re.search(r'id="views">(.*?)</script>', file.read_text(encoding="utf-8"))[1]))


def figures_in(file):
    return {chart["id"]: chart for chart in views_in(file)[None]["figures"]}


@pytest.fixture
def log(tmp_path):
    X, y = log_of_forecasts(60)
    times = pd.date_range("2024-01-01", periods=60)
    pd.DataFrame(X, columns=list("abcd")).assign(time=times, y=y).to_csv(tmp_path / "log.csv", index=False)
    return tmp_path / "log.csv"


def test_the_command_and_python_write_the_same_report(log, tmp_path, cli):
    cli("replay log.csv --rule squint --report cli.html")
    replay(log, rule="squint").report(tmp_path / "python.html")
    assert {"forecast", "comparison", "weights", "bound"} <= set(figures_in(tmp_path / "cli.html"))
    assert figures_in(tmp_path / "cli.html") == figures_in(tmp_path / "python.html")


def test_the_report_never_replaces_the_input(log, cli):
    before = log.read_bytes()
    assert "also an input" in cli("replay log.csv --rule mean --report log.csv", expect=2).err
    assert log.read_bytes() == before


def test_a_result_shows_its_figures_in_a_notebook(log):
    shown = forecast(log, horizon=3, rule="mean", levels=80)._repr_html_()
    assert shown.startswith("<iframe")
    assert all(words in shown for words in ("Error by lead", "Next forecasts", "80% interval held"))


def test_the_quantiles_of_a_raw_series_are_its_bands(log, tmp_path):
    forecast(log, horizon=3, rule="mean", quantiles=[0.1, 0.5, 0.9]).report(tmp_path / "report.html")
    shown = views_in(tmp_path / "report.html")[None]
    assert shown["coming"].endswith("(80%).")
    assert "80% interval" in [part["name"] for part in shown["figures"][0]["data"]]
    assert all(words in " ".join(shown["headline"]) for words in ("the RMSE was", "weighted interval score"))


def test_an_epoch_and_a_value_that_was_set_aside_are_marked(log, cli, tmp_path):
    frame = pd.read_csv(log)
    frame.loc[50, "y"] = 1e12
    for rows, rule in (40, "mean"), (60, "mlpol"):
        frame[:rows].to_csv(log, index=False)
        cli(f"replay log.csv --rule {rule} --state job.db --report report.html")
    marks = {part["name"]: part["x"] for part in figures_in(tmp_path / "report.html")["forecast"]["data"]}
    assert (marks["epoch"], marks["set aside"]) == (["2024-02-10"], ["2024-02-20"])


def test_a_panel_names_the_series_in_trouble_and_has_their_pages(cli, tmp_path):
    rng, days, frames = np.random.default_rng(0), pd.date_range("2024-01-01", periods=80), []
    for name in "broken", "ended", "lonely", *(f"fine{k}" for k in range(40)):
        y = rng.normal(100, 10, 80)
        frame = pd.DataFrame({"series": name, "time": days, "y": y, "a": rng.normal(y, 1), "b": rng.normal(y, 1)})
        frame.loc[70:, ["a", "b"]] += 6 * (name == "broken")
        frame.loc[75:, "b"] += np.nan if name == "lonely" else 0
        frames.append(frame[: 50 if name == "ended" else 80])
    pd.concat(frames).to_csv("log.csv", index=False)
    for jobs in 1, 2:
        cli(f"replay log.csv --rule mean --no-guards --report {jobs}.html --jobs {jobs}")
    views = views_in(tmp_path / "1.html")
    assert views == views_in(tmp_path / "2.html")
    assert views[None]["attention"] == [
        "Outcomes have stopped for ended (after 2024-02-19).",
        "The error is far above its usual for broken (since 2024-03-11).",
        "An expert is missing for lonely.",
    ]
    assert views["lonely"]["attention"] == ["No forecast comes from b (last scored 2024-03-15)."]
    assert {"broken", "ended"} < views.keys()
    assert len(views) < 40


@pytest.mark.parametrize("stop", [501, 581, None], ids=["a wild value", "a change that ends", "a change that lasts"])
def test_the_verdict_and_the_comparison_score_the_rounds_that_the_summary_does(stop, cli, tmp_path):
    frame = demand(40)[["time", "y"]]
    frame.iloc[500:stop, 1] *= 100
    frame.to_csv("in.csv", index=False)
    summary = cli("run in.csv --no-default-experts --expert naive --expert seasonal_naive --report a.html --json").json
    assert summary["comparison"][0]["mean_loss"] == pytest.approx(summary["mean_loss"])
    forecast(frame, experts=["naive", "seasonal_naive"], default_experts=False).report("b.html")
    for page in "a.html", "b.html":
        view = views_in(tmp_path / page)[None]
        tables = {table["id"]: table for table in view["tables"]}
        rounds = tables["experts"]["columns"].index("Rounds")
        for row in tables["experts"]["rows"]:
            assert row[rounds] == str(summary["experts"][row[0]]["rounds"])
        (ours,) = (row for row in tables["contenders"]["rows"] if "this forecast" in row[0])
        assert float(ours[1].replace(",", "")) == pytest.approx(summary["rmse"], rel=1e-3)
