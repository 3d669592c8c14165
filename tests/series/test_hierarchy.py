import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from aggregator import Pipeline, forecast, replay
from aggregator.engine import mint
from aggregator.errors import InputError

SHOPS = pd.DataFrame({"state": list("NNNNSS"), "town": list("aabbcc"), "kind": [1, 2] * 3, "series": list("uvwxyz")})
SUMS = {"total": "uvwxyz", "state=N": "uvwx", "state=S": "yz", "kind=1": "uwy", "kind=2": "vxz"}
SUMS |= {"state=N/town=a": "uv", "state=N/town=b": "wx", "state=S/town=c": "yz"}
SUMS |= {"state=N/kind=1": "uw", "state=N/kind=2": "vx", "state=S/kind=1": "y", "state=S/kind=2": "z"}
EXPERTS = {"last": lambda history: history[-1], "median": lambda history: float(np.median(history[-9:]))}
OPTIONS = {"hierarchy": "state/town,kind", "horizon": 3, "experts": EXPERTS}


def sales(count=41):
    frame = SHOPS.merge(pd.DataFrame({"time": pd.date_range("2020-01-01", periods=count, freq="MS")}), how="cross")
    return frame.assign(y=np.random.default_rng(0).gamma(0.5, 10, len(frame)))


def wide(frame, column="forecast"):
    return frame.pivot(index=["origin", "time"], columns="series", values=column)


def assert_adds_up(table):
    for name, members in SUMS.items():
        assert table[name].dropna().size
        assert (table[name] - table[list(members)].sum(axis=1)).abs().max() < 1e-9


def test_the_formula_is_that_of_the_paper():
    rng = np.random.default_rng(0)
    members = np.array([[1.0, 1, 1, 1], [1, 1, 0, 0], [1, 0, 1, 0]])
    S = np.vstack([members, np.eye(4)])
    errors = rng.normal(size=(40, 4)) @ S.T + rng.normal(size=(40, 7)) + rng.normal(size=(40, 1))
    found, forecasts = mint.covariance(sparse.csr_array(members), errors, np.ones(7)), rng.normal(size=(7, 3))
    assert found.shared.any()
    precision = np.linalg.inv(np.diag(found.own) + found.shared.T @ found.shared)
    expected = np.linalg.solve(S.T @ precision @ S, S.T @ precision @ forecasts)
    assert mint.reconcile(sparse.csr_array(members), forecasts, found) == pytest.approx(expected)


def test_correlations_are_shrunk_as_far_as_they_are_noise():
    rng = np.random.default_rng(0)
    assert mint.shrinkage(rng.normal(size=(50, 200))) > 0.9
    assert mint.shrinkage(0.7 * rng.normal(size=(50, 200)) + 0.7 * rng.normal(size=(50, 1))) < 0.2


def test_sums_are_series_and_all_adds_up():
    result = forecast(sales(), "y", levels=80, rule=["auto", "mean"], borrow=False, **OPTIONS)
    assert set(result.summary["series"]) == {*SUMS, *"uvwxyz"}
    for table in wide(result.forecasts), wide(result.ledger, "y"):
        assert_adds_up(table)
    assert result.forecasts["forecast"].min() >= 0
    errors = (result.ledger["forecast"] - result.ledger["y"]).groupby(result.ledger["series"])
    assert result["total"].summary["mae"] == pytest.approx(errors.get_group("total").abs().mean())
    why, alone = result["u"].explanation, forecast(sales()[:41][["time", "y"]], horizon=3, experts=EXPERTS)
    assert why["unreconciled"].tolist() == alone.forecasts["forecast"].tolist() != why["forecast"].tolist()
    mixed = sum(why[f"weight:{name}"] * why[f"value:{name}"] for name in EXPERTS)
    assert (mixed + why["offset"]).tolist() == pytest.approx(why["forecast"].tolist())
    assert result["u"].forecasts["mean"].tolist() == pytest.approx(
        ((why["value:last"] + why["value:median"]) / 2).tolist()
    )


def test_series_that_begin_late_end_early_or_miss_a_value():
    frame = sales().query("(series != 'u' or time >= '2020-05-01') and (series != 'w' or time < '2022-01-01')")
    frame = frame.assign(y=frame["y"].mask((frame["series"] == "v") & (frame["time"] == "2021-03-01")))
    result = forecast(frame, "y", **OPTIONS)
    assert_adds_up(wide(result.forecasts))
    assert wide(result.next)["total"].notna().all()
    scored = result["total"].ledger["time"].dt.strftime("%Y-%m").tolist()
    assert {"2020-04", "2022-04"} <= set(scored)
    assert not {"2021-03", "2022-01"} & set(scored)
    assert any("sums of 'y' are blank" in note for note in result.notes)


def test_a_late_series_is_not_taken_for_zero():
    result = forecast(sales().query("series != 'u' or time < '2023-05-01'"), "y", **OPTIONS)
    last = result["total"].explanation.tail(3)
    assert last["forecast"].tolist() == last["unreconciled"].tolist()
    assert any("are not reconciled" in note for note in result.notes)


def test_no_forecast_looks_ahead():
    frame = sales()
    changed = frame.assign(y=frame["y"].mask((frame["series"] == "u") & (frame["time"] >= "2022-01-01"), -5.0))
    one, other = (forecast(rows, "y", **OPTIONS).forecasts.query("origin < '2022-01-01'") for rows in (frame, changed))
    pd.testing.assert_frame_equal(one, other)


@pytest.mark.parametrize("start", ["2020-01-01", "2021-11-01"])
def test_a_resumed_run_is_the_same(start, tmp_path):
    frame, state = sales().query("series != 'u' or time >= '2022-02-01'"), tmp_path / "state"
    forecast(frame.query("time < '2021-11-01'"), "y", state=state, **OPTIONS)
    resumed = forecast(frame.query("time >= @start"), "y", state=state, **OPTIONS)
    pd.testing.assert_frame_equal(wide(resumed.forecasts), wide(forecast(frame, "y", **OPTIONS).forecasts))
    with pytest.raises(InputError, match="needs every series"):
        forecast(frame.query("series != 'v'"), "y", state=state, **OPTIONS)


def test_a_series_that_comes_later_adds_up_with_what_was_issued(tmp_path):
    frame, state = sales(42), tmp_path / "state"
    first = forecast(frame.query("series != 'u' or time < '2023-06-01'"), "y", state=state, **OPTIONS)
    later = forecast(frame, "y", state=state, **OPTIONS)
    assert_adds_up(wide(later.next))
    pd.testing.assert_frame_equal(first["v"].next, later["v"].next)


def test_the_columns_can_name_the_series_and_workers_change_nothing():
    one = forecast(sales(), "y", **OPTIONS)
    other = forecast(sales().drop(columns="series"), "y", jobs=2, **OPTIONS)
    assert other["state=N/town=a/kind=1"].next["forecast"].tolist() == pytest.approx(one["u"].next["forecast"].tolist())


@pytest.mark.parametrize("series", [{"a": "a", "b": "b", "all": "all"}, {"a": "zone=a", "b": "zone=b", "all": "total"}])
def test_a_log_leans_on_the_level_that_errs_least(series):
    rng = np.random.default_rng(0)
    y = 100 + rng.normal(size=(2, 120))
    parts = {"a": (y[0], 5), "b": (y[1], 5), "all": (y.sum(axis=0), 0.1)}
    log = pd.concat(
        pd.DataFrame({"time": range(120), "y": own, "model": own + size * rng.normal(size=120)}).assign(
            series=series[name], zone=None if name == "all" else name
        )
        for name, (own, size) in parts.items()
    )
    result = replay(log, rule="mean", hierarchy="zone")
    table = result.forecasts.pivot(index="time", columns="series", values="forecast")
    assert (table[series["all"]] - table[series["a"]] - table[series["b"]]).abs().max() < 1e-9
    errors = (table[[series["all"], series["a"]]] - np.c_[y.sum(axis=0), y[0]])[20:].std()
    assert errors.tolist() == pytest.approx([0.1, 5 / 2**0.5], rel=0.25)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"hierarchy": "state/nowhere"}, "nowhere"),
        ({}, {"hierarchy": "state,state"}, "each column once"),
        ({}, {"hierarchy": "y"}, "another role"),
        ({}, {"loss": "pinball:tau=0.9"}, "do not add up"),
        ({"kind": np.arange(246) % 2}, {}, "more than one 'kind'"),
        ({"town": [None] * 41 + ["a"] * 205}, {}, "has no 'town'"),
        ({"series": np.repeat(["total", *"vwxyz"], 41)}, {}, "also a series"),
    ],
)
def test_mistakes(change, options, message):
    with pytest.raises(InputError, match=message):
        forecast(sales().assign(**change), "y", **OPTIONS | options)


def test_a_pipeline_gives_what_a_run_does(tmp_path):
    frame = sales(29).query("(series != 'u' or time >= '2020-05-01') and (series != 'w' or time < '2021-06-01')")
    frame = frame.assign(y=frame["y"].mask((frame["series"] == "v") & (frame["time"] == "2020-11-01")))
    pipe, issued = Pipeline("y", "time", series="series", **OPTIONS), []
    for time, rows in frame.groupby("time"):
        issued += [one for row in rows.to_dict("records") for one in pipe(row)]
        if time == pd.Timestamp("2021-01-01"):
            pipe.save(tmp_path / "state")
            pipe = Pipeline.load(tmp_path / "state", experts=EXPERTS)
    found, expected = wide(pd.DataFrame(issued)), forecast(frame, "y", **OPTIONS)
    assert_adds_up(found)
    assert len(found) == 27
    found = found.drop(pd.Timestamp("2021-06-01"), level=0)  # the sums of w wait for it, and are issued later
    assert found.to_numpy() == pytest.approx(wide(expected.forecasts).loc[found.index].to_numpy(), nan_ok=True)
    assert_adds_up(wide(pd.DataFrame(pipe.forecast()).query("series != 'w'")).assign(w=0.0))
    scores = pipe.summary()["series"]["total"]["scores"]
    assert scores["plain_mean_mase"] == pytest.approx(expected["total"].summary["scores"]["plain_mean_mase"])


def test_a_pipeline_revises_the_sums_with_their_series():
    frame = sales(14).sort_values("time", kind="stable")
    rows, scored = frame.to_dict("records"), {}

    def note(one):
        if one.series == "total":
            scored[pd.Timestamp(one.time)] = one.y

    pipe = Pipeline("y", "time", series="series", on_round=note, **OPTIONS)
    for row in [*rows[:30], rows[30] | {"y": 9.0}, *rows[31:60], rows[30], *rows[60:]]:
        pipe(row)
    assert_adds_up(wide(pd.DataFrame(pipe.forecast())))
    assert scored[frame["time"].iloc[30]] == pytest.approx(frame["y"][30:36].sum() - rows[30]["y"] + 9)
    assert pipe.summary()["revised_outcomes"] == 6  # the series and its five sums


def test_a_refused_row_adds_no_series_to_the_sums():
    pipe = Pipeline("y", "time", series="series", **OPTIONS)
    rows = sales().query("series != 'z' or time >= '2021-01-01'").sort_values("time", kind="stable").to_dict("records")
    with pytest.raises(InputError, match="must be a number"):
        pipe(rows[0] | {"series": "mistyped", "y": "abc"})
    for row in rows:
        pipe(row)
    coming = pd.DataFrame(
        [{"series": one.series, "time": one.time, "forecast": one.forecast} for one in pipe.forecast()]
    )
    assert_adds_up(coming.pivot(index="time", columns="series", values="forecast"))
