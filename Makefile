# Every target sets up what it needs, in .venv.
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
WARNINGS := -Wall -Wextra -Wpedantic -Wconversion -Werror

.PHONY: demo test lint bench golden setup clean

demo: setup ## compile an example to C, run it, and list the stream that it builds
	$(BIN)/codegen emit examples/pingpong.mlir -o build/demo --name pingpong
	$(CC) -std=c11 -O2 $(WARNINGS) -Ibuild/demo examples/pingpong_host.c build/demo/pingpong.c \
	    -o build/demo/host
	build/demo/host 2 build/demo/insts.bin
	$(BIN)/codegen disasm build/demo/insts.bin

test: setup
	$(BIN)/pytest -q -n auto

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: setup ## measure speed and memory against their targets
	CC="$(CC)" $(BIN)/python benchmarks/run.py

golden: setup ## rewrite tests/golden; read the diff before you commit it
	UPDATE_GOLDEN=1 $(BIN)/pytest -q tests/test_golden.py

# Bytecode is written here, so that the command starts quickly where Python is told not to.
setup: $(READY)
	@$(BIN)/python -m compileall -q codegen

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@

clean:
	rm -rf .venv build dist .hypothesis .mypy_cache .pytest_cache .ruff_cache
