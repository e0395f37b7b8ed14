# make         set up, then build the examples and the studies into results/
# make test    set up, then run the tests
# The other targets are described in docs/contributing.md.

PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)

KERNELS := $(shell find src/pmlcore/_native -name '*.pyx' -o -name '*.pxd' -o -name '*.h')
INSTALL := "$(BIN)/python" -m pip install --quiet --constraint constraints.txt
PYTEST := OPENBLAS_NUM_THREADS=1 pytest --quiet --numprocesses auto --dist loadfile

.PHONY: all setup test test-slow lint docs guides gallery wheel sanitize slurm sweep bench clean

all: setup
	snakemake --cores all

setup: $(VENV)/.installed

$(VENV)/.created:
	$(PYTHON) -m venv $(VENV)
	touch $@

# Built in the environment itself, so that the kernels meet the pinned NumPy and Cython.
# h5py comes first, since where it has no wheel it needs an isolated build.
$(VENV)/.installed: $(VENV)/.created pyproject.toml constraints.txt setup.py $(KERNELS)
	$(INSTALL) setuptools cython numpy scipy h5py
	@echo "Installing the dependencies and compiling the kernels, which takes a few minutes."
	$(INSTALL) --no-build-isolation --editable ".[dev]"
	"$(BIN)/python" -m compileall -q src
	touch $@

test: setup
	$(PYTEST) -m "not slow"

test-slow: setup
	$(PYTEST) -m slow

lint: setup
	ruff check .
	ruff format --check .
	cython-lint $(filter-out %.h,$(KERNELS))
	mypy
	lint-imports

docs: setup
	NO_MKDOCS_2_WARNING=1 mkdocs build --strict --site-dir build/site

guides: setup
	OPENBLAS_NUM_THREADS=1 python tools/guides.py $(ONLY)

gallery: all
	python tools/gallery.py

wheel: setup
	rm -rf dist
	python -m build --wheel --no-isolation > build/wheel.log
	tools/try_installed.sh dist/*.whl

sanitize: setup
	tools/sanitize.sh

slurm: setup
	$(INSTALL) snakemake-executor-plugin-slurm
	tools/slurm.sh tools/slurm_check.sh

sweep: setup
	OPENBLAS_NUM_THREADS=1 python tools/sweep.py $(ONLY)

.venv-peers/.installed: benchmarks/peers.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install --quiet --requirement $<
	touch $@

bench: setup .venv-peers/.installed
	python -m benchmarks $(ONLY)

clean:
	rm -rf build dist $(VENV) .venv-peers
	find src -name '*.so' -delete
