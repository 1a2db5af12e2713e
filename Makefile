PYTHON ?= python3
BIN := .venv/bin
JOB ?= prompt
# More than the cores, as many a test waits for a process.
WORKERS ?= $(shell expr $$(getconf _NPROCESSORS_ONLN) + 2)

# Each of the many processes that the tests start would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: agents cluster demo mutants promptfoo runners slow studio suites test

demo: .venv/with-local
	$(BIN)/hillgraph demo $(JOB)

studio: .venv/with-local+server
	LANGGRAPH_CLI_NO_ANALYTICS=1 LANGGRAPH_NO_VERSION_CHECK=1 LANGSMITH_TRACING=$${LANGSMITH_TRACING:-false} \
		$(BIN)/langgraph dev --no-reload --n-jobs-per-worker 8 $(ARGS)

test: .venv/with-openai+anthropic+local+browser+postgres+server+dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/pytest -n $(WORKERS) --dist loadgroup -m "not slow" $(ARGS)

# Not part of `test`: a small model that it downloads, and the Chromium and PostgreSQL that you have installed.
slow: .venv/with-openai+anthropic+local+browser+postgres+server+dev
	$(BIN)/pytest -m slow $(ARGS)

# Nor is this: it takes minutes to break the statistics, the referees, the budget and the rules, one token at a
# time, and fails if the tests miss a breakage. `ARGS=budget` picks files, and `ARGS=--again` the last survivors.
mutants: .venv/with-dev+mutants
	$(BIN)/python -m tests.mutants $(ARGS)

# Nor this: it downloads the real agent CLIs, and needs Linux, bubblewrap and npm.
agents: .venv/with-dev
	$(BIN)/python -m tests.runtime.agents test $(ARGS)

# Nor this: it starts a Ray cluster, offline.
cluster: .venv/with-ray+dev
	$(BIN)/python -m tests.runtime.execution.cluster $(ARGS)

# Nor this: real test runners and package managers. It needs npm, go, cargo and the registries.
runners: .venv/with-dev
	npm install --prefix build/runners --no-audit --no-fund jest@30 vitest@3 mocha@12 pnpm@10
	$(BIN)/pytest tests/jobs/contract/live.py $(ARGS)

# Nor this: real benchmark tools. It needs npm, go, hyperfine, Google Benchmark, and cargo with a nightly Rust.
suites: .venv/with-dev
	npm install --prefix build/suites --no-audit --no-fund vitest@3
	$(PYTHON) -m venv build/suites/venv && build/suites/venv/bin/pip install --quiet pytest-benchmark pyperf
	$(BIN)/pytest tests/jobs/metric/live.py $(ARGS)

# Nor this: the real promptfoo. It needs Node 22.22 or later, and bubblewrap.
promptfoo: .venv/with-dev
	npm install --prefix build/promptfoo --no-audit --no-fund --ignore-scripts --omit=optional promptfoo@0.126
	$(BIN)/pytest tests/jobs/prompt/live.py $(ARGS)

$(BIN)/uv:
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "hillgraph needs Python 3.11 or later")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

comma := ,
# uv is the quicker. pip is the one that reads a pip.conf, which some networks need.
.venv/with-%: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python -e '.[$(subst +,$(comma),$*)]' \
		|| $(BIN)/python -m pip install --quiet -e '.[$(subst +,$(comma),$*)]'
	touch $@
