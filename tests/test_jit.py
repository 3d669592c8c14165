import json
import os
import pty
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from samples import demand, log_frame, log_of_forecasts

from aggregator import Aggregator, CustomLoss, forecast, replay
from aggregator.core.jit import fingerprint
from aggregator.evaluate.rivals import MAIN_RULES
from aggregator.rules import RULES

RULE = """
from dataclasses import dataclass
from typing import NamedTuple
import numpy as np
from aggregator.rules.base import Rule

class State(NamedTuple):
    unused: np.ndarray
    def weigh(self, round): return {offset}
    def update(self, round, outcome): pass

@dataclass(frozen=True, kw_only=True)
class Shifted(Rule):
    name = "shifted"
    def start(self, experts, banks): return State(np.zeros(1))
"""
USE = """
from aggregator import Aggregator
from mine import Shifted
Aggregator(Shifted()).save("db")
print(Aggregator.load("db").predict([1, 3]))
"""


def test_an_edit_to_a_rule_of_your_own_takes_effect_and_the_rule_loads(tmp_path):
    for offset in 0.0, 100.0:
        (tmp_path / "mine.py").write_text(RULE.format(offset=offset))
        assert float(subprocess.check_output([sys.executable, "-B", "-c", USE], cwd=tmp_path)) == 2 + offset


def test_the_fingerprint_covers_kernels_in_any_folder_and_nothing_else(tmp_path):
    (tmp_path / "deep" / "er").mkdir(parents=True)
    found = []
    for name, text in ("a", "@kernel\n1"), ("a", "@kernel\n2"), ("b", "@nan_kernel\n"), ("c", "no kernels here"):
        (tmp_path / "deep" / "er" / f"{name}.py").write_text(text)
        found.append(fingerprint.__wrapped__(tmp_path))
    assert len(set(found[:3])) == 3
    assert found[3] == found[2]


def test_compiling_is_shown_at_a_terminal(tmp_path):
    """A rule of your own is never cached, so there is always something to compile."""
    (tmp_path / "mine.py").write_text(RULE.format(offset=0.0))
    log_frame(5).to_csv(tmp_path / "log.csv", index=False)
    program = "import mine; from aggregator.cli import main; main()"
    command = [sys.executable, "-B", "-c", program, "replay", "log.csv", "--rule", "shifted", "--out", "out.csv"]
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    with subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=subprocess.DEVNULL, stderr=terminal) as run:
        os.close(terminal)
        shown = b""
        with os.fdopen(screen, "rb", buffering=0) as lines, suppress(OSError):  # how Linux ends a terminal's output
            for line in lines:
                shown += line
    assert run.returncode == 0, shown
    assert shown.count(b"compiling for this machine, once") == 1
    assert re.search(rb"Compiling, step \d+: aggregator.core.loop", shown)


@pytest.mark.parametrize("options", [{"block": 3}, {"loss": "absolute", "guards": False}])
def test_the_rules_of_the_comparison_share_a_loop_and_keep_their_own_numbers(options):
    log = log_frame(150, absent=0.1)
    compared = {row["name"]: row["mean_loss"] for row in replay(log, **options).summary["comparison"]}
    for rule in MAIN_RULES:
        assert compared[rule] == pytest.approx(replay(log, rule=rule, **options).summary["mean_loss"]), rule


def all_kinds_of_kernels():
    X, y = log_of_forecasts(40, absent=0.1)
    found = {rule: Aggregator(rule).run(X, y) for rule in RULES}
    found["loss"] = Aggregator(loss=CustomLoss(lambda x, y: abs(x - y), lambda x, y: np.sign(x - y))).run(X, y)
    ledger = forecast(demand(16), "y", known="temperature", levels=80).ledger.select_dtypes("number")
    found |= {f"pool {name}": values[-24:] for name, values in ledger.items()}
    return {name: values.tolist() for name, values in found.items()}


def test_plain_python_gives_the_compiled_numbers_when_the_jit_is_disabled():
    program = "import json, test_jit; print(json.dumps(test_jit.all_kinds_of_kernels()))"
    here = Path(__file__).parent
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1", "PYTHONPATH": str(here.parent)}
    plain = json.loads(
        subprocess.check_output([sys.executable, "-W", "error", "-c", program], cwd=here, env=environment)
    )
    for name, compiled in all_kinds_of_kernels().items():
        # The pool's networks work in single precision, and a last digit can turn one of boosting's splits.
        tolerance = 0.1 if name == "pool boosting" else 0.01 if name.startswith("pool") else 1e-8
        assert plain[name] == pytest.approx(compiled, rel=tolerance, nan_ok=True), name
