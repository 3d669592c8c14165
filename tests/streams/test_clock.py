import dataclasses
import json
import pickle
from datetime import UTC, date, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

from streams.time.clock import DAY, HOUR, Clock, Span, infer_step


def micros(index):
    return index.as_unit("us").asi8


@pytest.mark.parametrize(
    ("text", "span", "written"),
    [
        ("36h", Span(36 * HOUR), "36h"),
        ("24h", Span(DAY), "1d"),
        ("-14h", Span(-14 * HOUR), "-14h"),
        ("1h30min", Span(5_400_000_000), "90min"),
        ("0.5d", Span(12 * HOUR), "12h"),
        ("2 weeks", Span(14 * DAY), "2w"),
        ("250ms", Span(250_000), "250ms"),
        ("1mo", Span(months=1), "1mo"),
        ("1Q", Span(months=3), "1q"),
        ("-1y", Span(months=-12), "-1y"),
        ("0h", Span(), "0s"),
        (timedelta(minutes=15), Span(900_000_000), "15min"),
    ],
)
def test_spans_parse_and_are_written_back(text, span, written):
    assert Span.parse(text) == span == Span.parse(written)
    assert str(span) == written


@pytest.mark.parametrize("text", ["", "12", "1m", "h", "1h-2min", "0.5mo", "99999999999y"])
def test_other_text_is_no_span(text):
    with pytest.raises(ValueError, match="duration"):
        Span.parse(text)


@pytest.mark.parametrize("zone", [None, "UTC", "Europe/Paris", "Europe/London", "Australia/Sydney", "+05:30"])
@pytest.mark.parametrize(
    ("frequency", "step"),
    [("h", "1h"), ("D", "1d"), ("28D", "4w"), ("MS", "1mo"), ("ME", "1mo"), ("QE", "1q"), ("YS", "1y")],
)
def test_steps_follow_the_calendar_as_pandas_does(zone, frequency, step):
    tz = ZoneInfo(zone) if zone and "/" in zone else zone  # pandas 2 would take pytz, whose summers end in 2037
    index = pd.date_range("2020-01-31", periods=9000 if frequency == "h" else 130, freq=frequency, tz=tz)
    times, counted = micros(index), np.arange(len(index))
    clock = Clock(infer_step(times), zone)
    assert clock.step == Span.parse(step)
    assert (clock.steps(times, times[3]) == counted - 3).all()
    assert (clock.steps(times - 1, times[3]) == counted - 4).all()
    assert (clock.times(counted - 3, times[3]) == times).all()
    assert (clock.wall(times) == micros(index.tz_localize(None))).all()
    assert (micros(clock.index(times)) == times).all()


def test_the_step_is_the_commonest_difference():
    assert infer_step(np.array([0, 1, 1, 3, 5, 7, 20]) * HOUR) == Span(2 * HOUR)
    assert infer_step(np.array([5, 5])) is None


@pytest.mark.parametrize("zone", ["Europe/Paris", "America/St_Johns", "Australia/Lord_Howe"])
def test_text_and_datetimes_agree_with_the_standard_library(zone):
    clock = Clock(Span(HOUR), zone)
    moments = [datetime(2021, 1, 1, tzinfo=UTC) + timedelta(hours=hour) for hour in range(8760)]
    times = np.array([clock.parse(moment) for moment in moments])
    expected = [moment.astimezone(ZoneInfo(zone)).isoformat() for moment in moments]
    assert clock.format(times).to_pylist() == expected
    assert [moment.isoformat() for moment in clock.datetimes(times)] == expected


def test_readings_that_come_twice_or_never():
    clock = Clock(Span(HOUR), "Europe/Paris")
    wall = np.array(["2024-10-27T02:30", "2024-03-31T02:30"], "M8[us]").view(np.int64)
    assert clock.format(clock.instants(wall)).to_pylist() == ["2024-10-27T02:30:00+02:00", "2024-03-31T03:30:00+02:00"]


def test_the_form_of_times_follows_the_clock():
    assert Clock(Span(DAY)).text(DAY) == "1970-01-02"
    assert Clock(Span(DAY)).text(DAY + HOUR) == "1970-01-02T01:00:00"
    assert Clock(Span(HOUR), "UTC").text(DAY) == "1970-01-02T00:00:00Z"
    assert Clock(Span(1000)).text(0) == "1970-01-01T00:00:00.000000"
    assert Clock(Span(1), dated=False).format(np.array([7])).to_pylist() == [7]
    assert len(Clock(Span(HOUR), "Europe/Paris").format(np.empty(0, np.int64))) == 0


@pytest.mark.parametrize(
    "value",
    [
        "1970-01-02",
        "1970-01-01T23:00Z",
        date(1970, 1, 2),
        datetime(1970, 1, 2),
        np.datetime64("1970-01-02"),
        pd.Timestamp("1970-01-02 08:00", tz="Asia/Tokyo"),
    ],
)
def test_one_time_of_any_type(value):
    assert Clock(zone="Europe/Paris").parse(value) == 23 * HOUR


@pytest.mark.parametrize("value", ["tomorrow", None, pd.NaT, np.datetime64("NaT"), 5, "2024-01-01T00:00Z"])
def test_what_is_no_wall_clock_time_is_refused(value):
    with pytest.raises(ValueError, match="time"):
        Clock().parse(value)


def test_the_clock_that_one_value_implies():
    assert Clock.of(3, None) == Clock(dated=False)
    assert Clock.of("2024-01-01", None) == Clock()
    assert Clock.of("2024-01-01T00:00Z", None) == Clock(zone="UTC")
    assert Clock.of("2024-01-01T00:00Z", "Asia/Tokyo") == Clock(zone="Asia/Tokyo")
    assert Clock.of(datetime(2024, 1, 1, tzinfo=timezone(-timedelta(hours=3.5))), None) == Clock(zone="-03:30")
    assert Clock.of(pd.Timestamp("2024-01-01", tz="Europe/Paris"), None) == Clock(zone="Europe/Paris")


def test_a_clock_survives_json_and_pickle():
    clock = Clock(Span(months=3), "Europe/Paris")
    assert Clock(**json.loads(json.dumps(dataclasses.asdict(clock)))) == clock == pickle.loads(pickle.dumps(clock))


def test_an_unknown_zone_is_refused():
    with pytest.raises(ValueError, match="unknown time zone 'Paris'"):
        Clock(zone="Paris")
