PYTHON ?= python3
BIN := .venv/bin
EXAMPLE := configs/example.yaml

.PHONY: install demo demo-fake test lint bench

install: .venv/has-base

$(BIN)/python:
	$(PYTHON) -m venv .venv

# One stamp for the package, and one for each extra.
.venv/has-%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c constraints.txt -e ".$(if $(filter base,$*),,[$*])"
	@touch $@

demo: .venv/has-local
	$(BIN)/reeval-pipeline materialize -c $(EXAMPLE) --report-only
	@cat examples/next-steps.txt

demo-fake: install
	$(BIN)/reeval-pipeline materialize -c $(EXAMPLE) --report-only --model fake
	@cat examples/next-steps.txt

test: .venv/has-dev
	$(BIN)/pytest -q -n 2

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python -m benchmarks.versus_peers
