"""State files of format 1 are converted, whole. They are never rewritten."""

import io
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import psycopg
import pytest
from records import assert_has_accounts
from samples import demand, log_frame
from serving import served

from aggregator import Aggregator, Pipeline, forecast, replay

HERE = Path(__file__).parent
RUN = {"target": "y", "known": "temperature", "horizon": 12, "levels": 80}


def panel(rounds):
    return log_frame(2 * rounds).assign(series=["a", "b"] * rounds)


@pytest.fixture
def folder(tmp_path):
    return Path(shutil.copytree(HERE / "1", tmp_path / "states"))


@pytest.fixture
def expected(folder):
    return json.loads((folder / "expected.json").read_text())


def test_a_run_keeps_its_forecasts_and_goes_on(folder, expected):
    result = forecast(demand(3)[42:], state=folder / "run.db", **RUN)
    assert result.forecasts["forecast"][:24].tolist() == expected["run"]
    assert result.summary["rounds"] == len(result.ledger) == 60


def test_a_replay_keeps_its_forecasts_and_goes_on(folder, expected):
    result = replay(log_frame(50)[30:], state=folder / "replay.db", rule="auto")
    assert result.forecasts["forecast"][:30].tolist() == expected["replay"]
    assert result.summary["rounds"] == 50


def test_many_series_go_on(folder):
    assert replay(panel(15)[20:], state=folder / "series.db", rule="auto").summary["rounds"] == 30


def test_a_pipeline_goes_on(folder):
    pipe = Pipeline.load(folder / "pipeline.db")
    assert sum(len(pipe(row)) for row in demand(3)[42:].to_dict("records")) == 36
    assert pipe.summary()["rounds"] == 60


def test_every_rule_has_what_it_had_learned(folder, expected):
    for name in (name for name in expected if name.startswith("rule-")):
        mix = Aggregator.load(folder / f"{name}.db")
        weights = expected[name]["weights"]
        if mix.mixer.rule.version == 1:
            assert mix.weights == pytest.approx(weights), name
        else:  # its state has changed its meaning, so it starts from the experts' scores
            assert max(mix.weights, key=mix.weights.get) == max(weights, key=weights.get), name
        assert mix.regret().experts == expected[name]["regret"]
        mix.update(100, key="open")
        assert mix.summary()["rounds"] == 40


@pytest.fixture
def records():
    return json.loads((HERE / "1" / "records.json").read_text())


def assert_has_record(result, record):
    for name, cells in record["ledger"].items():
        assert result.ledger[name].tolist() == pytest.approx(
            [np.nan if x is None else x for x in cells.values()], nan_ok=True
        )
    assert_has_accounts(result.summary, record["summary"])


def test_a_run_of_format_1_has_each_expert_under_its_name(tmp_path, records):
    state = shutil.copy(HERE / "1" / "run.db", tmp_path)
    result = forecast(demand(3)[:42], state=state, **RUN)
    result.ledger = result.ledger[:24]  # the rest was provisional
    for name, cells in records["run"]["ledger"].items():
        assert result.ledger[name].tolist() == pytest.approx(
            [np.nan if x is None else x for x in cells.values()][:24], nan_ok=True
        )


def test_quantiles_of_format_1_keep_their_late_and_revised_outcomes(tmp_path, records):
    log = pd.concat([log_frame(8, freq="D").assign(quantile=tau) for tau in (0.1, 0.9)]).sort_index(kind="stable")
    state = shutil.copy(HERE / "1" / "quantiles.db", tmp_path)
    assert_has_record(replay(log, state=state, rule=["boa", "mean"], baseline="d"), records["quantiles"])


def test_a_failed_run_leaves_a_file_of_format_1_as_it_was(tmp_path):
    state = Path(shutil.copy(HERE / "1" / "replay.db", tmp_path))
    with pytest.raises(ValueError, match="no expert 'z'"):
        replay(log_frame(50), state=state, rule="auto", require="z")
    assert state.read_bytes() == (HERE / "1" / "replay.db").read_bytes()


def test_a_service_of_format_1_goes_on_whole(place, records):
    copy_database(HERE / "1" / "service.db", place)
    frozen = records["service"]
    with served(place) as client:
        for name, summary in frozen["summaries"].items():
            assert client.read(name)["settings"].items() >= summary["settings"].items()
            assert_has_accounts(client.read(name), summary)
        for name, export in frozen["exports"].items():
            found, expected = (
                pd.read_csv(io.StringIO(text)) for text in (client.get(f"/streams/{name}/export").text, export)
            )
            pd.testing.assert_frame_equal(found[expected.columns], expected)
        for path, explanation in frozen["keys"].items():
            assert client.read(path)["outcomes"] == explanation["outcomes"]
            assert client.read(path)["experts"] == explanation["experts"]
        for path, body, answer in frozen["posts"]:
            assert client.tell(path, body) == answer
        client.tell("posted/outcomes", {"key": "k19", "y": 100})
        client.tell("pool/observations", demand(2).astype({"time": str})[27:].to_dict("records"))
        assert [client.read(name)["rounds"] for name in ("posted", "pool")] == [19, 42]


def copy_database(file, place):
    """Format 1 had the same tables on both databases."""
    if isinstance(place, Path):
        shutil.copy(file, place)
        return
    with closing(sqlite3.connect(file)) as source, psycopg.connect(place) as target:
        target.execute(
            "CREATE SCHEMA aggregator; SET search_path = aggregator; CREATE TABLE format AS SELECT 1 AS version"
        )
        for table, statement in source.execute("SELECT name, sql FROM sqlite_master WHERE type = 'table'").fetchall():
            target.execute(statement.removesuffix(" WITHOUT ROWID"))
            for row in source.execute(f"SELECT * FROM {table}"):
                target.execute(f"INSERT INTO {table} VALUES ({', '.join(['%s'] * len(row))})", row)
