# Needs only Python 3.11 or newer, and make. Everything is installed into .venv.
PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
# Beam's and TensorFlow's servers listen on every interface, so their tests get a network that has only loopback.
LOOPBACK ?= unshare --net --map-root-user sh -c 'PATH=$$PATH:/usr/sbin ip link set lo up && exec "$$@"' -

.PHONY: install demo test test-slow lint format lock

install: $(INSTALLED)

$(INSTALLED): requirements.lock pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-deps -r requirements.lock
	$(BIN)/python -m pip install --quiet --no-deps --no-build-isolation -e .
	touch $@

-include launch/targets.mk benchmarks/targets.mk

demo: $(INSTALLED)
	$(BIN)/shardwright demo

test: $(INSTALLED)
	$(BIN)/pytest -n 2

test-slow: $(INSTALLED)
	$(BIN)/pytest -m "slow and not listens"
	$(LOOPBACK) $(BIN)/pytest -m listens

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p shardwright
	$(BIN)/lint-imports

format: $(INSTALLED)
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

# Needs uv. Pins every package for every supported platform, by name and version alone.
lock:
	uv pip compile --quiet pyproject.toml --extra dev --universal --python-version 3.11 \
		--no-annotate --no-header -o requirements.lock
