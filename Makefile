PYTHON ?= python3
SEEDS ?= 0:100000
FUZZ_SEEDS ?= 0:20000
MONTH ?= 256:30:0
NODE_TOOL ?= ../shared/node/node

# Without cached bytecode, every process that a test starts would compile the whole package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: bench demo test test-long test-submit test-fast test-faults test-fuzz test-month test-soak test-frameworks test-node test-operators lint

# The repository stays, so that its pages can be opened. Git ignores that folder, and the next demo replaces it.
demo: .venv-demo/installed
	@rm -rf .venv-demo/repository
	.venv-demo/bin/reconciler demo .venv-demo/repository

test: .venv/installed
	SCHEDULING_SEEDS=0.25 .venv/bin/pytest -n 3 --dist worksteal -m 'not long'

test-long: .venv/installed
	.venv/bin/pytest -n 2 -m long
	.venv/bin/pytest -n 2 -m 'not long' tests/scheduling tests/analysis/test_forecast.py tests/planning/test_reuse.py

test-fast: .venv/installed
	SCHEDULING_SEEDS=0.2 FAULT_SEEDS=0:200:10 REAL_GIT_SEEDS=0:1 .venv/bin/pytest -n auto --dist worksteal -m 'not control_plane and not long'

test-faults: .venv/installed
	.venv/bin/python -m tests.faults $(SEEDS)
	REAL_GIT_SEEDS=0:1000:10 .venv/bin/pytest -n auto tests/faults/test_schedules.py -k real_git

test-fuzz: .venv/installed
	FUZZ_SEEDS=$(FUZZ_SEEDS) .venv/bin/pytest -n auto --timeout 0 tests/fuzz

test-submit: .venv/installed
	SUBMIT_IN_FULL=1 .venv/bin/pytest tests/commands/submit

test-month: .venv/installed
	MONTH=$(MONTH) .venv/bin/pytest -s tests/faults/test_month.py

test-soak: .venv/installed
	SOAK_PASSES=5000 .venv/bin/pytest -s tests/faults/test_soak.py

test-frameworks: .venv/installed .venv-frameworks/installed
	FRAMEWORKS_BIN="$(CURDIR)/.venv-frameworks/bin" .venv/bin/pytest -v tests/workloads/engines/all_reduce.py

ifeq ($(wildcard $(NODE_TOOL)),)
test-node:
	@echo 'test-node is skipped, as there is no $(NODE_TOOL). Set NODE_TOOL: see docs/contributing.md.'
else
test-node: .venv/installed
	NODE_TOOL="$(abspath $(NODE_TOOL))" .venv/bin/pytest -v tests/node/a_researchers_day.py tests/node/kept_logs.py tests/node/on_a_kubelet.py tests/node/sessions.py
endif

test-operators: .venv/installed
	.venv/bin/pytest -v --timeout 600 tests/operators/lives.py tests/operators/neighbours.py tests/operators/train_jobs.py

bench: .venv/installed
	.venv/bin/python -m benchmarks $(BENCH)

lint: .venv/installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

.venv/installed: EXTRAS = [dev]
.venv/installed .venv-demo/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable '.$(EXTRAS)'
	@touch $@

.venv-frameworks/installed: tests/workloads/engines/requirements.txt
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@
