PYTHON ?= python3
VENV := .venv
export PATH := $(CURDIR)/$(VENV)/bin:$(PATH)

.PHONY: run test lint docs bench

run: $(VENV)/installed
	$(VENV)/bin/rlpipe run

test: $(VENV)/installed
	$(VENV)/bin/pytest --numprocesses auto --maxprocesses 8 --dist loadgroup

lint: $(VENV)/installed
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

docs: $(VENV)/installed
	$(VENV)/bin/python docs/generate.py

bench: $(VENV)/installed
	$(VENV)/bin/pip install --quiet --constraint constraints.txt --editable '.[bench,mujoco]'
	$(VENV)/bin/python benchmarks/speed.py
	$(VENV)/bin/python benchmarks/overhead.py

$(VENV)/installed: pyproject.toml constraints.txt
	test -d $(VENV) || $(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
