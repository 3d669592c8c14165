import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from panels import read
from samples import demand, log_frame

from aggregator import forecast


@pytest.fixture(autouse=True)
def files(tmp_path):
    demand().to_csv(tmp_path / "demand.csv", index=False)
    log_frame().to_csv(tmp_path / "log.csv", index=False)


def test_run_writes_the_numbers_that_python_gives(cli):
    summary = cli("run demand.csv --known temperature --level 80,95 --out o.csv --ledger l.csv --json").json
    result = forecast(demand(), known="temperature", levels=np.array([80, 95]))
    out = read("o.csv")
    assert list(out) == ["origin", "time", "lead", "forecast", "lo_80", "hi_80", "lo_95", "hi_95"]
    assert out["forecast"].tolist() == result.forecasts["forecast"].tolist()
    assert list(read("l.csv"))[:5] == ["origin", "time", "lead", "y", "forecast"]
    assert summary["rounds"] == len(read("l.csv")) == 11 * 24
    assert summary["regret"]["experts"] == result.regret().experts
    assert list(summary["regret"]["quantiles"]) == ["0.1", "0.25", "0.5"]


def test_replay_reproduces_a_ledger_file(cli):
    cli("run demand.csv --horizon 12 --every 4 --ledger l.csv --json")
    cli("replay l.csv --rule auto --out r.csv")
    assert read("r.csv")["forecast"].tolist() == read("l.csv")["forecast"].tolist()


@pytest.mark.parametrize("command", ["run demand.csv --horizon 1", "replay log.csv --rule auto --block 1"])
def test_later_values_change_no_earlier_forecast(cli, command):
    before = read(io.StringIO(cli(command).out))["forecast"]
    frame = read(file := command.split()[1])
    frame.iloc[100:, 1:] *= 50
    frame.to_csv(file, index=False)
    after = read(io.StringIO(cli(command).out))["forecast"]
    assert after[:100].tolist() == before[:100].tolist()
    assert after[100] != before[100]


def test_the_summary_and_the_notes_are_readable(cli):
    finished = cli("run demand.csv --rule squint --out o.csv")
    for part in "plain mean", "best expert", "regret", "Quantile regret", "Timing", "2024-01-13T00:00:00":
        assert part in finished.out
    assert "not used: 'temperature', 'vendor'" in finished.err
    for rule in "squint", "auto":
        assert f"{rule}'s bound" in cli(f"replay log.csv --rule {rule} --block 1 --out o.csv").out
    assert "the next step is forecast every step," in cli("run demand.csv --horizon 1 --out o.csv").out
    assert "best convex mixture" in cli("replay log.csv --rule mlpol --oracles --out o.csv").out


def test_the_summary_of_quantiles_has_no_error_that_pools_their_levels(cli):
    log = pd.concat(log_frame(48).assign(quantile=level) for level in (0.025, 0.5)).sort_values("time", kind="stable")
    log.iloc[-2:, 1] = np.nan
    log.to_csv("levels.csv", index=False)
    said = cli("replay levels.csv --rule auto --out o.csv").out
    assert "RMSE" not in said
    assert "0.02500" not in said


def test_resuming_drops_the_provisional_forecast_and_pipes_only_what_is_new(cli):
    demand()[:100].to_csv("part.csv", index=False)
    cli("run part.csv --state s.db --out o.csv")
    assert read("o.csv")["origin"].iloc[-1] == "2024-01-05T03:00:00"
    new = cli("run demand.csv --state s.db").out
    again = cli("run demand.csv --state s.db").out
    cli("run demand.csv --state s.db --out o.csv")
    whole = cli("run demand.csv").out
    assert Path("o.csv").read_text() == whole
    assert new.splitlines()[1:] == whole.splitlines()[1 + 4 * 24 :]
    assert again.splitlines()[1:] == whole.splitlines()[-24:]


def test_an_expert_named_in_a_state_is_compared_and_never_run(cli):
    Path("mine.py").write_text("open('ran', 'w').close()\ndef last(history):\n    return history[-1]\n")
    assert "last" in cli("run demand.csv --expert mine.py:last --state s.db --json").json["weights"]
    assert "rebuilt" not in cli("run demand.csv --expert mine.py:last --state s.db --json").err
    Path("ran").unlink()
    assert "experts from mine.py:last to none" in cli("run demand.csv --state s.db").err
    assert not Path("ran").exists()


def test_explain_reproduces_each_forecast(cli):
    cli("replay log.csv --rule auto --explain e.csv --json")
    rows = read("e.csv")
    mixed = sum(rows[f"value:{name}"] * rows[f"weight:{name}"] for name in "abcd") + rows["offset"]
    assert mixed.tolist() == pytest.approx(rows["forecast"].tolist())
    assert rows["newest_outcome"][[0, 24]].fillna("").tolist() == ["", "2024-01-01T23:00:00"]
    assert json.loads(rows["settings"][0])["rule"] == ["auto"]


def test_a_failed_run_leaves_earlier_files_as_they_were(cli):
    Path("o.csv").write_text("earlier")
    pd.concat([demand(), demand()[-1:]]).to_csv("twice.csv", index=False)
    cli("run twice.csv --out o.csv --state s.db", expect=2)
    assert Path("o.csv").read_text() == "earlier"
    assert cli("run demand.csv --horizon 3 --state s.db --json").json["rounds"] == 12 * 24 - 3


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run nowhere.csv", "nowhere.csv"),
        ("run demand.csv --out demand.csv", "overwritten"),
        ("run demand.csv --out a.csv --ledger a.csv", "give each its own"),
        ("run demand.csv --out s.db --state s.db", "give each its own"),
        ("run demand.csv --state demand.csv", "give each its own"),
        ("run demand.csv --level wide", "--level takes percentages"),
        ("replay log.csv --rule sqint", "did you mean 'squint'"),
        ("replay log.csv --loss pinball:tau=2", "between 0 and 1"),
    ],
)
def test_a_mistake_exits_with_2_and_one_message(cli, line, message):
    error = cli(line, expect=2).err.splitlines()[-1]
    assert error.startswith("error: ")
    assert message in error


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("replay log.csv --step 1d --resample sum", "--resample is for `run`"),
        ("replay log.csv --horizon=3", "--horizon is for `run`"),
        ("run demand.csv --block 24", "--block is for `replay`"),
    ],
)
def test_an_option_of_the_other_command_is_refused_as_such(cli, line, message):
    assert message in cli(line, expect=2).err


def test_a_name_that_stdout_cannot_encode_is_escaped(cli, monkeypatch):
    log_frame().rename(columns={"y": "需要"}).to_csv("log.csv", index=False)
    monkeypatch.setattr("sys.stdout", stdout := io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True))
    cli("replay log.csv --target 需要 --rule mean --out o.csv")
    assert stdout.buffer.getvalue().startswith(rb"\u9700\u8981: ")
