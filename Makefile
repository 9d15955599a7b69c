PYTHON ?= python3
VENV ?= .venv
RESULTS ?= out/bench
BIN := $(VENV)/bin

# Drivers from 580 on run CUDA 13, and those from 525 on CUDA 12.
DRIVER := $(shell nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null | sed -n '1s/^\([0-9]*\)\..*/\1/p')
CUDA ?= $(if $(DRIVER),$(shell if [ $(DRIVER) -ge 580 ]; then echo 13; elif [ $(DRIVER) -ge 525 ]; then echo 12; fi))
INSTALL := $(BIN)/python -m pip install --quiet

# The GPU checks install nothing, so that they work offline: without a virtual environment they use $(PYTHON).
GPU_PYTHON := $(if $(wildcard $(BIN)/python),$(BIN)/python,$(PYTHON))
GPU_TESTS := tests/emulator tests/backends tests/core tests/geometry tests/graph tests/mst tests/density tests/fuzzy tests/ants tests/selection tests/scaling tests/bench
SANITIZER := compute-sanitizer --error-exitcode 1 --report-api-errors no

.PHONY: demo test lint bench kernel-report gpu-check gpu-present gpu-tests gpu-sanitize gpu-timings

demo: $(VENV)/.has-package
	@mkdir -p out
	$(BIN)/python examples/customers.py out/customers.csv
	$(BIN)/gpuclust table out/customers.csv --describe churned -o out/demo

test: $(VENV)/.has-test
	$(BIN)/python -m pytest -n auto --dist worksteal -rs $(ARGS)

lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.has-bench
	$(BIN)/python -m bench -o $(RESULTS) $(ARGS)

kernel-report: $(VENV)/.has-test
	$(BIN)/python -m tests.backends.compiler

gpu-check: gpu-tests gpu-sanitize gpu-timings

gpu-present:
	@$(GPU_PYTHON) -c "import sys; from gpuclust.backends.dispatch import cuda_problem; sys.exit(cuda_problem())"

gpu-tests: gpu-present
	GPUCLUST_TEST_OFFLINE=1 $(GPU_PYTHON) -m pytest -m cuda -n auto --maxprocesses 8 --dist worksteal -rs $(GPU_TESTS) $(ARGS)

# The first run fills the kernel cache, so that the tools watch launches and no compiles.
# racecheck leaves out the kernels of CuPy and CUB: it warns of a hazard in CuPy's `nonzero`.
gpu-sanitize: gpu-present
	$(GPU_PYTHON) -m tests.backends.every_kernel
	$(SANITIZER) --tool memcheck $(GPU_PYTHON) -m tests.backends.every_kernel
	$(SANITIZER) --tool racecheck --kernel-name-exclude kns=cupy_,kns=cub $(GPU_PYTHON) -m tests.backends.every_kernel

gpu-timings: gpu-present
	$(GPU_PYTHON) -m bench gpu-targets -o $(RESULTS)

$(VENV)/.has-package: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(INSTALL) 'pip>=25.1'
	$(INSTALL) --editable '.$(if $(CUDA),[cuda$(CUDA)])'
	@touch $@

$(VENV)/.has-test: $(VENV)/.has-package
	$(INSTALL) --editable '.[distributed,office]' --group test $(if $(CUDA),,--group no-gpu)
	@touch $@

# mypy reads the types of the packages that the tests install too.
$(VENV)/.has-lint: $(VENV)/.has-test
	$(INSTALL) --group lint
	@touch $@

$(VENV)/.has-bench: $(VENV)/.has-package
	$(INSTALL) --editable '.[distributed]' --group bench
	@touch $@
