PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-all lint benchmark torch cuda

demo: $(VENV)/.installed
	$(BIN)/su-jax demo

test: $(VENV)/.installed
	$(BIN)/pytest --numprocesses 2 -m "not slow" $(ARGS)

test-all: $(VENV)/.installed
	$(BIN)/pytest --numprocesses 2 $(ARGS)

lint: $(VENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: torch
	$(BIN)/python -m benchmarks.speed $(ARGS)

torch: $(VENV)/.installed
	$(BIN)/pip install --quiet --editable ".[torch]"

cuda: $(VENV)/.installed
	$(BIN)/pip install --quiet --editable ".[cuda]"

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
