# `make run` and `make test` first install what a Debian or Ubuntu machine lacks.

LAB ?= bag
TESTS ?=
# A lab spends about half of its time waiting for FRR's timers.
JOBS ?= $(shell n=$$(nproc); echo $$((n < 4 ? 2 * n : 8)))
ROWS ?=
# Between them, these call each dependency.
LOWEST_TESTS := tests/test_dependencies.py tests/analysis/load/test_optimum.py tests/labfile/test_round_trip.py \
    tests/live/commands/test_starter.py tests/live/importers/test_policy_tests.py tests/live/workflows/test_sweep.py::test_a_scheduler_that_cannot_be_used_is_a_plain_error
PYTHON ?= python3

BIN := .venv/bin
# User-Mode Linux runs the labs that need more than this kernel has. It is built only for amd64.
GUEST := $(if $(filter x86_64,$(shell uname -m)),kmod user-mode-linux)
PACKAGES := ca-certificates frr iproute2 iputils-ping procps python3-venv skopeo umoci util-linux $(GUEST)
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
# Where only root may make user namespaces, as on Ubuntu 24.04, labs run with sudo. No setting is changed.
LAB_SUDO = $(if $(shell unshare --map-root-user true 2>/dev/null && echo allowed),,$(if $(SUDO),sudo -E PYTHONDONTWRITEBYTECODE=1))

.PHONY: run bench test test-quick test-guest test-lowest soak lint install packages

run: packages .venv/installed
	$(LAB_SUDO) $(BIN)/fabriclab run "$(LAB)"

test: install
	$(LAB_SUDO) $(BIN)/pytest -n $(JOBS) --dist loadfile --no-loadscope-reorder $(TESTS)

# The tests that start no router. They need neither FRR nor root.
test-quick: .venv/installed-dev
	@$(BIN)/python -m compileall -q emulator
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n auto --dist worksteal \
	    --ignore=tests/live --ignore=tests/containers --ignore=tests/guest $(TESTS)

test-guest: install
	.ci/with-guest env PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 $(BIN)/pytest -p no:cacheprovider --confcutdir=tests/guest tests/guest

test-lowest: packages
	$(LAB_SUDO) env PYTHON=$(PYTHON) .ci/with-lowest pytest -p no:cacheprovider $(LOWEST_TESTS)

soak: install
	$(LAB_SUDO) $(BIN)/pytest -v -rP tests/soak
	$(LAB_SUDO) $(BIN)/pytest -v -m soak tests/live

bench: packages .venv/installed $(BIN)/munet
	$(LAB_SUDO) env PATH="$(CURDIR)/$(BIN):$$PATH" python -m benchmarks $(ROWS)

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

install: packages .venv/installed-dev
	@$(BIN)/python -m compileall -q emulator

packages:
	@command -v dpkg-query >/dev/null || { echo "Not Debian or Ubuntu: install FRR and iproute2 yourself."; exit 0; }; \
	missing=; \
	for package in $(PACKAGES); do \
	    dpkg-query -W -f '$${db:Status-Status}' $$package 2>/dev/null | grep -qx installed || missing="$$missing $$package"; \
	done; \
	[ -z "$$missing" ] || { \
	    echo "Installing$$missing"; \
	    $(SUDO) apt-get update -qq && \
	    $(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-install-recommends $$missing; \
	}

$(BIN)/pip: | packages
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@ .venv/installed

$(BIN)/munet: | $(BIN)/pip
	$(BIN)/pip install --quiet munet
