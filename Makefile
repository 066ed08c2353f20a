PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint export bench

demo: .venv/.run
	$(BIN)/python benchmarks/demo.py

test: lint
	$(BIN)/python -m pytest -q -n auto --dist worksteal

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

export: .venv/.test
	$(BIN)/nbdev-export

bench: .venv/.bench
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/python -m benchmarks $(ONLY)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install -q -c constraints.txt -e .
	touch $@

.venv/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install -q -c constraints.txt -e ".[$*]"
	touch $@
