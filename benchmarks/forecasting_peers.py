"""CPU time on the suite's panels, beside peers in the same run: `python -m benchmarks.forecasting_peers --data DIR`.

Chronos-2 needs the extra `foundation`, and AutoETS needs statsforecast. Each forecasts the withheld horizon alone, with
one thread.
"""

import argparse
import time
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks import suite

CONTEXT, ETS_ROWS = 1024, 400


def chronos_seconds(rows: pd.DataFrame, task: Any) -> float:
    import torch

    from experts.pretrained import Chronos

    torch.set_num_threads(1)
    pipeline, horizon, known, inputs = Chronos().load(), int(task.horizon), task.known.split(), []
    for _, own in rows.groupby("unique_id"):
        past, future = own[:-horizon][-CONTEXT:], own[-horizon:]
        covariates = [{name: part[name].to_numpy(float) for name in known} for part in (past, future)]
        inputs.append(
            {"target": past["y"].to_numpy(), "past_covariates": covariates[0], "future_covariates": covariates[1]}
        )
    inputs.sort(key=lambda one: len(one["target"]))  # to pad little
    started = time.process_time()
    pipeline.predict(inputs, horizon, batch_size=64)
    return time.process_time() - started


def ets_seconds(rows: pd.DataFrame, task: Any) -> float:
    from statsforecast.models import AutoETS

    model, started = AutoETS(season_length=int(task.season)), time.process_time()
    for _, y in rows.dropna(subset="y").groupby("unique_id")["y"]:
        model.forecast(y.to_numpy()[-ETS_ROWS:], int(task.horizon))
    return time.process_time() - started


PEERS = {"chronos": chronos_seconds, "ets": ets_seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("names", nargs="*", metavar="TASK", help="all panels by default")
    parser.add_argument("--expert", action="append", help="add this to the pool")
    arguments = parser.parse_args()
    chosen = suite.tasks(arguments.data).query("kind == 'panel'")
    chosen = chosen[chosen["name"].str.startswith(tuple(arguments.names) or "")]
    seconds = {}
    for task in chosen.itertuples():
        theirs = PEERS[arguments.peer](suite.panel(arguments.data, task).rows, task)
        suite.score(arguments.data, task, sample=4)  # loads the compiled code
        ours = suite.score(arguments.data, task, experts=arguments.expert)["cpu"]
        seconds[task.name] = {"ours": ours, arguments.peer: theirs}
    table = pd.DataFrame(seconds).T
    table.loc["all"] = table.sum()
    print(table.assign(ratio=table["ours"] / table[arguments.peer]).round(2))


if __name__ == "__main__":
    main()
