PYTHON ?= python3
BIN := .venv/bin

# Quarto's conda build must be started through micromamba.
ifneq ($(shell command -v quarto),)
QUARTO := quarto
else
QUARTO_FOLDER := $(abspath .tools/quarto)
QUARTO := micromamba run -p $(QUARTO_FOLDER) quarto
endif
export QUARTO_PYTHON := $(abspath $(BIN))/python

.PHONY: demo test lint export bench docs paper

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

# The notebooks are executed in a copy, so that the committed ones stay as they are.
docs: $(QUARTO_FOLDER) .venv/.test
	rm -rf .tools/site _site && mkdir -p .tools/site
	cp -r _quarto.yml nbs docs .tools/site
	find .tools/site/nbs -name '*.ipynb' -not -path '*/.ipynb_checkpoints/*' | \
		PATH="$(abspath $(BIN)):$$PATH" xargs -n 1 -P 2 jupyter execute --inplace
	$(QUARTO) render .tools/site --log .tools/site.log
	! grep WARN .tools/site.log | grep -v IPKernelApp
	mv .tools/site/_site _site
	$(BIN)/python tests/site_links.py _site

paper: $(QUARTO_FOLDER) .venv/.test
	for paper in papers/*.qmd; do $(QUARTO) render $$paper || exit 1; done

$(abspath .tools/quarto):
	@command -v micromamba >/dev/null || \
		{ echo "Quarto is missing. Install it (https://quarto.org), or micromamba to fetch it."; exit 1; }
	micromamba create -q -y -p $@ -c conda-forge quarto=1.9.38

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install -q -c constraints.txt -e .
	touch $@

.venv/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install -q -c constraints.txt -e ".[$*]"
	touch $@
