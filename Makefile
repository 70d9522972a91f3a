# Each target makes .venv and installs what it needs. PYTHON names another interpreter, 3.11 or later.
PYTHON ?= $(shell for name in python3 python3.14 python3.13 python3.12 python3.11 python; do \
	$$name -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$name && break; done)
BIN = .venv/bin

.PHONY: demo test lint

# make demo, or make demo FOLDER=/your/pictures
demo: .venv/with-demo
	@exec $(BIN)/cbir demo $(if $(FOLDER),"$$FOLDER")

test: .venv/with-dev
	$(BIN)/python -m pytest

lint: .venv/with-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/with-%: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --disable-pip-version-check --editable ".[$*]"
	@touch $@

$(BIN)/pip:
	$(or $(PYTHON),$(error Python 3.11 or later is needed; name it as in "make demo PYTHON=/path/to/python")) -m venv .venv
