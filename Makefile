PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test nf-test schemas lint benchmark

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

demo: $(INSTALLED)
	$(BIN)/isoweave demo --outdir demo

test: $(INSTALLED)
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder
	$(MAKE) --no-print-directory nf-test

nf-test: $(INSTALLED)
ifeq ($(shell command -v nf-test),)
	@echo "nf-test is not installed, so the suites in tests/nextflow were not run."
else
	ISOWEAVE_PYTHON=$(CURDIR)/$(BIN)/python nf-test test --ci
endif

schemas: $(INSTALLED)
	$(BIN)/isoweave stage schemas --out .

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmark: $(INSTALLED)
	$(BIN)/python benchmarks/whole_run.py --reads 150000 --write
	$(BIN)/python benchmarks/gathers.py --write
	$(BIN)/python benchmarks/bulk.py --reads 25000 125000 --write
	$(BIN)/python benchmarks/splicing.py
	$(BIN)/python benchmarks/splicing.py speed
	$(BIN)/python benchmarks/assembly.py --pairs 200000 --write
