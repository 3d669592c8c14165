"""Files of format 2 and later, as `freeze.py` wrote them, open whole and go on.

Only the record is compared. What is learned from it, and so each new forecast, may change in any release.
"""

import gzip
import io
import json
import shutil
from pathlib import Path

import pandas as pd
import psycopg
import pytest
from records import assert_has_accounts, assert_holds
from serving import served

import aggregator
from aggregator import Aggregator, Pipeline, show_state
from streams.store import VERSION

HERE = Path(__file__).parent


def each(pattern):
    """Run a test on these databases of each format."""
    paths = sorted(path for version in range(2, VERSION + 1) for path in (HERE / str(version)).glob(f"{pattern}.db"))
    return pytest.mark.parametrize("frozen", paths, ids=lambda path: f"{path.parent.name}/{path.stem}")


@pytest.fixture
def record(frozen):
    return json.loads(frozen.with_suffix(".json").read_text())


@pytest.fixture
def state(frozen, tmp_path):
    return shutil.copy(frozen, tmp_path)


def assert_has_state(found, frozen):
    """A later release adds an epoch."""
    assert_holds(found | {"epochs": found["epochs"][: len(frozen["epochs"])]}, frozen)


def added_rows(found, frozen):
    """How many rows a CSV text has gained. It must still have the frozen ones, and may have gained columns."""
    found, frozen = (pd.read_csv(io.StringIO(text), dtype={"series": str}) for text in (found, frozen))
    keys = [key for key in ("series", "origin", "time", "quantile", "expert") if key in frozen]
    kept = found.merge(frozen[keys].drop_duplicates())[frozen.columns]
    assert len(frozen) > 0
    pd.testing.assert_frame_equal(kept, frozen, check_dtype=False, rtol=1e-12)
    return len(found) - len(frozen)


def test_the_format_of_today_is_frozen():
    assert (HERE / str(VERSION) / "service.db").exists()


@each("job-*")
def test_a_job_has_its_whole_record_and_goes_on(state, record, tmp_path):
    def run(rows):
        (tmp_path / "rows.csv").write_text(record[rows])
        result = getattr(aggregator, record["function"])(tmp_path / "rows.csv", state=state, **record["options"])
        tables = record["tables"].items()
        return result, [added_rows(getattr(result, name).to_csv(index=False), table) for name, table in tables]

    assert_has_state(show_state(state), record["state"])
    result, added = run("given")
    assert_has_accounts(result.summary, record["accounts"])
    assert not any(added)
    result, added = run("later")
    assert all(added)
    assert result.summary["scored"] > record["accounts"]["scored"]


@each("pipeline")
def test_a_pipeline_scores_its_open_rounds_as_they_were_issued(state, record):
    assert_has_state(show_state(state), record["state"])
    scored = {}
    pipe = Pipeline.load(state, on_round=lambda one: scored.update({str(one.time): one.forecast}))
    assert_has_accounts(pipe.summary(), record["accounts"])
    assert [one for row in record["later"] for one in pipe(row)]
    assert record["open"]
    assert_holds(scored, record["open"])
    assert pipe.summary()["scored"] == record["accounts"]["scored"] + len(record["later"])


@each("aggregator-*")
def test_an_aggregator_explains_its_rounds_and_settles_the_open_one(state, record):
    mix = Aggregator.load(state)
    assert_has_accounts(mix.summary(), record["accounts"])
    assert_holds(json.loads(json.dumps(mix.versions(record["open"]))), record["versions"])
    mix.update(100.0, key=record["open"])
    assert mix.summary()["scored"] > record["accounts"]["scored"]


@each("service")
def test_a_service_has_its_whole_record_and_goes_on(frozen, record, place):
    if isinstance(place, Path):
        shutil.copy(frozen, place)
    else:
        with psycopg.connect(place) as database:
            database.execute(gzip.decompress(frozen.with_suffix(".sql.gz").read_bytes()))
    with served(place) as client:
        for name, export in record["exports"].items():
            assert_has_state(client.read(f"{name}/state"), record["states"][name])
            assert_has_accounts(client.read(name), record["accounts"][name])
            assert added_rows(client.get(f"/streams/{name}/export").text, export) == 0
        for path, explanation in record["keys"].items():
            assert_holds(client.read(path), explanation)
        for path, body, answer in record["posts"]:  # a repeat gets the first answer
            assert_holds(client.tell(path, body), answer)
        for path, body in record["later"].items():
            client.tell(path, body)
        for name, before in record["accounts"].items():
            assert client.read(name)["scored"] > before["scored"]
