PYTHON ?= python3
BIN := .venv/bin
EXAMPLE := configs/example.yaml
BENCH := $(BIN)/python -m benchmarks
# Real traces and recorded votes, which are not in the repository.
CORPUS ?= ../shared/corpus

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

# A leading - goes on after a benchmark that says it missed its target.
bench: .venv/has-dev
	$(BENCH).versus_peers
	$(BENCH).versus_peers --traces 2000 --latency-ms 0 --rounds 3 --peers pydantic-evals
	$(BENCH).scale $(if $(wildcard $(CORPUS)),--real $(CORPUS)/traces)
	$(BENCH).checks
	$(BENCH).orchestration
	$(BENCH).live
	-$(BENCH).providers
	-$(BENCH).pages
	-$(BENCH).analysis
	-$(BENCH).readers $(CORPUS)/traces
	-$(BENCH).coverage --votes $(CORPUS)/labelled/votes
