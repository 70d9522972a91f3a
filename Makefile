# Each target makes .venv with the Python that .python-version names, and installs wheels into it.
VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
BIN = .venv/bin
COMMA = ,

.PHONY: demo test lint

# make demo, with FOLDER=/your/pictures or NEURAL=1 if you like
demo: .venv/with-demo $(if $(NEURAL),.venv/with-neural)
	@exec $(BIN)/cbir demo $(if $(NEURAL),--descriptors default$(COMMA)neural) $(if $(FOLDER),"$$FOLDER")

test: .venv/with-dev
	$(BIN)/python -m pytest

lint: .venv/with-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/with-%: pyproject.toml .venv/python-$(VERSION)
	$(BIN)/python -m pip install --disable-pip-version-check --only-binary :all: --editable ".[$*]"
	@touch $@

# A .venv that another version of Python made is replaced.
.venv/python-$(VERSION):
	@$(PYTHON) -V 2>/dev/null | grep -qF "Python $(VERSION)." || { echo "Python $(VERSION) is needed: run \
	'uv python install $(VERSION)' or get it from python.org, or name it with PYTHON=/path/to/python" >&2; exit 1; }
	$(PYTHON) -m venv --clear .venv
	@touch $@
