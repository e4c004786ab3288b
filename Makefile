# Every target sets up what it needs in .venv, given only Python 3.11 or later.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Without bytecode, every process that a test starts would compile its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-oldest lint docs bench clean

demo: $(VENV)/.base
	$(BIN)/bayeslin demo

test: $(VENV)/.test
	$(BIN)/pytest -q -n auto --dist worksteal

# The tests again, with the oldest version that pyproject.toml allows of each library.
test-oldest:
	$(PYTHON) -m venv .venv-oldest
	.venv-oldest/bin/python -m pip install --quiet uv
	.venv-oldest/bin/uv pip install --quiet --python .venv-oldest --resolution lowest-direct --editable ".[test]"
	.venv-oldest/bin/pytest -q -n auto

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.dev
	$(BIN)/mkdocs build --strict

# The peers in R are Debian's r-cran-mgcv, r-cran-bms, r-cran-nlme, r-cran-lme4 and r-cran-lmertest.
bench: $(VENV)/.bench
	$(BIN)/python benchmarks/peers.py
	$(BIN)/python benchmarks/features.py
	$(BIN)/python benchmarks/growth.py
	$(BIN)/python benchmarks/mixed.py
	$(BIN)/python benchmarks/files.py
	$(BIN)/python benchmarks/calibration.py --peers
	$(BIN)/python benchmarks/forecasts.py
	OPENBLAS_NUM_THREADS=1 $(BIN)/python benchmarks/accuracy.py
	$(BIN)/python benchmarks/kernels.py
	$(BIN)/python benchmarks/bands.py
	$(BIN)/python benchmarks/faults.py

clean:
	rm -rf $(VENV) site bayeslin-demo.*

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

# Each of these extras includes the tests'. Few of their modules are ever imported, so none is compiled ahead.
$(VENV)/.test $(VENV)/.dev $(VENV)/.bench: $(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable ".[$*]"
	touch $@ $(VENV)/.test
