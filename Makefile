# On Windows, run make from a POSIX shell such as Git's.
ifeq ($(OS),Windows_NT)
PYTHON ?= python
SCRIPTS := Scripts
else
PYTHON ?= python3
SCRIPTS := bin
endif
BIN := .venv/$(SCRIPTS)
PYTEST := -m pytest -q -n auto --dist worksteal
export PYTHONUTF8 := 1

# Quarto's conda build must be started through micromamba.
ifneq ($(shell command -v quarto),)
QUARTO := quarto
else
QUARTO_FOLDER := $(abspath .tools/quarto)
QUARTO := micromamba run -p $(QUARTO_FOLDER) quarto
endif
export QUARTO_PYTHON := $(abspath $(BIN))/python

.PHONY: demo test floors bounds lint export bench docs docs-again docs-check paper

demo: .venv/.run
	$(BIN)/python benchmarks/demo.py

test: lint
	$(BIN)/python $(PYTEST) $(ONLY)

# The tests again, with the oldest version that pyproject.toml allows of each dependency.
floors: .tools/floors/.installed
	NUMBA_CACHE_DIR="$(CURDIR)/.tools/floors/kernels" .tools/floors/$(SCRIPTS)/python $(PYTEST) $(ONLY)

CHECKED := conformance pinned rejection lending curves_in_lanes networks individuals snapshots

# numba's cache does not know whether indices were checked, so these kernels have their own.
bounds: .venv/.test
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR="$(CURDIR)/.tools/checked_kernels" \
		$(BIN)/python $(PYTEST) $(or $(ONLY),$(CHECKED:%=tests/test_%.py))

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

export: .venv/.test
	$(BIN)/nbdev-export

bench: .venv/.bench
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/python -m benchmarks $(ONLY)

# A first call says that it is compiling, which does not belong on a page.
docs docs-again paper: export STOCHCOMP_QUIET := 1

CHECK_SITE := $(BIN)/python -m pytest -q --tb=short tests/built_site.py

docs: $(QUARTO_FOLDER) .venv/.test
	$(BIN)/python -m website --quarto "$(QUARTO)"
	$(CHECK_SITE)

# Runs only the notebooks whose own code has changed, and renders only the pages that have.
docs-again: $(QUARTO_FOLDER) .venv/.test
	$(BIN)/python -m website --quarto "$(QUARTO)" --again $(ONLY)

docs-check: .venv/.test
	$(CHECK_SITE)

paper: $(QUARTO_FOLDER) .venv/.test
	for paper in papers/*.qmd; do $(QUARTO) render $$paper || exit 1; done

$(abspath .tools/quarto):
	@command -v micromamba >/dev/null || \
		{ echo "Quarto is missing. Install it (https://quarto.org), or micromamba to fetch it."; exit 1; }
	micromamba create -q -y -p $@ -c conda-forge quarto=1.9.38

# pandas 3.0 misreads the time zones of dateutil 4, so it gets a dateutil of its own day.
.tools/floors/.installed: pyproject.toml
	$(PYTHON) -m venv --clear $(@D)
	sed -n '/^dependencies/,/^]/s/ *"\(.*\)>=\([0-9.]*\).*/\1==\2/p' $< > $(@D)/floors.txt
	$(@D)/$(SCRIPTS)/python -m pip install -q -c $(@D)/floors.txt -e ".[test]" "python-dateutil<3"
	touch $@

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml constraints.txt | .venv/pyvenv.cfg
	$(BIN)/python -m pip install -q -c constraints.txt -e .
	touch $@

.venv/.%: pyproject.toml constraints.txt | .venv/pyvenv.cfg
	$(BIN)/python -m pip install -q -c constraints.txt -e ".[$*]"
	touch $@
