PYTHON ?= python3
PORT ?= 8000
BIN := .venv/bin

.PHONY: install demo test lint constraints messages

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python \
		--constraint constraints.txt --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/visto demo --port $(PORT)

# ARGS goes to pytest: make test ARGS='-m "not slow"'
test: install
	$(BIN)/pytest $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

constraints:
	echo uv | $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		--all-extras pyproject.toml - --output-file constraints.txt

# After changing text that people see: translate what is new in the .po file, and run this again.
messages: install
	DJANGO_SETTINGS_MODULE=tests.settings $(BIN)/visto makemessages --locale es --no-location --no-obsolete --no-wrap \
		--ignore tests --ignore client --ignore benchmarks --ignore examples
	msgfmt --check-format --output-file visto/locale/es/LC_MESSAGES/django.mo visto/locale/es/LC_MESSAGES/django.po
