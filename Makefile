PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
KERNEL_TESTS := $(addprefix tests/,runtime trees boosting ensemble losses svm linear naive_bayes inspection fuzz)

.PHONY: demo test test-bounds test-generic test-arm test-windows fuzz lint docs pictures benchmark sklearn-examples

demo: $(VENV)/.ready
	$(BIN)/soop demo

test: $(VENV)/.ready-test
	$(BIN)/soop warmup
	$(BIN)/pytest -q -n 2
	$(BIN)/python -m tests.sklearn_suite -n 2

# The kernels once more, with every index checked, or compiled for a processor without wide vectors.
test-bounds: export NUMBA_BOUNDSCHECK := 1
test-generic: export NUMBA_CPU_NAME := generic
test-bounds test-generic: export SOOP_CACHE_DIR = $(abspath $(VENV))/kernels-$@
test-bounds test-generic: $(VENV)/.ready-test
	$(BIN)/soop warmup
	$(BIN)/pytest -q -n 2 $(KERNEL_TESTS)

# A wheel on an Arm Python under qemu, or on a Windows one under Wine. ARGS go to pytest.
test-arm test-windows: test-%: $(VENV)/.ready-platforms
	PATH="$(abspath $(BIN)):$$PATH" tests/platforms/$* $(VENV)/$* $(ARGS)

fuzz: $(VENV)/.ready-test
	NUMBA_BOUNDSCHECK=1 $(BIN)/python -m tests.fuzz --seconds 1200 $(ARGS)

lint: $(VENV)/.ready-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pyright --pythonpath $(BIN)/python tests/ecosystem/typed_usage.py
	$(BIN)/lint-imports

docs: $(VENV)/.ready-docs
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs site
	@echo "Open site/index.html"

# The pictures that the Markdown pages show.
pictures: $(VENV)/.ready
	$(BIN)/python docs/images/draw.py
	$(BIN)/python -m benchmarks.chart

benchmark: $(VENV)/.ready-peers
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks $(ARGS)

# The examples in the source distribution of the installed scikit-learn, renamed and under soop.accel.
sklearn-examples: VERSION = $(shell $(BIN)/python -c "import sklearn; print(sklearn.__version__)")
sklearn-examples: $(VENV)/.ready-examples
	$(BIN)/soop warmup
	$(BIN)/unearth --no-binary --download $(VENV) scikit-learn==$(VERSION) >/dev/null
	$(BIN)/python -m benchmarks.sklearn_examples $(VENV)/scikit_learn-$(VERSION).tar.gz $(ARGS)

$(VENV)/.ready: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.ready-%: $(VENV)/.ready
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
