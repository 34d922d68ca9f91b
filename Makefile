PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test slow peers lint docs bench compiled vendor

demo: .venv/.local
	$(BIN)/ulmus run sodarace --out runs/demo --budget 480
	$(BIN)/ulmus report runs/demo --picture runs/demo/map.png
	$(BIN)/python examples/tours_demo.py runs
	@echo
	@echo "Open runs/demo/report.html to watch the robots walk, and runs/tours-model/report.html to see the tours."

# One worker more than CI has cores, since many tests wait for a deadline or a process.
test: .venv/.dev compiled
	$(BIN)/pytest -q -n 3 --dist loadfile

slow: .venv/.dev compiled peers
	$(BIN)/pytest -q -m slow -n 2 --dist worksteal

# The real programs that the slow tests run against.
peers: .venv/llama/bin/llama-server .venv/ollama/bin/ollama .venv/evogym/.ready .venv/triton/.ready .venv/programs/.ready .venv/go/bin/go

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.dev
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build

bench: .venv/.dev compiled .venv/openevolve/bin/openevolve-run .venv/evogym/.ready .venv/llama-native/.ready
	$(BIN)/python -m benchmarks.simulator
	$(BIN)/python -m benchmarks.voxels
	$(BIN)/python -m benchmarks.sandbox
	$(BIN)/python -m benchmarks.repository
	$(BIN)/python -m benchmarks.engine
	$(BIN)/python -m benchmarks.llamacpp .venv/llama-native/bin/python
	$(BIN)/python -m benchmarks.prompt_scoring
	$(BIN)/python -m benchmarks.adapter
	$(BIN)/python -m benchmarks.dataset
	$(BIN)/python -m benchmarks.cvt
	$(BIN)/python -m benchmarks.openevolve .venv/openevolve/bin/openevolve-run
	$(BIN)/python -m benchmarks.scale
	$(BIN)/python -m benchmarks.ui
	$(BIN)/python -m benchmarks.gvisor
	$(BIN)/python -m benchmarks.cluster
	$(BIN)/python -m benchmarks.soak

# The baseline has an environment of its own, since the tests show that Ulmus needs none of it.
# Its examples use the other two packages.
.venv/openevolve/bin/openevolve-run: | $(BIN)/python
	$(PYTHON) -m venv .venv/openevolve
	.venv/openevolve/bin/python -m pip install --quiet --constraint constraints.txt openevolve matplotlib scipy

.venv/llama/bin/llama-server: | $(BIN)/python
	micromamba create --yes --quiet --prefix $(CURDIR)/.venv/llama --channel conda-forge 'llama.cpp=*=cpu*'

# This compiles llama.cpp for the machine's own processor. conda-forge's build is half as fast or less.
.venv/llama-native/.ready: | $(BIN)/python
	$(PYTHON) -m venv .venv/llama-native
	CMAKE_ARGS="-DGGML_NATIVE=ON -DLLAVA_BUILD=OFF" .venv/llama-native/bin/python -m pip install --quiet \
		--no-binary llama-cpp-python --no-cache-dir llama-cpp-python==0.3.38
	@touch $@

.venv/ollama/bin/ollama: | $(BIN)/python
	micromamba create --yes --quiet --prefix $(CURDIR)/.venv/ollama --channel conda-forge 'ollama=*=cpu*'

.venv/go/bin/go: | $(BIN)/python
	micromamba create --yes --quiet --prefix $(CURDIR)/.venv/go --channel conda-forge go-nocgo

# Evolution Gym needs Python 3.10 or older.
.venv/evogym/.ready: | $(BIN)/python
	micromamba create --yes --quiet --prefix $(CURDIR)/.venv/evogym --channel conda-forge python=3.10 pip libgl libglu
	.venv/evogym/bin/python -m pip install --quiet evogym==2.0.0 "numpy<2" "setuptools<80"
	@touch $@

# PyTriton brings a Triton server that runs on a CPU. It needs NumPy 1.
.venv/triton/.ready: | $(BIN)/python
	$(PYTHON) -m venv .venv/triton
	.venv/triton/bin/python -m pip install --quiet nvidia-pytriton==0.7.0 tritonclient==2.75.0 "numpy<2"
	@touch $@

# The tests run these only in a network namespace, with made-up logins.
.venv/programs/.ready: | $(BIN)/python
	npm install --prefix .venv/programs --ignore-scripts --no-package-lock --no-audit --no-fund --loglevel=error \
		@anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.4
	@touch $@

# As pip does for a package that is not editable. Many tests start a new interpreter.
compiled: $(BIN)/python
	@$(BIN)/python -m compileall -q src

$(BIN)/python:
	$(PYTHON) -m venv .venv

# Installs Ulmus with the extra that the stamp is named after. Compiling is most of pip's time, on one core,
# so it is done apart, on all, and without the libraries' own tests. A few files are for a later Python, and fail.
.venv/.local .venv/.dev: .venv/.%: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into .venv, which takes a few minutes the first time."
	$(PIP) --no-compile --editable ".[$*]"
	@$(BIN)/python -m compileall -qq -j0 -x /tests/ .venv/lib || true
	@touch $@

# The libraries of `ulmus ui` are committed, so only this and `peers` need Node.
vendor:
	cd vendor && npm install --no-package-lock --no-audit --no-fund && node build.js
