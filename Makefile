PYTHON ?= python3
BIN := .venv/bin
# The tests start hundreds of processes, and each would compile the sources again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo quick test test-model programs chaos bench suites commits lint monitoring reference constraints

demo: .venv/ready
	@$(BIN)/loopeng demo

# The tests that need only Python and git. With CI=true, one that needs more would fail.
quick: .venv/ready
	CI=false $(BIN)/pytest -q -p tests.support.quick -n 2 --dist worksteal $(ARGS)

# Many tests wait for a server or a timeout, so it takes four processes to keep two cores busy.
test: .venv/ready
	$(MAKE) --no-print-directory --jobs 3 lint programs .venv/compiled
	$(BIN)/pytest -n 4 --maxschedchunk 1 $(ARGS)

# One run of a real model, which is fetched and converted first.
test-model: .venv/ready
	$(BIN)/pytest -m slow tests/model $(ARGS)

programs: .venv/ready
	$(BIN)/python -m tests.support.programs

chaos: .venv/ready
	$(BIN)/python -m tests.support.programs initdb redis-server bwrap ip npm \
		faketime prometheus prometheus-alertmanager
	$(BIN)/python -m tests.chaos.storm $(ARGS)
	$(BIN)/python -m tests.chaos.half_failures

bench: .venv/ready
	$(BIN)/python -m tests.support.programs initdb redis-server bwrap chromium-headless-shell prometheus
	$(BIN)/python -m tests.bench $(ARGS)

# Public projects' suites, outside any sandbox, under bubblewrap and in the worker's container.
suites: .venv/ready
	$(BIN)/python -m tests.support.programs initdb redis-server bwrap ip bc npm \
		podman runc debootstrap docker-compose
	$(BIN)/python -m tests.suites $(ARGS)

# Honest edits of public projects, through the gate.
commits: .venv/ready
	$(BIN)/python -m tests.support.programs npm
	$(BIN)/python -m tests.commits $(ARGS)

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Generates the dashboards and the alert rules.
monitoring: .venv/ready
	$(BIN)/python -m ops.monitoring

# Generates the reference pages for the commands and the two files.
reference: .venv/ready
	$(BIN)/python -m ops.reference

# Updates the pinned version of every dependency. The file has no download addresses.
constraints: $(BIN)/uv
	$(BIN)/uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 \
		--upgrade --no-header --no-annotate --quiet --output-file constraints.txt

.venv/ready: pyproject.toml constraints.txt | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python \
		--constraints constraints.txt --editable '.[dev]'
	@touch $@

# Compiles the imported modules once. Otherwise the first test processes all do so at the same time.
.venv/compiled: .venv/ready
	-$(BIN)/pytest --collect-only >/dev/null
	$(BIN)/python -c 'from loopeng.agents.litellm_loader import litellm; litellm()'
	@touch $@

# uv installs in seconds what takes pip minutes.
$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check uv
