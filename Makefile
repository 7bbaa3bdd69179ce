VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: install demo test lint docs lock

install: $(VENV)/.installed

$(VENV)/.installed: install.sh requirements.lock setup.cfg
	./install.sh $(VENV) auto dev
	touch $@

demo: install
	$(BIN)/bids-encoding-tools demo

test: install
	$(BIN)/pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: install
	$(BIN)/python -m bids_encoding.tools.reference > docs/options.md

# After upgrading packages in the environment, record what the tests passed with.
lock:
	$(BIN)/pip list --format freeze --exclude bids-encoding --exclude en_core_web_lg \
		| sed 's/+cpu$$//' > requirements.lock
