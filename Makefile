# Each target builds what it needs in .venv, from the versions in constraints.txt.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt

.PHONY: demo test test-long lint bench soak fuzz pins

demo: .venv/has-base
	$(BIN)/streamfit demo $(ARGS)

test: .venv/has-test
	$(BIN)/python -m pytest -n 2 -m 'not long' $(ARGS)

test-long: .venv/has-spark .venv/has-dask
	$(BIN)/python -m pytest -m long $(ARGS)

lint: .venv/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# pip compiles the peers and an installed streamfit to bytecode, but not a checkout.
bench: .venv/has-bench
	$(BIN)/python -m compileall -q service
	$(BIN)/python -m benchmarks $(ARGS)

soak: .venv/has-test
	$(BIN)/python -m tests.soak $(ARGS)

fuzz: .venv/has-fuzz
	$(BIN)/python -m tests.fuzz $(ARGS)
	$(BIN)/python -m tests.fuzz_binary $(ARGS)

# Moves every pin to the newest release that pyproject.toml allows.
pins:
	rm -rf .venv && $(PYTHON) -m venv .venv && $(BIN)/pip install --quiet -e '.[test,bench,fuzz,spark,dask]'
	$(BIN)/pip freeze --exclude-editable > constraints.txt

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-base: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e . && touch $@

.venv/has-%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e '.[test,$*]' && touch $@
