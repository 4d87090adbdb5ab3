PYTHON ?= python3
BIN := .venv/bin
# Three even on two cores, since the browser tests spend much of their time waiting.
SIDE_BY_SIDE := --numprocesses 3 --dist loadfile --no-loadscope-reorder

# Many tests start Python anew, so what it compiles must be kept.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo site lint test test-all test-lowest test-windows

demo: .venv/installed
	$(BIN)/shotfit demo

site: .venv/installed-dev
	$(BIN)/sphinx-build --quiet --fresh-env --fail-on-warning --conf-dir docs/site docs build/site

lint: .venv/installed-dev node_modules/.package-lock.json
	npm run --silent lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

test: .venv/installed-dev
	$(MAKE) --jobs 2 site lint
	OMP_NUM_THREADS=1 $(BIN)/pytest $(SIDE_BY_SIDE) -m "not slow"

test-all: test
	OMP_NUM_THREADS=1 $(BIN)/pytest $(SIDE_BY_SIDE) -m slow

# Each declared dependency at its lowest version. The tools and the extras are the newest that fit.
test-lowest: .venv/installed-dev
	$(BIN)/uv venv --clear --seed build/lowest
	$(BIN)/uv pip compile --quiet --python build/lowest --resolution lowest-direct --no-deps \
		--only-binary :all: --output-file build/lowest/pins.txt pyproject.toml
	$(BIN)/uv pip install --python build/lowest --constraints build/lowest/pins.txt --editable ".[dev]"
	OMP_NUM_THREADS=1 build/lowest/bin/pytest $(SIDE_BY_SIDE)

test-windows: .venv/installed-dev
	.ci/wine -m pytest $(SIDE_BY_SIDE)

node_modules/.package-lock.json: package-lock.json
	npm ci --no-audit --no-fund

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { \
		echo "shotfit needs Python 3.11 or later, and $(PYTHON) is older or missing."; \
		echo "Install a newer one, and name it: make $(MAKECMDGOALS) PYTHON=python3.13"; exit 1; } >&2
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --no-compile --editable ".[dev]"
	touch $@ .venv/installed
