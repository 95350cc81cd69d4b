PYTHON ?= python3
# The release that the tests and figures use. Any from 2.8 on will do: make test TORCH=torch
TORCH ?= torch==2.13.0
BIN := .venv/bin

.PHONY: demo test lint install

demo: install
	$(BIN)/cmr-moco demo

test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

install: .venv/installed

.venv/installed: setup.cfg setup.py pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "$(TORCH)"
	$(BIN)/pip install --quiet --editable ".[test]"
	touch $@
