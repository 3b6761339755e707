PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: demo test test-long test-kueue test-differential test-operators test-training test-kubernetes test-package chaos simulate-faults tenants fuzz unit worlds lint format bench bench-slow-worker bench-steady bench-writes bench-scale bench-fleet bench-scheduler bench-backfill bench-estimates bench-takeover bench-placement bench-reports bench-sizes generate pin

demo: .venv/installed
	@$(BIN)/hub sandbox demo

test: .venv/dev-installed
	$(BIN)/python -m compileall -q hub tests
	GOGC=400 $(BIN)/pytest --numprocesses 3 --dist loadgroup -m 'not long' $(ARGS)

test-long:
	$(MAKE) test ARGS="-m long --ignore tests/test_package.py --ignore tests/real_nodes/test_training.py $(ARGS)"

test-kueue: .venv/dev-installed
	$(BIN)/pytest -m kueue --kueue='$(KUEUE)' --kueue-manifests='$(KUEUE_MANIFESTS)' $(ARGS)

WORLDS ?= 200,14,0
test-differential: .venv/dev-installed
	GOGC=200 $(BIN)/pytest --numprocesses 4 --maxschedchunk 1 -rA tests/differential --worlds $(WORLDS) \
		--kueue='$(KUEUE)' --kueue-manifests='$(KUEUE_MANIFESTS)' $(ARGS)

test-operators: .venv/dev-installed
	$(BIN)/pytest tests/operators --operators='$(OPERATORS)' --kueue-examples='$(KUEUE_EXAMPLES)' \
		--kueue='$(KUEUE)' --kueue-manifests='$(KUEUE_MANIFESTS)' $(ARGS)

test-training: .venv/dev-installed
	$(BIN)/pytest tests/real_nodes/test_training.py $(ARGS)

MAIN_PATH := tests/install/test_chart_on_a_cluster.py tests/controllers/dispatch/test_worker_reconciler.py tests/controllers/queued/test_protocol.py
test-kubernetes: .venv/dev-installed
	for version in 1.32 1.33 1.34; do $(MAKE) test ARGS="--kubernetes $$version $(MAIN_PATH)" || exit; done

test-package: .venv/dev-installed
	$(BIN)/pytest tests/test_package.py $(ARGS)

CHAOS ?= 5000,200,1
chaos: .venv/dev-installed
	$(BIN)/pytest --capture=no tests/faults/test_chaos.py -k promises_hold --chaos $(CHAOS) $(ARGS)

SEEDS ?= 1000
simulate-faults: .venv/dev-installed
	$(BIN)/python -m tests.simulation --seeds $(SEEDS) $(ARGS)

TENANTS ?= 3000,1
tenants: .venv/dev-installed
	$(BIN)/pytest --capture=no tests/controllers/capacity/test_generated_jobs.py --generated-jobs $(TENANTS) $(ARGS)

PARSERS ?= quantities selectors durations manifests kubeconfigs conversion
FUZZ_SECONDS ?= 600
fuzz: .venv/dev-installed
	$(INSTALL) --editable '.[fuzz]'
	for parser in $(PARSERS); do $(BIN)/python -m tests.fuzz.search $$parser $(FUZZ_SECONDS) || exit; done

unit: .venv/dev-installed
	$(BIN)/pytest -m 'not sandbox and not long' $(ARGS)

worlds: .venv/dev-installed
	HUB_TEST_WORLDS=5000 $(BIN)/pytest tests/scheduling/test_properties.py tests/scheduling/test_capacity_properties.py \
		tests/scheduling/test_preemption_properties.py tests/scheduling/planning/test_reserved_start_properties.py

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

format: .venv/dev-installed
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

bench: .venv/installed
	$(BIN)/python -m benchmarks.dispatch $(ARGS)

bench-slow-worker: .venv/installed
	$(BIN)/python -m benchmarks.slow_worker $(ARGS)

bench-steady: .venv/installed
	$(BIN)/python -m benchmarks.steady $(ARGS)

bench-writes: .venv/installed
	$(BIN)/python -m benchmarks.writes $(ARGS)

bench-scale: .venv/installed
	$(BIN)/python -m benchmarks.scale $(ARGS)

bench-fleet: .venv/installed
	$(BIN)/python -m benchmarks.fleet $(ARGS)

bench-scheduler: .venv/installed
	$(BIN)/python -m benchmarks.decisions.scheduler

bench-backfill: .venv/installed
	$(BIN)/python -m benchmarks.decisions.backfill $(TRACES) $(ARGS)

bench-estimates: .venv/installed
	$(BIN)/python -m benchmarks.decisions.estimates $(TRACES) $(ARGS)

bench-takeover: .venv/installed
	$(BIN)/python -m benchmarks.takeover $(ARGS)

bench-placement: .venv/installed
	$(BIN)/python -m benchmarks.decisions.placement

bench-reports: .venv/dev-installed
	$(BIN)/python -m benchmarks.history.reports $(ARGS)

bench-sizes: .venv/installed
	$(BIN)/python -m benchmarks.decisions.sizes

generate: .venv/installed
	$(BIN)/python -m hub.install.generated deploy

pin: .venv/installed
	$(BIN)/pip install --quiet uv
	{ head -n 1 constraints.txt; $(BIN)/uv pip compile --quiet pyproject.toml --extra dev --universal \
		--python-version 3.11 --no-header --no-annotate; } > constraints.new
	mv constraints.new constraints.txt

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed; try PYTHON=python3.11")'
	@echo "Installing into .venv"
	@$(PYTHON) -m venv .venv
	@$(INSTALL) --editable .
	@touch $@

.venv/dev-installed: .venv/installed
	@$(INSTALL) --editable '.[dev]'
	@touch $@
