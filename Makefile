# uv finds or fetches the Python that .python-version names, whichever one python3 is.
PYTHON ?= python3
LOCAL_UV := build/uv/bin/uv
UV ?= $(or $(shell command -v uv),$(LOCAL_UV))
BIN := .venv/bin

.PHONY: demo test lint docs test-wheel

demo: .venv/installed
	$(BIN)/fexframe demo -o build/demo

test: .venv/installed-test
	$(BIN)/pytest -n auto --dist loadfile

lint: .venv/installed-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-docs
	$(BIN)/mkdocs build --strict

test-wheel: | $(UV)
	bash tools/test_wheel.sh "$(abspath $(UV))" 3.15

$(LOCAL_UV):
	$(PYTHON) -m venv build/uv
	build/uv/bin/python -m pip install --quiet uv

.venv/created: .python-version | $(UV)
	$(UV) venv --quiet --clear --seed .venv
	touch $@

.venv/installed: pyproject.toml .venv/created | $(UV)
	$(UV) pip install --quiet --python $(BIN)/python --editable .
	touch $@

.venv/installed-%: pyproject.toml .venv/created | $(UV)
	$(UV) pip install --quiet --python $(BIN)/python --editable '.[$*]'
	touch $@
