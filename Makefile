# Both TVM generations own `import tvm`, so each gets an environment under .venv/.
PYTHON ?= python3
VENV := $(CURDIR)/.venv
SOURCES := pyproject.toml CMakeLists.txt \
	$(shell find cmake python src -type f -not -path '*/__pycache__/*' -not -path '*/lib/*')
CPP := $(shell find benchmarks examples src tests -name '*.cc' -o -name '*.h')

export TOPHUB_LOCATION := NONE
# pip compiles no bytecode here, so Python has to keep that of the modules which the tests use.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup demo test lint test-relay test-relax test-compiler test-runtime format docs benchmark dist clean
.DELETE_ON_ERROR:

setup: $(VENV)/relay/tested $(VENV)/relax/tested $(VENV)/tensorflow/ready $(VENV)/triton/ready \
	$(VENV)/stubs/ready $(VENV)/old-onnx/ready

demo: $(VENV)/relay/installed
	$(VENV)/relay/bin/pip install -q -r requirements/demo.txt
	$(VENV)/relay/bin/python examples/resnet18.py

# Relax runs more tests than Relay, so those of the runtime are a third job, which evens the load.
RUNTIME_TESTS := tests/cuda tests/drivers tests/fuzz tests/gpu tests/library tests/released \
	tests/runtime
test:
	$(MAKE) -j3 --output-sync=target --keep-going RELAY_ARGS=--every=4 \
		setup lint test-compiler test-relay test-runtime

lint: $(VENV)/relax/tested
	$(VENV)/relax/bin/ruff check .
	$(VENV)/relax/bin/ruff format --check .
	$(VENV)/relax/bin/mypy
	PYTHONPATH=python $(VENV)/relax/bin/lint-imports --no-cache
	$(VENV)/relax/bin/clang-format --dry-run --Werror $(CPP)

format: $(VENV)/relax/tested
	$(VENV)/relax/bin/ruff check --fix .
	$(VENV)/relax/bin/ruff format .
	$(VENV)/relax/bin/clang-format -i $(CPP)

# The runs share the machine, so each keeps to one thread.
PYTEST = OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 TVM_NUM_THREADS=1 \
	TVM_TENSORRT_TF_PYTHON=$(VENV)/tensorflow/bin/python PATH="$(VENV)/$(1)/bin:$$PATH" \
	TRITON_PYTHON=$(VENV)/triton/bin/python TENSORRT_STUBS=$(VENV)/stubs OLD_ONNX=$(VENV)/old-onnx \
	$(VENV)/$(1)/bin/python -m pytest -q -rs -o cache_dir=.pytest_cache/$(1) $(PYTEST_ARGS)

# Relay is tested with the current onnx, which no longer ships the node tests, and has no torch.
RELAX_PACKAGES = $$(echo $(VENV)/relax/lib/python3*/site-packages)
test-relay: setup
	ONNX_NODE_TESTS=$(RELAX_PACKAGES)/onnx/backend/test/data/node TORCH_PACKAGES=$(RELAX_PACKAGES) \
		$(call PYTEST,relay) -m "not once" $(RELAY_ARGS)

test-relax: setup
	$(call PYTEST,relax)

test-compiler: setup
	$(call PYTEST,relax) $(RUNTIME_TESTS:%=--ignore=%)

test-runtime: setup
	$(call PYTEST,relax) $(RUNTIME_TESTS)

docs: $(VENV)/relax/installed
	$(VENV)/relax/bin/python docs/generate_operators.py >docs/reference/operators.md
	$(VENV)/relax/bin/python docs/generate_tables.py

benchmark: $(VENV)/relay/tested $(VENV)/relax/tested
	$(VENV)/relax/bin/pip install -q -r requirements/benchmark.txt
	$(VENV)/relax/bin/python -m benchmarks \
		--python $(VENV)/relay/bin/python --python $(VENV)/relax/bin/python

# The wheel is built from the sdist. It takes libtvm_ffi.so from apache-tvm-ffi, as TVM does.
dist: $(VENV)/dist/ready
	rm -rf build/dist dist
	$(VENV)/dist/bin/python -m build --outdir build/dist .
	PATH="$(VENV)/dist/bin:$$PATH" auditwheel repair --exclude libtvm_ffi.so -w dist build/dist/*.whl
	mv build/dist/*.tar.gz dist

clean:
	rm -rf $(VENV) build dist

.PRECIOUS: $(VENV)/%/bin/pip $(VENV)/%/installed
$(VENV)/%/bin/pip:
	$(PYTHON) -m venv $(VENV)/$*

# The tests use the package as users get it: from a wheel. A new TENSORRT_ROOT makes a new one.
SDK_STAMP := build/sdk-$(shell printf %s "$$TENSORRT_ROOT" | cksum | cut -d' ' -f1)
$(SDK_STAMP):
	mkdir -p build && rm -f build/sdk-* && touch $@

build/wheel/built: $(SOURCES) $(SDK_STAMP) | $(VENV)/relay/bin/pip
	rm -rf build/wheel
	$(VENV)/relay/bin/pip wheel -q --no-deps --wheel-dir build/wheel .
	touch $@

$(VENV)/%/installed: build/wheel/built | $(VENV)/%/bin/pip
	$(VENV)/$*/bin/pip uninstall -q -y tvm-tensorrt 2>/dev/null
	$(VENV)/$*/bin/pip install -q --no-compile -c requirements/pins.txt "$$(ls build/wheel/*.whl)[$*,rtx,onnx]"
	touch $@

$(VENV)/%/tested: $(VENV)/%/installed requirements/%.txt requirements/test.txt
	$(VENV)/$*/bin/pip install -q --no-compile -c requirements/pins.txt -r requirements/$*.txt
	touch $@

# Kept out of the environments, where they would pass for the packages `tensorrt` and `onnx`.
$(VENV)/stubs/ready $(VENV)/old-onnx/ready: $(VENV)/%/ready: requirements/%.txt | $(VENV)/relay/bin/pip
	$(VENV)/relay/bin/pip install -q --no-compile --no-deps --upgrade --target $(VENV)/$* -r $<
	touch $@

$(VENV)/%/ready: requirements/%.txt | $(VENV)/%/bin/pip
	$(VENV)/$*/bin/pip install -q --no-compile -r $<
	touch $@
