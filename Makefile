PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal $(PYTEST_ARGS)

.PHONY: bench test test-slow test-all test-install lint lint-scripts snapshots adapter

bench: adapter
	$(BIN)/wgslfuse build specs/
	$(BIN)/wgslfuse bench --dtype f16

test: adapter
	$(PYTEST) -m 'not slow'

test-slow: adapter .venv/installed-slow
	$(PYTEST) -m slow

test-all: adapter .venv/installed-slow
	$(PYTEST)

test-install: adapter
	bash .ci/check-install $(BIN)/python

lint-scripts:
	sh .ci/lint-scripts

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/wgslfuse build specs/ --target web --size small --check

snapshots: .venv/installed
	$(BIN)/wgslfuse build specs/ --target web --size small --no-compile
	$(BIN)/python -m wgslfuse.frontend.tracing.stub

adapter: .venv/installed
	@sh .ci/ensure-adapter $(BIN)/wgslfuse

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dawn,onnx,test,lint]'
	touch $@

.venv/installed-slow: .venv/installed
	$(BIN)/python -m pip install --quiet --editable '.[test-slow]'
	touch $@
