PYTHON ?= python3
PORT ?= 8000
BIN := .venv/bin
# Many images set it. Each worker of each run would then compile the tests and their plugins again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test test-server test-client test-long test-postgres test-live install-js pages shift chaos mutants bench lint lint-migrations constraints messages assets

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	test -f $(BIN)/activate || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python \
		--constraint constraints.txt --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/visto demo --port $(PORT)

# The client has an environment of its own: the OpenAI Agents SDK has the import name of our `agents`.
client/.venv/.installed: client/pyproject.toml client/constraints.txt | .venv/.installed
	$(PYTHON) -m venv --without-pip client/.venv
	$(BIN)/uv pip install --quiet --compile-bytecode --python client/$(BIN)/python \
		--constraint client/constraints.txt --editable "./client[dev,langchain,openai-agents,pydantic-ai,mcp]"
	touch $@

client-js/node_modules/.installed: client-js/package.json client-js/package-lock.json
	cd client-js && npm ci --silent --ignore-scripts --no-audit --no-fund
	touch $@

# The TypeScript client's tests run from source, which Node.js does from 22.6.
HAS_NODE = node --experimental-strip-types --eval '' >/dev/null 2>&1
NO_NODE = echo 'The TypeScript client is not checked: that needs Node.js 22.6 or later on PATH.'

install-js:
	@if $(HAS_NODE); then $(MAKE) --silent client-js/node_modules/.installed; else $(NO_NODE); fi

# ARGS goes to pytest: make test ARGS='-m "not slow"'
test: test-server test-client

test-server: install
	$(BIN)/pytest -n auto -m "not long" $(ARGS)

# The crawls of forms, replays, most browser tests, the longest end-to-end runs, packaging, and the manual's commands.
test-long: install
	$(BIN)/pytest -n auto -m long $(ARGS)

# Needs DATABASE_URL and REDIS_URL.
test-postgres: install
	$(if $(DATABASE_URL),,$(error Set DATABASE_URL to a PostgreSQL server on which you may create databases))
	$(BIN)/pytest -n auto -m postgres $(ARGS)

# The TypeScript client too, against the same server.
test-client: client/.venv/.installed install-js
	cd client && $(BIN)/pytest -n auto --dist loadfile $(ARGS)

tests/live/node_modules/.installed: tests/live/package.json
	cd tests/live && npm install --silent --no-package-lock --no-audit --no-fund
	touch $@

# Against other people's real programs. Needs Node.js 22 and micromamba, and downloads a small model.
test-live: install client/.venv/.installed tests/live/node_modules/.installed
	$(BIN)/pytest tests/live $(ARGS)
	cd client && CLAUDE_CODE=$(CURDIR)/tests/live/node_modules/.bin/claude $(BIN)/pytest tests/live/test_claude_code.py tests/live/test_coding_agents.py $(ARGS)
	cd client && ../$(BIN)/uv run --quiet --isolated --no-project --python $(BIN)/python --with-editable . \
		--with "deepagents==0.7.*,langgraph-checkpoint-sqlite,pytest" pytest tests/live/test_deep_agents.py $(ARGS)

# Every page under axe, with a picture of each in test-results/pages/. Needs Chromium.
pages: install
	$(BIN)/pytest tests/browser/every_page.py $(ARGS)

# 200 mixed calls by keyboard and by touch, with pictures in test-results/shift/. Needs Chromium.
shift: install
	$(BIN)/pytest tests/browser/whole_shift.py $(ARGS)

# Needs PostgreSQL, PgBouncer and Redis installed. SEED chooses the faults.
SEED ?= 1
CALLS ?= 2000
FAULTS ?= 100
chaos: install
	$(BIN)/python -m tests.chaos --seed $(SEED) --calls $(CALLS) --faults $(FAULTS)
	$(BIN)/python -m tests.chaos --seed $(SEED) --calls 300 --faults 15 --embedded
	$(BIN)/python -m tests.chaos.rolling
	$(BIN)/python -m tests.chaos --seed $(SEED) --calls 80 --faults 0 --without lock
	$(BIN)/python -m tests.chaos --seed $(SEED) --calls 80 --faults 14 --without sweeper

# A second run tries only survivors and what changed. ARGS names functions: ARGS='approvals.gate.*'
mutants: install
	set -f; $(BIN)/python -m tests.mutants $(ARGS)

# The peers are installed here and nowhere else.
benchmarks/.venv/.installed: pyproject.toml constraints.txt benchmarks/peers.txt | .venv/.installed
	$(PYTHON) -m venv --without-pip benchmarks/.venv
	$(BIN)/uv pip install --quiet --compile-bytecode --python benchmarks/$(BIN)/python \
		--editable . --editable ./client --requirement benchmarks/peers.txt pytest
	touch $@

# Needs Linux, with PostgreSQL and Redis installed.
bench: benchmarks/.venv/.installed
	$(BIN)/python -m benchmarks.attention
	$(BIN)/python -m benchmarks.decision
	$(BIN)/python -m benchmarks.evaluation
	$(BIN)/python -m benchmarks.search
	$(BIN)/python -m benchmarks.inbox
	$(BIN)/python -m benchmarks.totals
	$(BIN)/python -m benchmarks.facts
	$(BIN)/python -m benchmarks.seen
	$(BIN)/python -m benchmarks.tracing
	$(BIN)/python -m benchmarks.report
	$(BIN)/python -m benchmarks.upgrade 1000000
	benchmarks/$(BIN)/python -m benchmarks.production

lint: install client/.venv/.installed install-js
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/djlint --check --lint templates
	$(BIN)/mypy
	$(BIN)/lint-imports
	cd client && $(BIN)/mypy
	if $(HAS_NODE); then cd client-js && npm run --silent lint; fi

# Needs DATABASE_URL.
lint-migrations: install
	$(BIN)/python -m tests.released.lint_migrations

COMPILE := $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate --all-extras

constraints:
	echo uv | $(COMPILE) pyproject.toml - --output-file constraints.txt
	$(COMPILE) client/pyproject.toml --output-file client/constraints.txt

# Builds visto/static/visto/vendor/, which is committed. Needs Node.js.
assets:
	cd assets && npm ci && node build.js

SPANISH := visto/locale/es/LC_MESSAGES/django
# After changing text that people see: translate what is new in the .po file, and run this again.
messages: install
	DJANGO_SETTINGS_MODULE=tests.settings $(BIN)/visto makemessages --locale es --no-location --no-obsolete --no-wrap \
		--ignore tests --ignore client --ignore client-js --ignore benchmarks --ignore examples --ignore build --ignore assets
	@# A guess from a similar text would pass for a translation, so each is emptied.
	msgattrib --clear-fuzzy --empty --clear-previous --no-wrap --output-file $(SPANISH).po $(SPANISH).po
	msgfmt --check-format --output-file $(SPANISH).mo $(SPANISH).po
