# Short names for the usual commands. The build itself is described in CMakeLists.txt.
#
#   make          builds build/assay and the libraries
#   make bench    installs what is missing, builds, then checks and times the default suite
#   make chat     installs what is missing, builds, then downloads MODEL and chats with it
#   make test     installs what is missing, builds, then runs the tests
#   make metal    on a Mac: builds, then checks every Metal kernel and times them
#   make lint     installs what is missing, then runs the formatters' checks and the linters
#   make generate writes the op reference and the Python package's ops and type names again
#   make install  builds, then installs under PREFIX, which is /usr/local
#   make package  installs what is missing, builds, then makes a tarball and a .deb in build/

BUILD ?= build
JOBS ?= $(shell nproc 2>/dev/null || getconf _NPROCESSORS_ONLN)
PREFIX ?= /usr/local
MODEL ?= HuggingFaceTB/SmolLM2-135M-Instruct
CMAKE_FLAGS ?=
CTEST_FLAGS ?=
MAKEFLAGS += --no-print-directory

configure = cmake -S . -B $(BUILD) --log-level=WARNING $(CMAKE_FLAGS)
compile = cmake --build $(BUILD) --parallel $(JOBS)

.PHONY: all bench chat test metal lint generate install package clean
.NOTPARALLEL:

all:
	@$(configure)
	@$(compile) --target assay_products

bench:
	@scripts/setup.sh bench
	@$(MAKE) all
	$(BUILD)/assay bench

chat:
	@scripts/setup.sh bench
	@$(MAKE) all
	$(BUILD)/assay run $(MODEL)

test:
	@scripts/setup.sh test
	@$(configure) -DASSAY_TESTS=ON
	@$(compile)
	cd $(BUILD) && ctest --output-on-failure --no-tests=error --parallel $(JOBS) $(CTEST_FLAGS)

metal:
	@scripts/setup.sh bench
	@$(MAKE) all
	@status=0; for run in "check check" "gemm bench --suite gemm" "bench bench"; do set -- $$run; \
	    file=$(BUILD)/metal-$$1.json; shift; $(BUILD)/assay "$$@" --device metal --json $$file || status=1; \
	done; exit $$status

lint:
	@scripts/setup.sh lint
	@$(configure) -DASSAY_TESTS=ON
	@scripts/lint.sh $(BUILD)

generate:
	@$(configure)
	@$(compile) --target generator
	$(BUILD)/generator

install: all
	cmake --install $(BUILD) --prefix "$(PREFIX)"

package:
	@scripts/setup.sh package
	@scripts/setup.sh bench
	@$(configure)
	@$(compile) --target package

clean:
	rm -rf $(BUILD) build-sanitize build-lint build-arm build-macos
