PYTHON ?= python3
# The release that the tests and figures use. Any from 2.9 on will do: make test TORCH=torch
TORCH ?= torch==2.13.0
OLDEST_PYTHON ?= python3.10
BIN := .venv/bin
PYTEST := -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile

.PHONY: demo test test-minimum lint docs install

demo: install
	$(BIN)/cmr-moco demo

test: lint
	OMP_NUM_THREADS=1 $(BIN)/python $(PYTEST)

test-minimum: .venv-minimum/installed
	OMP_NUM_THREADS=1 .venv-minimum/bin/python $(PYTEST)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

docs: install
	$(BIN)/mkdocs build --strict

install: .venv/installed

.venv/installed: setup.cfg setup.py pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "$(TORCH)"
	$(BIN)/pip install --quiet --editable ".[test,docs]"
	touch $@

# The oldest version that setup.cfg allows of each dependency. The tests' own tools then leave those in place.
.venv-minimum/installed: setup.cfg setup.py pyproject.toml
	$(OLDEST_PYTHON) -m venv --clear .venv-minimum
	.venv-minimum/bin/pip install --quiet uv
	.venv-minimum/bin/python -m uv pip install --quiet --resolution lowest-direct --editable ".[dask]"
	.venv-minimum/bin/python -m uv pip freeze --exclude-editable > .venv-minimum/oldest.txt
	.venv-minimum/bin/python -m uv pip install --quiet --constraint .venv-minimum/oldest.txt --editable ".[test]"
	touch $@
