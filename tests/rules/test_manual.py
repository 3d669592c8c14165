"""docs/rules.md names every rule and loss, and explains every setting of a rule."""

import dataclasses
import re
from pathlib import Path

from aggregator.losses import LOSSES
from aggregator.rules import RULES

PAGE = (Path(__file__).parents[2] / "docs" / "rules.md").read_text(encoding="utf-8")


def names_in_table(header, column):
    rows = PAGE.partition(f"\n| {header} |")[2].partition("\n\n")[0].splitlines()[2:]
    return {name for row in rows for name in re.findall(r"`(\w+)`", row.split("|")[column])}


def test_the_tables_have_every_rule_and_loss():
    assert names_in_table("Kind", 2) == set(RULES)
    assert names_in_table("Loss", 1) == set(LOSSES)


def test_every_setting_is_explained():
    assert names_in_table("Setting", 1) == {own.name for rule in RULES.values() for own in dataclasses.fields(rule)}
