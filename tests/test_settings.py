import pytest
from samples import log_frame

from aggregator import Aggregator, InputError, replay
from aggregator.settings import ReplaySettings, RunSettings


def test_an_iterator_or_a_view_means_what_its_list_does():
    lists = {"levels": [80, 95], "quantiles": [0.1], "known": ["a"], "rule": ["boa", "mean"], "season": [7]}
    expected = RunSettings(**lists).plain()
    assert RunSettings(**{name: iter(values) for name, values in lists.items()}).plain() == expected
    assert RunSettings(**{name: dict.fromkeys(values).keys() for name, values in lists.items()}).plain() == expected
    assert "lo_80" in replay(log_frame(), rule="mean", levels=map(int, ["80"])).forecasts


@pytest.mark.parametrize(
    ("make", "setting", "message"),
    [
        (RunSettings, {"guards": "false"}, "True or False, not 'false'"),
        (RunSettings, {"jobs": "2"}, "whole number, not '2'"),
        (ReplaySettings, {"switches": 2.5}, "whole number, not 2.5"),
        (Aggregator, {"max_open": "5"}, "at least 1, not '5'"),
        (Aggregator, {"prior": [1, 2]}, "a mass for each expert"),
    ],
)
def test_a_value_of_the_wrong_type_is_refused(make, setting, message):
    with pytest.raises(InputError, match=message):
        make(**setting)
