# The first interpreter that is new enough. pyenv's shims fail inside the clone if the version in
# .python-version is not installed, so the search is repeated in the parent directory.
PYTHON ?= $(or $(shell \
	for directory in . ..; do for command in python3 python3.14 python3.15; do \
		(cd $$directory && $$command -c \
			'import sys; sys.version_info < (3, 14) and sys.exit(1); print(sys.executable)' \
		) 2>/dev/null && exit; \
	done; done), $(error Python 3.14 or later was not found. Pass its path as PYTHON=...))
PYTHONS ?= python3.14 python3.15
VENV ?= .venv
BIN := $(VENV)/bin
BUILD_INPUTS := pyproject.toml setup.py $(shell find treefast -name '*.pyx' -o -name '*.pxd')

# `address` adds bounds checks and UBSan. `thread` finds data races.
SANITIZER ?= address
SANITIZED := build/sanitize-$(SANITIZER)
SOURCES := $(filter-out build dist,$(wildcard *))
# 0 reports every finding instead of failing at the first.
HALT ?= 1
# Python is not built with a sanitizer, so the runtime is preloaded, with the C++ one whose
# exceptions it intercepts.
RUNTIME_address := libasan.so
RUNTIME_thread := libtsan.so
TESTS_thread := -k "(thread or n_jobs) and not (ctrl_c or dask or memory_limit)" \
	$(addprefix tests/,data ensemble inputs inspection tree test_concurrent_refit.py test_sparse.py)
# Python leaks at exit by design: tests/test_memory.py looks for the engine's leaks. The allocator
# of polars crashes ThreadSanitizer with its background threads, and its deadlock detector in a fork.
SANITIZER_SETTINGS = \
	LD_PRELOAD="$(foreach library,$(RUNTIME_$(SANITIZER)) libstdc++.so.6,\
		$$($(CC) -print-file-name=$(library)))" \
	ASAN_OPTIONS=halt_on_error=$(HALT):abort_on_error=1:detect_leaks=0:allocator_may_return_null=1 \
	UBSAN_OPTIONS=halt_on_error=$(HALT):abort_on_error=1:print_stacktrace=1 \
	TSAN_OPTIONS=halt_on_error=$(HALT):detect_deadlocks=0:suppressions=$(abspath tools/tsan.supp) \
	_RJEM_MALLOC_CONF=background_thread:false \
	PYTHONMALLOC=malloc PYTHONPATH=$(abspath $(SANITIZED)) \
	TREEFAST_SHARED=$(abspath $(or $(TREEFAST_SHARED),../shared))

# Emulation is about 20 times slower, so this is a sample of the tests of the SIMD kernels.
ARM64_TESTS := -m "not slow" tests/test_kernel_sizes.py tests/persistence/test_old_files.py \
	$(addprefix tests/data/test_,precision.py text_lookup.py) \
	$(addprefix tests/tree/test_,best_splits.py keyed_splits.py small_nodes.py) \
	$(addprefix tests/ensemble/test_,prediction_paths.py quantile_forest.py) \
	$(addprefix tests/ensemble/boosting/test_,histogram_search.py losses.py processes.py)

.PHONY: demo test test-quick test-sklearn bench lint sanitize docs check-install check-arm64 clean
# Concurrent pip processes would corrupt the environment.
.NOTPARALLEL:

demo: $(VENV)/.installed $(VENV)/.group-demo
	$(BIN)/python examples/demo.py

test: $(VENV)/.installed $(VENV)/.group-test
	$(BIN)/python -m pytest --numprocesses=auto --maxprocesses=4 --dist=worksteal $(ARGS)

test-quick:
	$(MAKE) test ARGS='-m "not slow" $(ARGS)'

test-sklearn: $(VENV)/.installed $(VENV)/.group-test
	$(BIN)/python -m tests.sklearn_suite $(ARGS)

bench: $(VENV)/.installed $(VENV)/.group-bench
	$(BIN)/python -m bench $(ARGS)

lint: $(VENV)/.installed $(VENV)/.group-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(abspath $(BIN)):$$PATH" cython-lint treefast
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# Builds and tests a copy of the sources, so that the ordinary build is left alone. Linux and GCC.
sanitize: $(VENV)/.installed $(VENV)/.group-test $(VENV)/.group-build
	mkdir -p $(SANITIZED)
	cd $(SANITIZED) && rm -rf $(SOURCES)
	tar -c --exclude='*.so' --exclude=__pycache__ $(SOURCES) | tar -x -C $(SANITIZED)
	cd $(SANITIZED) && TREEFAST_SANITIZE=$(SANITIZER) \
		$(abspath $(BIN))/python setup.py -q build_ext --inplace
	cd $(SANITIZED) && $(SANITIZER_SETTINGS) $(abspath $(BIN))/python -m pytest --capture=sys \
		$(or $(ARGS),$(TESTS_$(SANITIZER)))

clean:
	rm -rf $(VENV) build treefast.egg-info
	find treefast -name '*.so' -delete

docs: $(VENV)/.installed $(VENV)/.group-docs
	PATH="$(abspath $(BIN)):$$PATH" mkdocs build --strict

check-install: $(VENV)/.group-build $(VENV)/.group-lint
	PATH="$$PATH:$(abspath $(BIN))" tools/check_install.sh $(PYTHONS)

check-arm64: $(VENV)/.installed $(VENV)/.group-test $(VENV)/.group-build
	PATH="$(abspath $(BIN)):$$PATH" tools/check_arm64.sh $(or $(ARGS),$(ARM64_TESTS))

$(BIN)/pip:
	"$(PYTHON)" -m venv $(VENV)

# Compiles the engine, once for all targets.
$(VENV)/.installed: $(BUILD_INPUTS) | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.group-%: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --group $*
	touch $@
