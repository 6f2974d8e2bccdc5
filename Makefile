PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: lint format pins

$(READY): requirements-dev.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --require-hashes -r requirements-dev.txt
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(READY)
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

# Needs uv. The files hold hashes and no URLs, so they install from any index.
PIN := uv pip compile --quiet --universal --python-version 3.11 --generate-hashes --no-header pyproject.toml
pins:
	$(PIN) -o requirements.txt
	$(PIN) --resolution lowest-direct --no-annotate -o requirements-lowest.txt
	$(PIN) --extra dev -c requirements.txt -o requirements-dev.txt
	echo hatchling | $(PIN:pyproject.toml=-) --no-annotate -c requirements-dev.txt -o requirements-build.txt

.PHONY: programs demo lab
ISOLATED := $(BIN)/python -m lab.isolate $(BIN)/python

programs: $(READY)
	@$(BIN)/python -m lab.programs

demo: programs
	@$(ISOLATED) -m lab.demo $(INCIDENT)

# With --kernel in ARGS it runs in the guest, and --kvm makes that one fast where the machine allows it.
GUEST = $(ISOLATED) -m lab.kernel $(filter --kvm,$(ARGS)) $(BIN)/python
OWN_ARGS = $(filter-out --kernel --kvm --all-faults,$(ARGS))
lab: $(if $(filter --kernel,$(ARGS)),kernel-programs,programs)
	@$(if $(filter --kernel,$(ARGS)),$(GUEST),$(ISOLATED)) -m lab.shell $(OWN_ARGS)

.PHONY: kernel-programs test-kernel
kernel-programs: programs
	@$(BIN)/python -m lab.programs qemu kernel

KERNEL_TESTS = $(if $(filter --all-faults,$(ARGS)),tests/kernel/all_faults.py $(OWN_ARGS),$(or $(OWN_ARGS),tests/kernel))
test-kernel: kernel-programs
	$(GUEST) -m pytest -v --color=no --timeout=600 --durations=15 $(KERNEL_TESTS)

.PHONY: test test-all test-slow test-alone test-deploy test-programs deploy-programs
# Labs mostly wait, so there are more workers than cores. Each has its own network and sees only its own processes.
WORKERS ?= 4
PYTEST = $(ISOLATED) -m pytest --durations=15
SIDE_BY_SIDE = --tx '$(WORKERS)*popen//python=$(ISOLATED)' --dist=loadgroup --no-loadscope-reorder --max-worker-restart=0

test-programs: programs
	@$(BIN)/python -m lab.programs wheels prometheus alertmanager

# Needs root and debootstrap.
deploy-programs: test-programs
	@$(BIN)/python -m lab.programs base-system containers quadlet faketime

# With ARGS, it runs the tests that they choose, slow or not, one at a time.
test: test-programs
	$(PYTEST) --ignore=tests/deploy $(or $(ARGS),$(SIDE_BY_SIDE) -m 'not slow')

test-slow: deploy-programs
	$(PYTEST) $(SIDE_BY_SIDE) -m 'slow and not alone' $(ARGS)

test-alone: deploy-programs
	$(PYTEST) -m alone $(ARGS)

test-all:
	@$(MAKE) --no-print-directory --keep-going --jobs=1 test test-slow test-alone

test-deploy: deploy-programs
	$(PYTEST) tests/deploy $(ARGS)

.PHONY: test-lowest
# The oldest libraries that pyproject.toml allows. The test tools come from the usual environment, later on the path.
LOWEST := .venv/lowest
SITE := import site; print(site.getsitepackages()[0])
$(LOWEST)/.ready: requirements-lowest.txt $(READY)
	$(BIN)/python -m venv --clear $(LOWEST)
	$(LOWEST)/bin/pip install --quiet --require-hashes -r requirements-lowest.txt
	$(BIN)/python -c '$(SITE)' > "$$($(LOWEST)/bin/python -c '$(SITE)')/tools.pth"
	$(LOWEST)/bin/pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@

# Without the labs, and without the tests of the project's tools and alert rules.
test-lowest: ISOLATED := $(BIN)/python -m lab.isolate $(LOWEST)/bin/python
test-lowest: $(LOWEST)/.ready test-programs
	$(PYTEST) $(SIDE_BY_SIDE) -m 'not slow and not quick' $(addprefix --ignore=tests/,lab monitoring packaging plugins) $(ARGS)

.PHONY: generate
generate: $(READY)
	$(BIN)/python -m monitoring.generate

.PHONY: release
release: $(READY)
	@$(BIN)/python -m lab.programs kubernetes
	@$(BIN)/python -m lab.deploy.release $(IMAGE:%=--image=%) $(NAMESPACE:%=--namespace=%)

.PHONY: soak
soak: programs
	@$(BIN)/python -m lab.programs faketime
	@$(ISOLATED) -m lab.soak $(MINUTES:%=--minutes=%) $(SEED:%=--seed=%) $(ONLY:%=--only=%)

.PHONY: bench
bench: programs
	@$(BIN)/python -m lab.programs node-exporter blackbox-exporter
	@$(ISOLATED) -m benchmarks.node $(PARTS) $(FAULTS:%=--fault=%)

.PHONY: bench-api bench-audit bench-fleet
bench-api: programs
	@$(ISOLATED) -m benchmarks.api_load $(ARGS)

bench-audit: programs
	@$(ISOLATED) -m benchmarks.audit $(PARTS)

bench-fleet: programs
	@$(ISOLATED) -m benchmarks.fleet

.PHONY: bench-inspect
bench-inspect: $(READY)
	@$(ISOLATED) -m benchmarks.inspect $(ARGS) "$(or $(ARCHIVE),$(error Give ARCHIVE=FOLDER: docs/contributing/inspect.md says where to get one))"
