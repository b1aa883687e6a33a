# Every target sets up .venv by itself. PYTHON must be 3.11 or later.
PYTHON ?= python3
# JAX's current release needs 3.12 or later.
PEERS_PYTHON ?= python3.12
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
PEERS := .venv-peers/.installed
# A process for each core, on one thread each, since torch's threads slow down greatly when they must share cores.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile
BENCHMARKS ?= $(filter-out benchmarks/harness.py,$(wildcard benchmarks/*.py))

.PHONY: run test test-3.12 quick lint bench

# Compare literal with pragmatic learners, and fit the example data. It replaces only its own earlier results.
run: $(INSTALLED)
	$(BIN)/rsa-pyro learn --out results/example-learn --force
	$(BIN)/rsa-pyro fit reference-game --out results/example-fit --force
	@echo
	@echo "Open these reports in a browser:"
	@echo "  $(CURDIR)/results/example-learn/report.html"
	@echo "  $(CURDIR)/results/example-fit/report.html"

test: lint
	$(PYTEST) -ra

# Python 3.12 gets ArviZ 1.x, whose data type differs from that of 3.11's ArviZ 0.23.
test-3.12:
	$(MAKE) test PYTHON=python3.12 VENV=.venv-3.12

quick: $(INSTALLED)
	$(PYTEST) -m "not slow"

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(INSTALLED) $(PEERS)
	@set -e; for script in $(BENCHMARKS); do echo; echo "## $$script"; $(BIN)/python $$script; done

$(INSTALLED): pyproject.toml constraints.txt
	@test -x $(BIN)/pip || $(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "rsa-pyro needs Python 3.11 or later. Name one, as in: make PYTHON=python3.12")'
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --disable-pip-version-check --constraint constraints.txt --editable ".[dev]"
	@touch $@

$(PEERS): benchmarks/peers/requirements.txt
	test -x .venv-peers/bin/pip || $(PEERS_PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --disable-pip-version-check --requirement $<
	@touch $@
