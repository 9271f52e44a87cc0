# A thin layer over CMake. `make` only builds; the targets that need more first install it.

# Only the command line sets these two: conda's compilers, for one, put a BUILD of their own into the environment.
BUILD = build
TARGETS =
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=

export GGSCOPE_BUILD = $(abspath $(BUILD))
export PYTHONDONTWRITEBYTECODE = 1
MAKEFLAGS += --no-print-directory
CTEST = cd $(BUILD) && ctest --output-on-failure --no-tests=error -j $(JOBS)

.PHONY: all demo test-deps test test-builds bench package package-arm test-packages test-arm install lint clean

all:
	@command -v cmake >/dev/null || { echo "CMake is missing; tools/install-packages build installs all that is needed." >&2; exit 1; }
	@cmake -S . -B $(BUILD) --log-level=WARNING $(CMAKE_FLAGS)
	@cmake --build $(BUILD) --parallel $(JOBS) $(if $(TARGETS),--target $(TARGETS))

demo:
	@tools/install-packages build
	@$(MAKE) TARGETS=ggscope
	@python3 tools/demo.py

# What comes after "essential" cannot be had on every system. Its tests then skip, which in CI is a failure.
test-deps:
	@tools/install-packages test
	@python3 tools/setup.py essential
	-@python3 tools/setup.py tester
	-@python3 tools/setup.py smollm2 whisper-tiny whisper-1.8.3
	-@python3 tools/setup.py wheels stable-diffusion

test: test-deps
	-@python3 tools/setup.py cupti
	@$(MAKE)
	$(CTEST)

test-builds:
	@tools/install-packages test
	@python3 tools/setup.py all
	@$(MAKE)
	export GGSCOPE_TEST_BUILDS=all && $(CTEST) -R test_builds

bench:
	@tools/install-packages test
	@python3 tools/setup.py llama-9222 debian-0 debian-1 stable-diffusion
	@$(MAKE)
	python3 bench/run.py $(BENCH_FLAGS)

package:
	@tools/install-packages package
	@python3 tools/package.py $(CMAKE_FLAGS)

package-arm:
	@tools/install-packages arm
	@python3 tools/package.py aarch64 $(CMAKE_FLAGS)

test-packages: package
	@tools/install-packages roots
	@python3 tools/setup.py llama-9222 llama-5649
	python3 tests/packages/run.py test_new_user

test-arm: package-arm
	python3 tests/packages/run.py test_arm

install: all
	cmake --install $(BUILD) $(if $(PREFIX),--prefix "$(PREFIX)")

lint:
	@tools/install-packages lint
	@python3 tools/setup.py lint cupti llama-9222
	@$(MAKE)
	tools/lint $(BUILD)

clean:
	rm -rf $(BUILD)
