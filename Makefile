PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet $(PIP_FLAGS) --disable-pip-version-check --constraint constraints.txt
PARALLEL := --numprocesses auto --maxprocesses 4
EXTRAS := dev,ray,rllib,examples,offline
FLOOR_TESTS ?= tests

.PHONY: demo docs test test-quick test-extras test-floors lint

demo: .venv/installed
	$(BIN)/fairrec suite examples.ppo_single_file:train random --data synthetic --seeds 2 --steps 30000 \
		--out runs/demo-suite
	$(BIN)/fairrec bench --env FairRec-Synthetic-v0 --seeds 3 --steps 80000 --out runs/demo \
		--agents random,most-popular,top-rated,mf,quota,price,a2fair,item-ranker,oracle

docs: .venv/installed-dev
	$(BIN)/python docs/stage.py
	$(BIN)/zensical build --clean --strict

test: .venv/installed-dev
	$(BIN)/pytest $(PARALLEL)

test-quick: .venv/installed-dev
	$(BIN)/pytest $(PARALLEL) -m 'not (slow or data or browser or extras)'

# $(call apart,FOLDER,PIP ARGUMENTS,PYTEST ARGUMENTS): tests in a venv of their own, with its own compiled code.
define apart
	$(PYTHON) -m venv $(1)
	$(1)/bin/pip install --quiet $(PIP_FLAGS) --disable-pip-version-check --constraint constraints.txt $(2)
	NUMBA_CACHE_DIR=$(abspath $(1))/numba $(1)/bin/pytest $(3)
endef

# Apart from .venv, since RLlib and Tianshou hold Gymnasium and pandas back.
test-extras:
	$(call apart,.venv-extras,--editable '.[$(EXTRAS)]',-m extras)

# Every requirement at its lowest version in setup.cfg, but for torch, which constraints.txt pins.
test-floors:
	mkdir -p .venv-floors
	sed -n '/^install_requires/,/^$$/s/>=/==/p' setup.cfg | grep -vw torch > .venv-floors/floors.txt
	$(call apart,.venv-floors,--constraint .venv-floors/floors.txt --editable '.[dev]',$(PARALLEL) $(FLOOR_TESTS))

# mypy cannot follow the mapped packages in a checkout, so it reads an installed copy.
lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build
	$(PIP) --no-deps --target build/installed .
	cd build/installed && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache \
		-p fairrec_gym -m envs_registry

.venv/installed: setup.cfg constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(PIP) --editable '.[dev]'
	touch $@
