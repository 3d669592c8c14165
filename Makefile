PYTHON ?= python3
VENV ?= .venv
TORCH ?= torch
BIN := $(VENV)/bin
LOWEST := $(VENV)/lowest

.PHONY: demo test test-lowest test-guides test-foundation lint docs notebooks

demo: $(VENV)/.product
	$(BIN)/aggregator run examples/demand.csv --level 80,95 --out forecasts.csv --report report.html

test: $(VENV)/.test
	$(BIN)/pytest -q -n auto

# The manual's guides, with nothing but the installed package.
test-guides: $(VENV)/.test
	$(PYTHON) -m venv $(VENV)/guides
	$(VENV)/guides/bin/pip install -q ".[serve]"
	INSTALLED="$(abspath $(VENV))/guides/bin" $(BIN)/pytest -q tests/test_docs.py -k guide_works

# The tests at the lower bounds in pyproject.toml, and beside libraries that need pandas 2.
test-lowest:
	$(PYTHON) -m venv $(LOWEST)
	$(LOWEST)/bin/pip install -q uv
	$(LOWEST)/bin/uv pip compile pyproject.toml --extra dask --extra postgres --python $(LOWEST) \
		--resolution lowest-direct --no-deps --only-binary :all: --no-header --no-annotate > $(LOWEST)/bounds.txt
	$(LOWEST)/bin/pip install -q -c $(LOWEST)/bounds.txt -e ".[test]" statsforecast lightgbm
	NUMBA_CACHE_DIR=$(abspath $(LOWEST))/compiled $(LOWEST)/bin/pytest -q -n auto

# Real pretrained models, in an environment of their own.
test-foundation:
	$(PYTHON) -m venv $(VENV)/foundation
	$(VENV)/foundation/bin/pip install -q "$(TORCH)" -e ".[foundation,test]"
	$(VENV)/foundation/bin/pytest -q tests/foundation

lint: $(VENV)/.test $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.docs
	$(BIN)/python docs/tools/reference.py
	$(BIN)/mkdocs build

notebooks: $(VENV)/.notebooks
	PATH="$(abspath $(BIN)):$$PATH" jupyter-execute notebooks/*.ipynb

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.product: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e .
	touch $@

$(VENV)/.%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e ".[$*]"
	touch $@
