"""The numbers that each interface gives stay as they were frozen.

A change that is meant to move them runs this file from the project's root, with `tests` on the path and the names of
the jobs that it moves. Outputs may gain keys and columns without that.
"""

import io
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from panels import panel
from records import assert_holds
from samples import as_dicts, demand, log_frame, log_of_forecasts
from serving import served

from aggregator import Aggregator, Pipeline, forecast, replay

HERE = Path(__file__).parent
SIMPLE = {"last": lambda history: history[-1], "mean": lambda history: float(np.mean(history[-24:]))}


def plain(frame):
    return json.loads(frame.to_json(orient="split", index=False, date_format="iso", double_precision=13))


def columns(frame):
    table = plain(frame)
    return {name: [row[i] for row in table["data"]] for i, name in enumerate(table["columns"])}


def frames(result):
    explanation = result.explanation.drop(columns=["settings", "version"]).tail(6)
    tables = {"forecasts": result.forecasts.tail(30), "ledger": result.ledger.tail(12), "explanation": explanation}
    return {name: columns(frame) for name, frame in tables.items()} | {"summary": result.summary}


def quantile_log():
    levels = [panel(8).assign(quantile=tau).eval(f"a = a * {0.9 + tau / 5}") for tau in (0.1, 0.5, 0.9)]
    return pd.concat(levels).sort_index(kind="stable")


def rounds_by_hand(folder):
    X, y = log_of_forecasts(30, absent=0.1)
    mix, issued = Aggregator("squint", levels=[80]), []
    for t, row in enumerate(as_dicts(X)):
        issued.append(mix.predict(row, key=t, lead=t % 2 + 1))
        if t >= 2:
            mix.update(y[t - 2], key=t - 2)
    return {"issued": issued, "summary": mix.summary(), "open": mix.explain(29)}


def callback(folder):
    pipe = Pipeline("y", "time", horizon=5, every=3, levels=80, experts=SIMPLE, rule="boa")
    issued = [one for row in demand(3).drop(index=[30, 31]).to_dict("records") for one in pipe(row)]
    issued = [[str(one.time), one.forecast, one.intervals] for one in issued[-12:] + pipe.forecast()]
    return {"issued": issued, "summary": pipe.summary()}


def resumed(folder):
    frame = demand(5)
    options = {"experts": SIMPLE, "rule": "mlpol", "issue_at": "10:00", "baseline": "vendor", "state": folder / "db"}
    forecast(frame[:60], "y", **options)
    return frames(forecast(frame, "y", **options))


def command_line(folder):
    log_frame(60, absent=0.1).to_csv(folder / "log.csv", index=False)
    line = f"replay {folder}/log.csv --rule hedge --rule mean --block 5 --level 80 --json --out {folder}/out.csv"
    summary = subprocess.check_output([sys.executable, "-m", "aggregator", *line.split()], cwd=HERE.parents[1])
    return {"summary": json.loads(summary), "out": columns(pd.read_csv(folder / "out.csv").tail(20))}


def posted_over_http(folder):
    X, y = log_of_forecasts(12)
    with served(folder / "db") as client:
        client.create("s", rule="boa", levels=[80])
        answers = []
        for t, row in enumerate(as_dicts(X)):
            answers.append(client.tell("s/forecasts", {"key": t, "forecasts": row}))
            answers.append(client.tell("s/outcomes", {"key": max(t - 1, 0), "y": y[t], "revision": t}))
        export = columns(pd.read_csv(io.StringIO(client.get("/streams/s/export").text)))
        return {"answers": answers, "summary": client.read("s"), "key": client.read("s/forecasts/0"), "export": export}


def pool_over_http(folder):
    rows = demand(3).astype({"time": str})[["time", "y"]].to_dict("records")
    with served(folder / "db") as client:
        client.create("s", target="y", horizon=6)
        answers = client.tell("s/observations", rows)[-12:]
        export = columns(pd.read_csv(io.StringIO(client.get("/streams/s/export").text)).tail(3))
        return {"answers": answers, "summary": client.read("s"), "export": export}


JOBS = {
    "rounds_by_hand": rounds_by_hand,
    "callback": callback,
    "resumed": resumed,
    "command_line": command_line,
    "posted_over_http": posted_over_http,
    "pool_over_http": pool_over_http,
    "default_run": lambda _: frames(forecast(demand(6), "y", known="temperature", forecasts="vendor", levels=80)),
    "default_replay": lambda _: frames(replay(log_frame(120, absent=0.1), levels=[80, 95])),
    "panel_run": lambda _: frames(forecast(panel(20)[["time", "series", "y"]], experts=SIMPLE, horizon=2, borrow=True)),
    "panel_of_quantiles": lambda _: frames(replay(quantile_log(), rule="auto")),
}
# The default pool's networks work in single precision, whose rounding differs between processors.
TOLERANCE = {"default_run": 1e-3, "pool_over_http": 1e-3}


@pytest.mark.parametrize("name", JOBS)
def test_the_frozen_output_holds(name, tmp_path):
    found = json.loads(json.dumps(JOBS[name](tmp_path)))
    assert_holds(found, json.loads((HERE / f"{name}.json").read_text()), TOLERANCE.get(name, 1e-7))


if __name__ == "__main__":
    for name in sys.argv[1:] or JOBS:
        with tempfile.TemporaryDirectory() as folder:
            (HERE / f"{name}.json").write_text(json.dumps(JOBS[name](Path(folder))) + "\n")
