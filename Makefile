# Needs only make and Python 3.11 or later. Everything is installed into .venv.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

# A file's tests stay in one process, so that its fixtures are built once.
PYTEST := $(BIN)/python -m pytest --numprocesses auto --maxprocesses 8 --dist loadfile

.PHONY: run test check bench lint format openapi constraints

# Options go in ARGS: make run ARGS="--port 9000", make test ARGS=tests/api
run: .venv/.run
	$(BIN)/fitline serve $(ARGS)

test: .venv/.test
	$(PYTEST) $(ARGS)

# Any test that would start a server, a cluster or a browser skips itself.
check: lint .venv/.test
	SKIP_SERVERS=1 $(PYTEST) -rfE $(ARGS)

# Also needs curl and wrk, and Java to include H2O.
bench: .venv/.test .venv/.bench
	$(BIN)/python -m benchmarks.speed $(ARGS)

lint: .venv/.lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/.lint
	$(BIN)/ruff format
	$(BIN)/ruff check --fix

openapi: .venv/.run
	$(BIN)/python openapi/export.py

# Pins the newest versions that pyproject.toml allows.
constraints:
	$(PYTHON) -m venv --clear build/pins
	build/pins/bin/python -m pip install --quiet --editable ".[test,lint,bench]"
	build/pins/bin/python -m pip freeze --all --exclude-editable --exclude pip > constraints.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Fitline needs Python 3.11 or later. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv || { rm -rf .venv; exit 1; }

.venv/.run: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	@touch $@

.venv/.test .venv/.lint .venv/.bench: .venv/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".[$*]"
	@touch $@ .venv/.run
