"""Frames give the same forecasts however pandas holds them. `make test-lowest` runs this on pandas 2 as well."""

from zoneinfo import ZoneInfo

import pandas as pd
import pytest
from panels import hub, panel
from samples import demand

from aggregator import Pipeline, forecast, replay

ZONE = "Europe/London"
JOB = {"target": "y", "horizon": 24, "issue_at": "10:00", "experts": ["naive", "seasonal_naive"], "rule": "hedge"}


@pytest.fixture(params=["zoneinfo", "pytz"])
def zone(request):
    return ZoneInfo(ZONE) if request.param == "zoneinfo" else pytest.importorskip("pytz").timezone(ZONE)


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
@pytest.mark.parametrize("start", ["2024-03-28", "2024-10-24"])
def test_issues_keep_to_the_local_clock_when_it_changes(zone, unit, start):
    frame = demand(6, start, zone)[["time", "y"]]
    frame["time"] = frame["time"].dt.as_unit(unit)
    issued = forecast(frame, **JOB).forecasts[: 6 * 24]  # a provisional issue may follow
    assert str(issued["time"].dt.tz) == ZONE
    assert set(issued["origin"].dt.hour) == {9}
    assert len(issued.merge(frame, on="time")) == (issued["time"] <= frame["time"].max()).sum() > 96

    pipe = Pipeline(time="time", **JOB)
    by_row = [one for row in frame.to_dict("records") for one in pipe(row)]
    assert [one.time.isoformat() for one in by_row] == [time.isoformat() for time in issued["time"]]
    assert [one.forecast for one in by_row] == issued["forecast"].tolist()


@pytest.mark.parametrize("kind", [object, "string[python]", "string[pyarrow]", "category"])
def test_names_may_be_any_kind_of_text(kind):
    log = panel(6)
    expected = replay(log, rule="hedge").forecasts
    pd.testing.assert_frame_equal(replay(log.astype({"series": kind}), rule="hedge").forecasts, expected)


def test_no_frame_is_changed_or_shared_without_copy_on_write():
    log, (output, truth) = panel(6), hub()
    before = [frame.copy(deep=True) for frame in (log, output, truth)]
    result = replay(log, rule="hedge")
    replay(output, outcomes=truth, rule="hedge")
    result.forecasts.loc[:, "forecast"] = 0.0
    result.ledger.loc[:, "y"] = 0.0
    assert (result.explanation["forecast"] > 0).all()
    for frame, copy in zip((log, output, truth), before, strict=True):
        pd.testing.assert_frame_equal(frame, copy)
