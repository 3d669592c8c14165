"""Tables with a column for each hour, day, month, year or series."""

import json

import numpy as np
import pandas as pd
import pytest

from aggregator import forecast

MONTHS = pd.date_range("2020-01", periods=12, freq="MS")
GERMAN_MONTHS = ["Jan", "Feb", "Mär", "Apr", "Mai", "Jun", "Jul", "Aug", "Sep", "Okt", "Nov", "Dez"]


def text(header, *rows):
    return "".join(",".join(map(str, row)) + "\n" for row in (header, *rows))


@pytest.mark.parametrize(
    ("names", "first", "step"),
    [
        ([f"{hour:02}:00-{(hour + 1) % 24:02}:00" for hour in range(24)], "00:00", "1h"),
        ([f"{hour}:00" for hour in range(1, 25)], "01:00", "1h"),
        ([f"{hour} - {hour + 1}" for hour in range(24)], "00:00", "1h"),
        ([f"HE{hour:02}" for hour in range(1, 25)], "01:00", "1h"),
        (range(24), "00:00", "1h"),
        (range(1, 25), "01:00", "1h"),
        (range(1, 49), "00:00", "30min"),
        ([f"{half // 2:02}:{half % 2 * 30:02}" for half in range(48)], "00:00", "30min"),
    ],
)
def test_a_column_for_each_time_of_day(load, names, first, step):
    values = np.arange(3 * len(names)).reshape(3, -1) * 7 % 50 + 100
    rows = [[f"2024-03-1{day}", *row, sum(row)] for day, row in enumerate(values, 3)]
    found = load(text(["Date", *names, "Total"], *rows))
    assert found["y"] == values.ravel().tolist()
    assert (found.times[0], found.step) == (f"2024-03-13T{first}:00", step)


@pytest.mark.parametrize("names", [MONTHS.strftime("%b"), MONTHS.strftime("%B"), GERMAN_MONTHS, range(1, 13)])
def test_a_column_for_each_month(load, names):
    found = load(text(["Year", *names], [2020, *range(50, 74, 2)], [2021, 7, 9, *[""] * 10]))
    assert found["y"] == [*range(50, 74, 2), 7, 9]
    assert (found.times[0], found.times[-1], found.step) == ("2020-01-01", "2021-02-01", "1mo")


def test_a_column_for_each_quarter_or_day(load):
    assert load("year,Q1,Q2,Q3,Q4\n2020,5,3,8,1\n2021,4,9,,\n").times[-1] == "2021-04-01"
    days = load(text(["year", "month", *range(1, 32)], [2023, 2, *[5] * 28, "", "", ""], [2023, 3, *[6] * 31]))
    assert (len(days.times), days.times[28], days.step) == (59, "2023-03-01", "1d")


@pytest.mark.parametrize(
    ("names", "last"),
    [
        (range(2010, 2016), "2015-01-01"),
        ([f"{year} [YR{year}]" for year in range(2010, 2016)], "2015-01-01"),
        (MONTHS[:6].strftime("%Y-%m"), "2020-06-01"),
        ([f"1/{day}/20" for day in range(22, 28)], "2020-01-27"),
    ],
)
@pytest.mark.parametrize("title", ["", "Source,Our office\n\n"])
def test_a_column_for_each_date_and_a_row_for_each_series(load, names, last, title):
    rows = ["Sales", "North", 5, 3, 8, 1, 9, 2], ["Sales", "South", 4, 6, 2, 7, 3, 5]
    found = load(title + text(["Indicator", "Region", *names], *rows))
    assert (found.table.series, found.times[-1]) == ("Region", last)
    assert found["y"] == [*rows[0][2:], *rows[1][2:]]


def test_group_names_totals_and_a_last_line_without_its_end(load):
    hours = text(["Day", *(f"{hour}:00" for hour in range(24))], ["2024-01-01", *[5] * 24], ["Total", *[5] * 24])
    assert load("Details,Values\n" + hours)["y"] == [5] * 24
    assert (
        load("Region,2010,2011,2012\nNorth,5,3,8\nSouth,4,6,2\nTotal,9,9,10")["Region"] == ["North"] * 3 + ["South"] * 3
    )


def test_the_rows_may_hold_the_finer_part_of_the_time(load):
    months = load(text(["Month", 2020, 2021, 2022], *([f"{day:%b}", 50 + day.month, 7, 3] for day in MONTHS)))
    assert (months["y"], months.step) == ([*range(51, 63), *[7] * 12, *[3] * 12], "1mo")
    hours = load(text(["", "2024-01-01", "2024-01-02", "2024-01-03"], *([f"{h}:00", h, 7, 3] for h in range(24))))
    assert (hours["y"], hours.step) == ([*range(24), *[7] * 24, *[3] * 24], "1h")


def test_numbered_steps_and_a_name_in_two_columns(load):
    places = ["", "France", 46.2], ["Reunion", "France", -21.1], ["", "Italy", 41.8]
    header = ["State", "Country", "Lat", *(f"d_{step}" for step in range(1, 15))]
    found = load(text(header, *([*place, *[5] * 14] for place in places)))
    assert found["State/Country"][::14] == ["France", "Reunion/France", "Italy"]
    assert found.times == [*range(1, 15)] * 3


def test_a_bad_cell_is_named_by_its_line(load):
    with pytest.raises(ValueError, match=r"line 3.*'oops' is not a number"):
        load(text(["Year", *MONTHS.strftime("%b")], [2020, *range(50, 74, 2)], [2021, *[7] * 11, "oops"]))


def test_columns_that_only_look_wide_stay_columns(load):
    found = load("date,y,2019,2020,2021\n2024-01-01,1,2,3,4\n2024-01-02,5,6,7,8\n")
    assert (found["y"], found.table.numeric) == ([1, 5], ["2019", "2020", "2021"])
    assert load(text(["year", "y", *MONTHS.strftime("%b")], [2020, 9, *[0] * 12], [2021, 4, *[1] * 12]))["y"] == [9, 4]


@pytest.mark.parametrize("target", ["north,south", "*", ["north", "south"]])
def test_a_column_for_each_series(target):
    rng = np.random.default_rng(0)
    wide = pd.DataFrame({"date": pd.date_range("2024-01-01", periods=20), "north": rng.random(20), "south": 3.0})
    options = {"rule": "mean", "experts": {"last": lambda history: history[-1]}}
    expected = forecast(wide.melt("date", var_name="series", value_name="y"), **options).forecasts
    pd.testing.assert_frame_equal(forecast(wide, target, **options).forecasts, expected)


def test_inspect_reads_a_wide_table_as_run_does(cli):
    pd.DataFrame([["North", 5, 3, 8], ["South", 4, 6, 2]], columns=["Region", 2010, 2011, 2012]).to_excel("a.xlsx")
    facts = json.loads(cli("inspect a.xlsx --json").out)
    assert (facts["series"], facts["values"], facts["sum"], facts["step"]) == (2, 6, 28, "1y")
