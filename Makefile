# Every target sets up what it needs in .venv. ARGS goes to the command: make run ARGS="--port 9000"

new_enough = $(shell $(1) -c 'import sys; sys.version_info >= (3, 11) and print("$(1)")' 2>/dev/null)
PYTHON ?= $(firstword $(foreach name,python3 python3.13 python3.12 python3.11,$(call new_enough,$(name))))
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint requirements.lock
PYTEST := $(BIN)/pytest --numprocesses auto --dist worksteal

.PHONY: run test test-slow lint bench faults docs lock

run: .venv/.run
	$(BIN)/prefixd serve $(ARGS)

test: .venv/.dev
	$(PYTEST) $(ARGS)

test-slow: .venv/.dev
	$(PYTEST) -m "slow and not live" $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.dev
	$(BIN)/python -m benchmarks $(ARGS)

faults: .venv/.dev
	$(BIN)/python -m benchmarks.faults $(ARGS)

docs: .venv/.run
	$(BIN)/python -m proxy.settings.reference

# Needs uv, which resolves for every platform and Python at once. ARGS=--upgrade moves the pins.
lock:
	uv pip compile --quiet --universal --python-version 3.11 --extra dev --no-annotate \
		--custom-compile-command "make lock" --output-file requirements.lock pyproject.toml $(ARGS)

$(BIN)/pip:
	$(or $(PYTHON),$(error prefixd needs Python 3.11 or later. Name yours with PYTHON=/path/to/python)) -m venv .venv

.venv/.run: pyproject.toml requirements.lock | $(BIN)/pip
	@echo "Installing prefixd into .venv"
	@$(INSTALL) --editable .
	@touch $@

.venv/.dev: pyproject.toml requirements.lock | $(BIN)/pip
	@echo "Installing prefixd and its test tools into .venv"
	@$(INSTALL) --editable ".[dev]"
	@touch $@ .venv/.run
