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
	$(PIN) --extra dev -c requirements.txt -o requirements-dev.txt
	echo hatchling | $(PIN:pyproject.toml=-) --no-annotate -c requirements-dev.txt -o requirements-build.txt

.PHONY: programs test demo lab
ISOLATED := $(BIN)/python -m lab.isolate $(BIN)/python

programs: $(READY)
	@$(BIN)/python -m lab.programs

test: programs
	@$(BIN)/python -m lab.programs wheels prometheus
	$(ISOLATED) -m pytest --ignore=tests/deploy $(ARGS)

demo: programs
	@$(ISOLATED) -m lab.demo $(INCIDENT)

lab: programs
	@$(ISOLATED) -m lab.shell $(ARGS)

.PHONY: test-deploy
# Needs root and debootstrap.
test-deploy: programs
	@$(BIN)/python -m lab.programs wheels base-system containers quadlet prometheus
	$(ISOLATED) -m pytest tests/deploy $(ARGS)

.PHONY: generate
generate: $(READY)
	$(BIN)/python -m monitoring.generate

.PHONY: soak
soak: programs
	@$(BIN)/python -m lab.programs faketime
	@$(ISOLATED) -m lab.soak $(MINUTES:%=--minutes=%) $(SEED:%=--seed=%) $(ONLY:%=--only=%)

.PHONY: bench
bench: programs
	@$(BIN)/python -m lab.programs node-exporter blackbox-exporter
	@$(ISOLATED) -m benchmarks.node $(PARTS)

.PHONY: bench-api bench-fleet
bench-api: programs
	@$(ISOLATED) -m benchmarks.api_load $(ARGS)

bench-fleet: programs
	@$(ISOLATED) -m benchmarks.fleet
