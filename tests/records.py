"""Comparisons with frozen outputs."""

import pandas as pd
import pytest

ACCOUNTS = "rounds", "scored", "mean_loss", "plain_mean_loss", "rivals", "intervals", "quantiles", "revised_outcomes"
ACCOUNTS += "regret", "limited_outcomes"
"""The part of a summary that follows from the record alone, and so holds in every later release."""


def accounts(summary):
    return {key: summary[key] for key in ACCOUNTS if key in summary}


def assert_has_accounts(summary, frozen):
    found, expected = (pd.json_normalize(accounts(one)).iloc[0].to_dict() for one in (summary, frozen))
    assert {key: found[key] for key in expected} == pytest.approx(expected)


def assert_holds(found, frozen, tolerance=1e-12, place=""):
    """Dicts may have gained keys."""
    if isinstance(frozen, dict):
        for key, value in frozen.items():
            assert_holds(found[key], value, tolerance, f"{place}.{key}")
    elif isinstance(frozen, list):
        assert len(found) == len(frozen), place
        for i, value in enumerate(frozen):
            assert_holds(found[i], value, tolerance, f"{place}[{i}]")
    elif isinstance(frozen, float):
        assert found == pytest.approx(frozen, rel=tolerance, abs=tolerance, nan_ok=True), place
    else:
        assert found == frozen, place
