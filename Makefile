# Every target sets up what it needs, in .venv.
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
PYTEST := $(BIN)/pytest -n auto --dist worksteal $(if $(SEED),--randomly-seed=$(SEED))
WARNINGS := -Wall -Wextra -Wpedantic -Wconversion -Werror
GENERATOR = $(wildcard runtime_c/*.h) $(shell find templates codegen -name '*.j2' -o -name '*.py')

.PHONY: demo firmware test coverage sanitize cross lint bench mutants golden setup clean

demo: setup ## compile an example to C, build a stream with it, and run designs on the model
	$(BIN)/codegen emit examples/pingpong.mlir -o build/demo --name pingpong
	$(CC) -std=c11 -O2 $(WARNINGS) -Ibuild/demo examples/pingpong_host.c build/demo/pingpong.c \
	    -o build/demo/host
	build/demo/host 2 build/demo/insts.bin
	$(BIN)/codegen disasm build/demo/insts.bin
	$(BIN)/codegen run examples/pingpong.mlir --stream build/demo/insts.bin --loopback feed=drain
	$(BIN)/codegen run examples/gemm.mlir --args M=64,K=128,N=64 --kernel examples/gemm_kernels.c \
	    --timeline build/demo/gemm.svg

firmware: setup ## build the examples into bare-metal images; see examples/firmware/Makefile
	@$(MAKE) -s -C examples/firmware PYTHON=../../$(BIN)/python OUT=../../build/firmware \
	    GENERATOR="$(addprefix ../../,$(GENERATOR))"

test: setup ## in a random order; SEED=N repeats the order of the run that showed that seed
	$(PYTEST)

# pytest imports our plugin before pytest-cov could start, so coverage itself starts pytest.
coverage: setup ## the tests, with the branch coverage of codegen/; see build/coverage/index.html
	$(BIN)/coverage erase
	$(BIN)/coverage run $(PYTEST)
	$(BIN)/coverage combine --quiet
	$(BIN)/coverage html --quiet --directory build/coverage
	$(BIN)/coverage report

# A small quarantine keeps forks quick.
sanitize: setup ## the model's tests again, with all C under ASan and UBSan (needs GCC)
	CC="'$(CURDIR)/tests/sanitizing_cc'" ASAN_OPTIONS=detect_leaks=0:quarantine_size_mb=32 \
	    LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so)" \
	    $(PYTEST) -m "model and not no_sanitize"

cross: setup ## link the model for Windows and macOS, and run it under musl, all with ziglang
	$(PYTEST) -m cross tests/platforms

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: setup ## measure speed and memory against their targets
	CC="$(CC)" $(BIN)/python benchmarks/run.py

mutants: setup ## count what `check` finds in broken designs, and compare it with brute force
	$(BIN)/python -m tests.checker.test_mutants
	$(BIN)/python -m tests.checker.test_brute_force 500

golden: setup ## rewrite tests/golden; read the diff before you commit it
	UPDATE_GOLDEN=1 $(BIN)/pytest -q tests/emit/test_golden.py

# Bytecode is written here, so that the command starts quickly where Python is told not to.
setup: $(READY)
	@$(BIN)/python -m compileall -q codegen

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@

clean:
	rm -rf .venv build dist .coverage* .hypothesis .import_linter_cache .mypy_cache .pytest_cache .ruff_cache
