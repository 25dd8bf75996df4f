PYTHON ?= python3
BIN := .venv/bin
# One more than the cores, since many tests wait for a process or a timer.
WORKERS ?= $(shell expr $$(getconf _NPROCESSORS_ONLN) + 1)
PYTEST = $(BIN)/python -m pytest --numprocesses $(WORKERS) --maxprocesses 4 --dist loadfile --no-loadscope-reorder
TEST_EFFORT ?= 3
BENCHMARKS ?= $(basename $(notdir $(shell grep -l '^if __name__' benchmarks/*.py)))

# The tests start many processes, and each would otherwise compile the whole project again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help run test test-long test-cluster test-install lint format bench pin

help:
	@sed -n 's/^\([a-z-]*\):.*## /\1:/p' Makefile | awk -F: '{ printf "make %-14s%s\n", $$1, $$2 }'

run: .venv/runtime-installed ## Start Tidegate with a demo fleet (ARGS="--port 8080")
	$(BIN)/tidegate up --demo $(ARGS)

test: .venv/dev-installed ## Run the tests that need no cluster, on SQLite (ARGS="-k webhook")
	$(PYTEST) -m "not cluster and not install and not long" $(ARGS)

test-long: .venv/dev-installed ## Run the random tests with more seeds and examples, and the longest tests (TEST_EFFORT=20)
	TEST_EFFORT=$(TEST_EFFORT) $(PYTEST) -m "(random or long) and not cluster" $(ARGS)

# What a browser shows, and how InfluxDB answers, is the same on either database.
test-cluster: .venv/dev-installed ## Run the tests that use a database on PostgreSQL, and those that need Pulsar or Redis
	$(BIN)/python -m tests.servers postgres -- $(PYTEST) -m "cluster or (database and not (faults or browser or influxd))" $(ARGS)

test-install: .venv/dev-installed ## Install the last commit in an empty virtualenv, and run its demo
	$(BIN)/python -m pytest -m install tests/tidegate/test_install.py

lint: .venv/dev-installed ## Check style, types and the direction of imports
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports
	$(BIN)/mypy

format: .venv/dev-installed ## Format the code
	$(BIN)/ruff check --select I --fix
	$(BIN)/ruff format

bench: .venv/dev-installed ## Run the benchmarks (BENCHMARKS=deliveries)
	@for name in $(BENCHMARKS); do echo "== $$name"; $(BIN)/python -m benchmarks.$$name || exit; done

pin: .venv/dev-installed ## Write the requirements files from pyproject.toml (ARGS=--upgrade)
	$(BIN)/uv pip compile $(PINNING) pyproject.toml --extra logs -o requirements.txt
	$(BIN)/uv pip compile $(PINNING) --group dev -c requirements.txt -o requirements-dev.txt

PINNING = --quiet --universal --python-version 3.11 --no-annotate --custom-compile-command "make pin" $(ARGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Tidegate needs Python 3.11 or later. Name one, as in: make PYTHON=python3.12 run")'
	$(PYTHON) -m venv .venv || { rm -rf .venv; exit 1; }

.venv/runtime-installed: requirements.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --disable-pip-version-check -r requirements.txt -e .
	@touch $@

.venv/dev-installed: requirements-dev.txt .venv/runtime-installed
	$(BIN)/python -m pip install --quiet --no-compile --disable-pip-version-check -r requirements-dev.txt
	@touch $@
