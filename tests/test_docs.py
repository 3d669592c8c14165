"""The manual is true: its examples run, its guides work word for word, and its links lead somewhere."""

import doctest
import json
import os
import re
import runpy
import shutil
import socket
import subprocess
import sys
import types
from pathlib import Path

import pandas as pd
import pytest

from experts.catalog import DEFAULT_POOL

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
GUIDES = [DOCS / "tutorial.md", *sorted(DOCS.glob("guides/*.md"))]
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
REFERENCE = sorted(DOCS.glob("reference/*.md"))
NEXT_STEP = "-- the next step --"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (empty := tmp_path / "empty").mkdir()
    monkeypatch.chdir(empty)
    return empty


def blocks(page, languages="python|sh"):
    return re.findall(rf"^```({languages})\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def user_environment(commands):
    """With `aggregator` and `python` on the path: those of the folder that $INSTALLED names, or else this clone's."""
    if installed := os.environ.get("INSTALLED"):
        return os.environ | {"PYTHONPATH": "", "PATH": f"{installed}{os.pathsep}{os.environ['PATH']}"}
    commands.mkdir(exist_ok=True)
    for name, arguments in ("python", ""), ("aggregator", "-P -m aggregator"):
        (commands / name).write_text(f'#!/bin/sh\nexec "{sys.executable}" {arguments} "$@"\n')
        (commands / name).chmod(0o755)
    return os.environ | {"PYTHONPATH": str(ROOT), "PATH": f"{commands}{os.pathsep}{os.environ['PATH']}"}


def shell(script, folder):
    """Run a script as a user would. Gives all that it printed."""
    environment = user_environment(folder.parent / "commands")
    script = f"set -e\nexec 2>&1\ntrap 'kill $(jobs -p) 2>/dev/null || true' EXIT\n{script}"
    finished = subprocess.run(["bash", "-c", script], cwd=folder, env=environment, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout[-5000:]
    return finished.stdout


def follow(guide, folder):
    """Take each step in one shell, with each Python block as a program. Gives what each step printed."""
    steps = [code if language == "sh" else f"python <<'END'\n{code}END\n" for language, code in blocks(guide)]
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    script = f"echo {NEXT_STEP}\n".join(steps)
    # The one change: a service gets a free port, so that the test never talks to another program.
    script = re.sub(r"(?<=--port )8000|(?<=127\.0\.0\.1:)8000", str(port), script)
    return shell(script, folder).split(NEXT_STEP)


def without_figures(text):
    """Figures move with each release, and with them the columns and the experts that lead."""
    text = re.sub(rf"\b({'|'.join(DEFAULT_POOL)})\b", "@", text)
    return " ".join(re.sub(r"[-+]?\d[\d,.]*(e-\d+)?", "#", text).split())


def shown_outputs(guide):
    """Each line of a `text` block, with the place of the step that should print it."""
    step = -1
    for language, code in blocks(guide, "python|sh|text"):
        if language == "text":
            yield from ((step, line) for line in code.splitlines())
        else:
            step += 1


def check_tutorial(printed):
    issued = pd.read_csv("ledger.csv")["forecast"]
    assert pd.read_csv("combined.csv")["forecast"].tolist() == issued.tolist()


def check_day_ahead_load(printed):
    daily, backtest = (pd.read_csv(name, index_col="time")["forecast"] for name in ("forecasts.csv", "backtest.csv"))
    before_the_revision = daily[daily.index < "2024-04-01"]
    assert before_the_revision.tolist() == backtest[before_the_revision.index].tolist()
    assert daily.index.str.startswith("2024-03-31").sum() == 23
    assert (daily / backtest).dropna().between(0.95, 1.05).all()


def check_demand_planning(printed):
    cola = pd.read_csv("forecasts.csv").query("series == 'south-cola'")["forecast"].tail(4).tolist()
    assert cola[1] / cola[0] == pytest.approx(1.8, rel=0.15)
    assert pd.read_csv("scores.csv", index_col="series")["rmsse"]["overall"] < 1
    plan = pd.read_csv("plan.csv").groupby("series")["forecast"].last()
    assert plan.filter(like="store=").sum() == pytest.approx(plan["total"])


def check_combining_vendors(printed):
    ours, fixed = (
        float(re.search(rf"^{name} +([\d.]+)", printed[1], re.M)[1]) for name in ("auto", "best convex mixture")
    )
    assert ours < fixed
    without = {name: float(rmse) for name, rmse in re.findall(r"without (\w+).*RMSE (.*)", printed[2])}
    assert without["acme"] <= without["nobody"] < without["cirrus"] == max(without.values())
    assert "exit code 2" in printed[4]
    assert pd.read_csv("why.csv").iloc[-1]["absent:acme:forecast"] == "no forecast"


def check_forecast_hub(printed):
    submission = pd.read_csv("2024-04-27-hub-ensemble.csv")
    assert len(submission) == 3 * 3 * 7
    assert submission.groupby(["location", "horizon"])["value"].is_monotonic_increasing.all()


def check_running_the_service(printed):
    issued, settled = (json.loads(step.splitlines()[-1]) for step in (printed[1], printed[-1]))
    assert settled["forecast"] == issued["forecast"] < 61


@pytest.mark.parametrize("guide", GUIDES, ids=lambda page: page.name)
def test_a_guide_works_word_for_word_in_an_empty_folder(guide, folder):
    printed = follow(guide, folder)
    for step, line in shown_outputs(guide):
        assert without_figures(line) in without_figures(printed[step]), printed[step]
    assert not re.search("Warning|Traceback", "".join(printed))
    globals()[f"check_{guide.stem.replace('-', '_')}"](printed)  # what its prose claims


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page) and page not in GUIDES], ids=lambda page: page.name
)
def test_examples_run(page, folder, monkeypatch):
    shutil.copytree(ROOT / "examples", folder / "examples")
    module = types.ModuleType("example")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    for language, code in blocks(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), vars(module))
        else:
            shell(code, folder)


def test_the_reference_is_up_to_date():
    wanted = runpy.run_path(str(DOCS / "tools" / "reference.py"))["pages"]()
    found = {page.name: page.read_text(encoding="utf-8") for page in REFERENCE}
    assert found == wanted, "run `python docs/tools/reference.py`, or `make docs`"


@pytest.mark.parametrize("page", [page for page in REFERENCE if blocks(page, "pycon")], ids=lambda page: page.name)
def test_the_examples_of_the_reference_run_with_the_imports_that_it_shows(page):
    session = "\n".join(code for _, code in blocks(page, "pycon"))
    examples = doctest.DocTestParser().get_doctest(session, {}, page.name, None, 0)
    assert not doctest.DocTestRunner(verbose=False).run(examples).failed


@pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "CHANGELOG.md", ROOT / "notebooks/README.md"], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
