PYTHON ?= python3
BIN := .venv/bin
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-lowest lint system-packages

demo: .venv/installed
	$(BIN)/afield demo

test: .venv/installed-dev system-packages
	$(BIN)/pytest --numprocesses auto --maxprocesses 4

# The tests, on the lowest version of each library that pyproject.toml allows.
test-lowest: system-packages
	$(PYTHON) -m venv .venv-lowest
	$(PYTHON) tests/lowest.py > .venv-lowest/pins.txt
	.venv-lowest/bin/pip install --no-compile --constraint .venv-lowest/pins.txt --editable '.[dev]'
	.venv-lowest/bin/pytest --numprocesses auto --maxprocesses 4

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Chromium opens the report, and CoinRun draws with Qt. Without them, those tests are skipped.
system-packages:
	@if command -v chromium >/dev/null && dpkg -s libqt5gui5 >/dev/null 2>&1; then :; \
	elif [ "$$(id -u)" = 0 ] && command -v apt-get >/dev/null; then \
	  apt-get update -qq && DEBIAN_FRONTEND=noninteractive \
	  apt-get install -qq -y --no-install-recommends chromium libqt5gui5 >/dev/null; \
	else echo "Some tests need: sudo apt-get install chromium libqt5gui5"; fi

$(BIN)/pip:
	$(PYTHON) -m venv .venv

# Compiling all of torch ahead takes minutes, and few of its files are ever imported.
.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --no-compile --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --no-compile --editable '.[dev]'
	touch $@ .venv/installed
