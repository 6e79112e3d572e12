# Each target first sets up what it needs: system packages, a virtual environment and the build.
#
#   make demo [VIDEO=path]                 sample frames from a video and save them as a picture
#   make test [ARGS='-k seek']             lint, types and tests
#   make test-all                          the same, with the tests that are marked heavy
#   make bench [VIDEO=path] [ARGS=--help]  time mediaio beside whichever peers are installed
#   make wheel [GPL=1] [FFMPEG=archive]    a wheel that carries its own FFmpeg, in dist/
#   make test-install [WAYS='wheel git']   install in each way into a new environment, and use it there
#   make test-matrix [ROWS='9:3.13']       the tests on other versions of FFmpeg and Python, from conda-forge
#   make test-arm [ARGS=tests/convert]     build for aarch64, and run the tests in Debian's emulator
#   make test-nvrtc                        compile the CUDA kernels with the cuda12 and cuda13 extras; needs no GPU

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The spare one works while others wait for a server or a timeout. With many more, a GPU may refuse further decoders.
WORKERS ?= $(shell cores=$$(nproc); echo $$((cores < 8 ? cores + 1 : 8)))
NATIVE := setup.py $(shell find mediaio_ext -name '*.pyx' -o -name '*.px[di]' -o -name '*.[ch]')

# The path reaches the recipes through the environment, so that neither make nor the shell interprets it.
override VIDEO := $(value VIDEO)
export VIDEO
# Many tests start an interpreter, and compiling torch's source anew takes each of them several seconds.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test quick-tests test-all lint bench build develop system browser clean

demo: build
	@$(BIN)/python examples/demo.py $${VIDEO:+-- "$$VIDEO"}

# Installing torch overlaps with the build, and the linters, which use one core, with the tests.
test:
	@$(MAKE) --no-print-directory -j2 develop $(VENV)/.frameworks
	@$(MAKE) --no-print-directory -j2 lint quick-tests

quick-tests: develop
	$(BIN)/python -m pytest -n $(WORKERS) -m 'not heavy' $(ARGS)

test-all: lint browser $(VENV)/.frameworks
	$(BIN)/python -c 'import ray.data' 2>/dev/null || $(BIN)/python -m pip install --quiet 'ray[data]'
	scripts/real-libraries $(BIN)/python
	$(BIN)/python -m pytest -n $(WORKERS) $(ARGS)

# cython-lint looks for pycodestyle on the PATH.
lint: develop
	$(BIN)/ruff check .
	PATH="$(abspath $(BIN)):$$PATH" cython-lint mediaio_ext/*/*.pyx mediaio_ext/*/*.pxd
	$(BIN)/mypy
	$(BIN)/mypy examples

bench: develop
	@$(BIN)/python -m benchmarks $${VIDEO:+"--video=$$VIDEO"} $(ARGS)

# The long checks, which docs/testing.md describes.
.PHONY: sanitize sanitize-threads corrupt fuzz soak exits survive-gpu sanitize-gpu
sanitize: $(VENV)/.tools
	scripts/sanitize $(BIN)/python -m pytest -n auto -m 'not heavy' $(ARGS)

sanitize-threads: $(VENV)/.tools
	scripts/sanitize --threads $(BIN)/python -m pytest -m 'not heavy' tests/decode tests/loader tests/runtime $(ARGS)

corrupt soak exits: develop
	$(BIN)/python -m tests.survive.$@ $(ARGS)

fuzz: develop
	$(BIN)/python -m pip install --quiet atheris
	$(BIN)/python -m tests.survive.fuzz $(ARGS)

survive-gpu: develop
	scripts/survive-gpu $(BIN)/python $(ARGS)

sanitize-gpu: develop
	scripts/survive-gpu $(BIN)/python kernels

.PHONY: wheel test-install test-matrix test-arm test-nvrtc
wheel:
	@scripts/system-packages "$(PYTHON)" wheel
	@scripts/wheel/build "$(PYTHON)"

test-install: system $(if $(filter wheel,$(or $(WAYS),wheel)),wheel)
	@scripts/test-install "$(PYTHON)"

test-matrix:
	@scripts/test-matrix $(ARGS)

test-arm: $(VENV)/.base
	@scripts/system-packages "$(PYTHON)" arm
	@scripts/test-arm "$(BIN)/python" $(ARGS)

test-nvrtc: build
	@scripts/test-nvrtc "$(BIN)/python"

# A second make, because this one has judged the stamp before the installation renews it.
build: $(VENV)/.installed
	@$(MAKE) --silent --no-print-directory $(VENV)/.built

develop: build $(VENV)/.tools

system:
	@scripts/system-packages "$(PYTHON)"

browser:
	@scripts/system-packages --browser

$(BIN)/pip: | system
	$(PYTHON) -m venv $(VENV)

# Most of what is installed is never imported, so its bytecode is left to the first import.
define install
	@$(BIN)/python scripts/requirements.py $(1) > $@.txt
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile --requirement $@.txt
	@touch $@
endef

$(VENV)/.base: pyproject.toml | $(BIN)/pip
	$(call install,build)

$(VENV)/.tools: $(VENV)/.base
	$(call install,dev)

# Installing compiles too, so it leaves nothing for the next rule to do.
$(VENV)/.installed: $(VENV)/.base
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-deps --no-build-isolation --editable .
	@touch $@ $(VENV)/.built

$(VENV)/.built: $(NATIVE)
	$(BIN)/python setup.py --quiet build_ext --inplace
	@touch $@

# Without the stamp, the next run tries again.
$(VENV)/.frameworks: | $(VENV)/.tools
	@if scripts/frameworks $(BIN)/python; then touch $@; fi

clean:
	rm -rf build mediaio_ext/*/*.so $(VENV)/.built
