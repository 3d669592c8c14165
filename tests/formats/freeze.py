"""Write files of today's format for `test_frozen.py`: `PYTHONPATH=tests python tests/formats/freeze.py`.

It replaces the folder of that format, so never run it once the format is released. It needs PostgreSQL's programs.
Beside each database goes a JSON file with its record and the input to go on with, and nothing that was learned.
"""

import gzip
import json
import math
import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import pandas as pd
from panels import panel
from records import accounts
from samples import as_dicts, demand, log_frame, log_of_forecasts
from serving import Cluster, served

import aggregator
from aggregator import Aggregator, Pipeline, rewind_state, show_state
from streams.store import VERSION

FOLDER = Path(__file__).parent / str(VERSION)
FEW = ["naive", "seasonal_naive"]


def write(name, record):
    (FOLDER / f"{name}.json").write_text(json.dumps(record, indent=1) + "\n")


def state_of(description):
    return {key: description[key] for key in ("kind", "target", "epochs", "series")}


def job(name, function, rows, cut, *, given=None, **options):
    """Run a job on its first rows, or on `given`. They must end at an issue: a provisional one is not on record."""
    state, given = FOLDER / f"job-{name}.db", rows[:cut] if given is None else given
    result = getattr(aggregator, function)(given, state=state, **options)
    explanation = result.explanation.drop(columns=["settings", "version"])  # they describe the run that reads
    frames = {"forecasts": result.forecasts, "ledger": result.ledger, "explanation": explanation}
    tables = {table: frame.to_csv(index=False) for table, frame in frames.items()}
    inputs = {"given": given.to_csv(index=False), "later": rows[cut:].to_csv(index=False)}
    record = {"state": state_of(show_state(state)), "accounts": accounts(result.summary), "tables": tables}
    write(f"job-{name}", {"function": function, "options": options, **inputs, **record})


def runs():
    rows = demand(2, "2024-03-30", "Europe/London").round({"y": 1, "temperature": 1, "vendor": 1})
    announced = rows[:36].assign(y=rows["y"][:32])  # so that the last issue is not provisional
    options = {"known": "temperature", "baseline": "vendor", "levels": [80], "tz": "Europe/London"}
    job("run", "forecast", rows, 32, given=announced, target="y", horizon=2, every=8, **options)

    shops = panel(12, ["a", "b", "c"])[["time", "series", "y"]]
    job("panel", "forecast", shops, 27, horizon=1, every=3, quantiles=[0.1, 0.9])
    shops["state"] = shops["series"].map({"a": "north", "b": "north", "c": "south"})
    job("hierarchy", "forecast", shops, 18, series="series", hierarchy="state", horizon=2, every=2, experts=FEW)


def replays():
    job("replay", "replay", log_frame(20, absent=0.1).round(dict.fromkeys("yabcd", 1)), 12, block=3, levels=[80])
    job("panel-replay", "replay", panel(8, ["01", "1"]), 10, rule=["mlpol", "mean"], baseline="c")
    levels = [panel(8, ["a"]).drop(columns="series").assign(quantile=tau) for tau in (0.1, 0.9)]
    levels[1][["a", "b", "c"]] += 3
    job("quantiles", "replay", pd.concat(levels).sort_index(kind="stable"), 10, rule="boa")


def eventful_run():
    """An outcome is revised and one withdrawn, the rule and the pool change, and a stretch is undone and done again."""
    state, rows = FOLDER / "job-eventful.db", demand(2)[["time", "y"]].round({"y": 1})[:30]
    aggregator.forecast(rows[:12], state=state, horizon=2, experts=FEW, rule="hedge")
    rows.loc[[5, 7], "y"] = [444.0, math.nan]
    options = {"horizon": 2, "experts": [*FEW, "smoother"], "rule": "squint", "loss": "absolute"}
    aggregator.forecast(rows[:20], state=state, **options)
    rewind_state(state, rows["time"][15])
    job("eventful", "forecast", rows, 22, **options)


def pipeline():
    rows = demand(2).round({"y": 1}).astype({"time": str})[["time", "y"]].to_dict("records")
    pipe = Pipeline("y", "time", horizon=4, levels=80)
    for row in [*rows[:14], rows[9] | {"y": 444.0}]:
        pipe(row)
    pipe.change(rule="boa")
    pipe.rewind(rows[11]["time"])
    issued = [one for row in rows[12:17] for one in pipe(row)]
    pipe.save(FOLDER / "pipeline.db")
    record = {"state": state_of(show_state(FOLDER / "pipeline.db")), "accounts": accounts(pipe.summary())}
    still_open = {str(one.time): one.forecast for one in issued if str(one.time) > rows[16]["time"]}
    write("pipeline", {"later": rows[17:28], "open": still_open, **record})


def quantiles_around(forecasts):
    return {name: {"0.1": value - 5, "0.9": value + 5} for name, value in forecasts.items()}


def aggregators():
    X, y = log_of_forecasts(8, experts=3)
    points, quantiles = Aggregator(levels=[80]), Aggregator("boa", "pinball")
    for t, forecasts in enumerate(as_dicts(X.round(1))):
        points.predict(forecasts | {"1": None} if t == 3 else forecasts, key=f"k{t}", lead=t % 2 + 1)
        quantiles.predict_quantiles(quantiles_around(forecasts), key=f"k{t}")
        for mix in (points, quantiles) if t else ():
            mix.update(y[t - 1], key=f"k{t - 1}")
    points.predict({"0": 110.0, "new": 115.0}, key="k7", replace=True)
    for name, mix in ("points", points), ("quantiles", quantiles):
        mix.save(FOLDER / f"aggregator-{name}.db")
        write(f"aggregator-{name}", {"open": "k7", "versions": mix.versions("k7"), "accounts": accounts(mix.summary())})


def fill(client):
    """Give a service a stream of each kind. Returns their record."""
    X, y = log_of_forecasts(7, experts=3)
    forecasts = [{"key": t, "forecasts": row} for t, row in enumerate(as_dicts(X.round(1)))]
    outcomes = [{"key": t, "y": outcome} for t, outcome in enumerate(y.round(1).tolist())]
    rows = demand(1).round({"y": 1}).astype({"time": str})[["time", "y"]].to_dict("records")
    shops = panel(8, ["a", "b"]).astype({"time": str})[["time", "series", "y"]].to_dict("records")
    posts = []

    def post(path, body):
        posts.append((path, body, client.tell(path, body)))

    client.create("posted", levels=[80])
    client.create("quantiles", loss="pinball", rule="boa")
    for t, body in enumerate(forecasts):
        client.tell("posted/forecasts", body)
        post("quantiles/forecasts", body | {"forecasts": quantiles_around(body["forecasts"])})
        for name in ("posted", "quantiles") if t else ():
            client.tell(f"{name}/outcomes", outcomes[t - 1])
        if t == 4:
            client.ask("PATCH", "posted", {"rule": "mlpol"})
    post("posted/outcomes", {"key": 2, "y": 99.0, "revision": 1})
    post("posted/forecasts", {"key": 6, "forecasts": {"0": 110.0, "1": None, "new": 115.0}, "revision": 1})

    client.create("pool", target="y", horizon=4, levels=[80])
    client.tell("pool/observations", [*rows[:14], rows[9] | {"y": 444.0, "revision": 1}])
    client.ask("PATCH", "pool", {"rule": "boa"})
    client.tell("pool/rewind", {"to": rows[11]["time"]})
    post("pool/observations", rows[12:17])
    client.create("panel", target="y", series="series", horizon=2, experts=FEW)
    post("panel/observations", shops[:10])

    later = {"posted/outcomes": outcomes[6], "quantiles/outcomes": outcomes[6]}
    later |= {"pool/observations": rows[17:], "panel/observations": shops[10:]}
    names = "posted", "quantiles", "pool", "panel"
    keys = "posted/forecasts/2", "posted/forecasts/6", "quantiles/forecasts/3", f"pool/forecasts/{rows[9]['time']}"
    return {
        "accounts": {name: accounts(client.read(name)) for name in names},
        "states": {name: state_of(client.read(f"{name}/state")) for name in names},
        "exports": {name: client.get(f"/streams/{name}/export").text for name in names},
        "keys": {path: client.read(path) for path in keys},
        "posts": posts,
        "later": later,
    }


def services():
    with served(FOLDER / "service.db") as client:
        record = fill(client)
    write("service", record)
    with tempfile.TemporaryDirectory() as folder:
        cluster = Cluster(folder)
        cluster.start()
        try:
            with served(url := cluster.new_database()) as client:
                assert fill(client) == record
            pg_dump = Path(cluster.initdb).resolve().with_name("pg_dump")
            dump = subprocess.check_output([pg_dump, "--inserts", "--no-owner", url], text=True)
        finally:
            cluster.crash()
    statements = [line for line in dump.splitlines() if line and not line.startswith(("--", "\\"))]
    (FOLDER / "service.sql.gz").write_bytes(gzip.compress("\n".join(statements).encode(), mtime=0))


def main():
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir()
    with tempfile.TemporaryDirectory() as cache:
        os.environ["XDG_CACHE_HOME"] = cache
        for part in runs, replays, eventful_run, pipeline, aggregators, services:
            part()
    for path in FOLDER.glob("*.db"):
        with closing(sqlite3.connect(path)) as database:
            database.execute("VACUUM")


if __name__ == "__main__":
    main()
