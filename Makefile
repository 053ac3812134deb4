PYTHON ?= python3
BIN := .venv/bin
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-lowest lint set-up reference system-packages geckodriver

demo: .venv/installed
	$(BIN)/afield demo

test: set-up geckodriver
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

# The tests, on the lowest version of each library that pyproject.toml allows.
test-lowest: system-packages geckodriver
	$(PYTHON) -m venv .venv-lowest
	$(PYTHON) tests/lowest.py > .venv-lowest/pins.txt
	.venv-lowest/bin/pip install --no-compile --constraint .venv-lowest/pins.txt --editable '.[dev]'
	.venv-lowest/bin/pytest --numprocesses auto --maxprocesses 4

set-up: .venv/installed-dev system-packages .venv-serving/installed

reference: .venv/installed-dev
	$(BIN)/python tests/reference.py

# As the Dockerfile installs it. A test then calls its server.
.venv-serving/installed: $(wildcard docker/*) pyproject.toml $(shell find src -name '*.py') | $(BIN)/pip
	rm -rf $(@D)
	PATH="$(CURDIR)/$(BIN):$$PATH" docker/install.sh $(@D)
	touch $@

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Two browsers open the report and the labelling page, and CoinRun draws with Qt. Without them,
# those tests are skipped.
PACKAGES := chromium chromium-driver firefox-esr libqt5gui5
system-packages:
	@if dpkg -s $(PACKAGES) >/dev/null 2>&1; then :; \
	elif [ "$$(id -u)" = 0 ] && command -v apt-get >/dev/null; then \
	  apt-get update -qq && DEBIAN_FRONTEND=noninteractive \
	  apt-get install -qq -y --no-install-recommends $(PACKAGES) >/dev/null; \
	else echo "Some tests need: sudo apt-get install $(PACKAGES)"; fi

# It drives Firefox, and Debian does not package it. The tests look here, after PATH.
geckodriver:
	@if command -v geckodriver >/dev/null || [ -x .venv/geckodriver/bin/geckodriver ]; then :; \
	elif command -v micromamba >/dev/null; then \
	  micromamba create -q -y -p "$(CURDIR)/.venv/geckodriver" -c conda-forge geckodriver; \
	else echo "The tests in Firefox need geckodriver on PATH, or micromamba to install it."; fi

$(BIN)/pip:
	$(PYTHON) -m venv .venv

# Compiling all of torch ahead takes minutes, and few of its files are ever imported.
.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --no-compile --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --no-compile --editable '.[dev]'
	touch $@ .venv/installed
