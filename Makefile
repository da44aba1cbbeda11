# `make help` lists the targets.
VERSION := 0.1.0

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
DATADIR ?= $(PREFIX)/share
UNITDIR ?= $(PREFIX)/lib/systemd/system
# mount(8) looks for its helpers in /sbin alone.
HELPERDIR ?= $(if $(filter /usr /usr/local,$(PREFIX)),/sbin,$(PREFIX)/sbin)

# Each value of SANITIZE has a build directory of its own.
SANITIZER_address := -fsanitize=address,undefined -fno-sanitize-recover=all
SANITIZER_thread := -fsanitize=thread
SANITIZER_fuzzer := -fsanitize=fuzzer-no-link $(SANITIZER_address)
ifdef SANITIZE
SANITIZER := $(or $(SANITIZER_$(SANITIZE)),$(error SANITIZE is address or thread))
BUILD ?= build/$(SANITIZE)
CFLAGS ?= -O1 -g1 -fno-omit-frame-pointer
export G_SLICE := always-malloc
endif
BUILD ?= build
CFLAGS ?= -O2 -g

PACKAGES := fuse3 libcurl libcjson avro-c glib-2.0 libcrypto libssl libdeflate libzstd snappy \
	expat libxxhash libmurmurhash sqlite3 libpq liblz4 zlib libbrotlidec liblzma
LEAST_VERSIONS := fuse3 >= 3.12, libcurl >= 7.68, libcjson >= 1.7.13, glib-2.0 >= 2.74, \
	libcrypto >= 3.0, libxxhash >= 0.8
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes \
	-Wwrite-strings -Wvla -Wundef -Wpointer-arith $(if $(filter true,$(CI)),-Werror)
LIBRARY_FLAGS := $(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(PACKAGES) 2>/dev/null))
LM_CPPFLAGS = -Iinclude -iquote src -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -DFUSE_USE_VERSION=312 \
	-DLM_VERSION='"$(VERSION)"' $(LIBRARY_FLAGS)
LM_CFLAGS = -std=gnu11 -pthread -fstack-protector-strong $(WARNINGS) $(SANITIZER)
LM_LIBS = $(shell pkg-config --libs $(PACKAGES)) -lbz2 -lroaring -lstdc++ -lm
LINK = $(CC) $(LM_CFLAGS) $(CFLAGS) $(LDFLAGS) $^ $(LM_LIBS) -o $@

# $(call below,FOLDERS,PATTERN)
below = $(sort $(shell find $1 -name '$2'))
SOURCES := $(call below,src,*.c)
CXX_SOURCES := $(call below,src,*.cc)
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o) $(CXX_SOURCES:%.cc=$(BUILD)/%.o)
LIBRARY := $(BUILD)/liblakemount.a
PROGRAM := $(BUILD)/lakemount

UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(call below,tests/unit,test_*.c))
TEST_PROGRAMS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/programs/*.c))
UNIT_HELPERS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/unit/*.c))
FUZZ ?= $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ_REPLAYS := $(FUZZ:%=$(BUILD)/tests/fuzz/replay_%)
FUZZ_SECONDS ?= 60
SOAK_SECONDS ?= 900

C_FILES := $(call below,src tests,*.c)
HEADERS := $(call below,include src tests,*.h)
SCRIPTS := .ci/run $(call below,docs tests packaging,*.sh) packaging/lakemount.bash \
	packaging/mount.lakemount.in

export LAKEMOUNT_TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/lakemount-tools
TOOL_BIN := $(LAKEMOUNT_TOOLS)/env/bin
PYTHON = $(firstword $(wildcard $(TOOL_BIN)/python) /usr/bin/python3)
RUN_PYTHON = LAKEMOUNT=$(abspath $(PROGRAM)) PYTHONPATH=tests $(PYTHON)
PYTEST_FLAGS = -q $(if $(SANITIZE),-m 'not (trino or slow or unsanitized)') \
	$(if $(wildcard $(TOOL_BIN)/python),$(if $(TESTS),,-n 3 --dist worksteal))

# Targets that install packages go on in a second make, which sees the new libraries' flags.
MAKEFLAGS += --no-print-directory
PARALLEL = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

.PHONY: all help deps tools libraries demo test test-programs unit seeds e2e stop-servers lint \
	lint-format lint-layout lint-shell lint-python lint-man fuzz bench soak \
	install uninstall dist deb clean
.SECONDARY:
.DELETE_ON_ERROR:

all: $(PROGRAM) ## Build build/lakemount; with SANITIZE=address or thread, build/SANITIZE/lakemount

help: ## List the targets
	@sed -n 's/^\([a-z0-9-]*\):.*## \(.*\)/\1|\2/p' Makefile | \
		awk -F'|' '{ printf "%-14s%s\n", $$1, $$2 }'

# Building

deps: ## Install the Debian packages that the build lacks
	@packaging/install-packages.sh build

libraries:
	@pkg-config --exists --print-errors $(PACKAGES) '$(LEAST_VERSIONS)' || \
		{ echo 'A library is missing or too old. On Debian, "make deps" installs them all.' >&2; exit 1; }

$(BUILD)/%.o: %.c | libraries
	@mkdir -p $(@D)
	$(CC) $(LM_CPPFLAGS) $(CPPFLAGS) $(LM_CFLAGS) $(CFLAGS) -MMD -MP -c $< -o $@

$(BUILD)/%.o: %.cc
	@mkdir -p $(@D)
	$(CXX) -std=c++17 -fno-exceptions -Wall -Wextra $(CPPFLAGS) $(CFLAGS) -c $< -o $@

$(LIBRARY): $(filter-out %/cli/main.o,$(OBJECTS))
$(BUILD)/tests/unit/helpers.a: $(UNIT_HELPERS)
$(LIBRARY) $(BUILD)/tests/unit/helpers.a:
	@mkdir -p $(@D) && rm -f $@
	@$(AR) qcs $@ $^

$(PROGRAM): $(BUILD)/src/cli/main.o $(LIBRARY)
	$(LINK)

demo: deps ## Build, then publish versions of a sample table, and compare their rows
	@echo Building $(PROGRAM)
	@$(MAKE) -s $(PARALLEL) all
	@docs/examples/demo.sh $(PROGRAM) build/demo

# Testing

tools: ## Install what the tests lack, from Debian and conda-forge
	@packaging/install-packages.sh build test
	@tests/scripts/install-tools.sh env trino seaweedfs hive

test: tools ## Run the unit tests, then the tests through a real mount
	@$(MAKE) -s $(PARALLEL) test-programs
	@$(MAKE) unit seeds
	@$(MAKE) e2e

test-programs: $(PROGRAM) $(UNIT_TESTS) $(TEST_PROGRAMS) $(FUZZ_REPLAYS)

$(TEST_PROGRAMS): %: %.o $(LIBRARY)
	$(LINK)

$(BUILD)/tests/unit/%.o build/tidy/tests/unit/%.ok: LM_CPPFLAGS += -iquote tests/unit
$(UNIT_TESTS): %: %.o $(BUILD)/tests/unit/helpers.a $(LIBRARY)
	$(LINK) -lcmocka

unit: $(UNIT_TESTS) ## Run the unit tests
	@tests/scripts/run-unit-tests.sh $^

e2e: $(BUILD)/tests/unit/store/test_store_ops
e2e: $(PROGRAM) $(TEST_PROGRAMS) ## Run the tests through a real mount; TESTS= takes pytest's arguments
	$(RUN_PYTHON) -m pytest $(PYTEST_FLAGS) $(TESTS) $(if $(findstring tests/,$(TESTS)),,tests/e2e)

stop-servers: ## Stop the test servers that run in LAKEMOUNT_SERVERS
	$(RUN_PYTHON) -m rig stop "$${LAKEMOUNT_SERVERS:?is not set}"

fuzz: ## Run each fuzz target, or those in FUZZ=, for FUZZ_SECONDS
	@packaging/install-packages.sh build fuzz
	@$(MAKE) -s $(PARALLEL) SANITIZE=fuzzer CC=clang $(FUZZ:%=build/fuzzer/tests/fuzz/fuzz_%)
	@tests/scripts/run-fuzzers.sh build/fuzzer $(FUZZ_SECONDS) $(FUZZ)

$(BUILD)/tests/fuzz/%.o: WARNINGS += -Wno-missing-prototypes
$(BUILD)/tests/fuzz/fuzz_%: $(BUILD)/tests/fuzz/fuzz_%.o $(LIBRARY)
	$(LINK) -fsanitize=fuzzer

seeds: $(FUZZ_REPLAYS) ## Run each fuzz target on its seeds alone
	@$(foreach name,$(FUZZ),timeout 60 $(BUILD)/tests/fuzz/replay_$(name) \
		$(wildcard tests/fuzz/seeds/$(name)/*) &&) echo 'seeds: $(words $^) fuzz targets passed'

$(FUZZ_REPLAYS): $(BUILD)/tests/fuzz/replay_%: $(BUILD)/tests/fuzz/fuzz_%.o \
		$(BUILD)/tests/fuzz/replay.o $(LIBRARY)
	$(LINK)

bench: deps ## Compare with rclone, s3fs and PyIceberg; BENCH= takes the benchmark's arguments
	@tests/scripts/install-tools.sh --required env s3fs nginx
	@$(MAKE) -s $(PARALLEL) all
	$(RUN_PYTHON) tests/bench/run.py $(BENCH)

soak: deps ## Run a mixed load for SOAK_SECONDS and judge memory and descriptors
	@tests/scripts/install-tools.sh --required env
	@$(MAKE) -s $(PARALLEL) all
	$(RUN_PYTHON) tests/soak/run.py $(SOAK_SECONDS)

# Linting

lint: ## Check format, layout, C, shell, Python and the man pages
	@packaging/install-packages.sh build test lint
	@tests/scripts/install-tools.sh env
	@$(MAKE) -k $(PARALLEL) lint-format lint-layout lint-shell lint-python lint-man \
		$(C_FILES:%.c=build/tidy/%.ok)

lint-format:
	@clang-format --dry-run -Werror $(C_FILES) $(CXX_SOURCES) $(HEADERS)

lint-layout:
	@tests/scripts/check-layout.py

lint-shell:
	@shellcheck $(SCRIPTS)

lint-python:
ifneq ($(wildcard $(TOOL_BIN)/ruff)$(filter true,$(CI)),)
	@$(TOOL_BIN)/ruff check -q tests && $(TOOL_BIN)/ruff format -q --diff tests
else
	@echo 'Skipped ruff, which comes from conda-forge.'
endif

lint-man:
	@! for page in man/*; do groff -t -man -ww -z $$page 2>&1; done | grep .

build/tidy/%.ok: %.c $(HEADERS) .clang-tidy
	@mkdir -p $(@D)
	@clang-tidy --quiet $< -- $(LM_CPPFLAGS) -std=gnu11 -fno-caret-diagnostics
	@touch $@

# Installing

MAN_PAGES := $(notdir $(wildcard man/*))
UNITS := lakemount@.service lakemount-expire@.service lakemount-expire@.timer
man_path = $(DATADIR)/man/man$(subst .,,$(suffix $1))/$1
INSTALLED := $(BINDIR)/lakemount $(HELPERDIR)/mount.lakemount $(HELPERDIR)/mount.fuse.lakemount \
	$(UNITS:%=$(UNITDIR)/%) $(DATADIR)/bash-completion/completions/lakemount \
	$(foreach page,$(MAN_PAGES),$(call man_path,$(page)))
# $(call install_text,MODE,SOURCE,TARGET)
install_text = sed -e 's|@BINDIR@|$(BINDIR)|g' -e 's|@VERSION@|$(VERSION)|g' $2 | \
	install -D -m $1 /dev/stdin "$(DESTDIR)$3"

install: $(PROGRAM) ## Install under PREFIX (/usr/local), below DESTDIR if that is set
	install -D -m 755 $(PROGRAM) "$(DESTDIR)$(BINDIR)/lakemount"
	$(call install_text,755,packaging/mount.lakemount.in,$(HELPERDIR)/mount.lakemount)
	ln -sf mount.lakemount "$(DESTDIR)$(HELPERDIR)/mount.fuse.lakemount"
	set -e; $(foreach unit,$(UNITS),$(call install_text,644,packaging/$(unit).in,$(UNITDIR)/$(unit));)
	install -D -m 644 packaging/lakemount.bash \
		"$(DESTDIR)$(DATADIR)/bash-completion/completions/lakemount"
	set -e; $(foreach page,$(MAN_PAGES),$(call install_text,644,man/$(page),$(call man_path,$(page)));)

uninstall: ## Remove what install put there
	rm -f $(INSTALLED:%="$(DESTDIR)%")

dist: ## Pack the last commit as build/lakemount-VERSION.tar.gz
	@mkdir -p build
	git archive --prefix=lakemount-$(VERSION)/ -o build/lakemount-$(VERSION).tar.gz HEAD

deb: ## Build build/lakemount_VERSION_ARCH.deb
	@packaging/install-packages.sh build deb
	@$(MAKE) -s $(PARALLEL) all
	@rm -rf $(BUILD)/deb
	@$(MAKE) -s install PREFIX=/usr UNITDIR=/lib/systemd/system DESTDIR=$(abspath $(BUILD))/deb
	@packaging/make-deb.sh $(VERSION) $(BUILD)/deb $(BUILD)

clean: ## Remove what was built, and the demo's mount
	@fusermount3 -uqz build/demo/lake 2>/dev/null || true
	rm -rf --one-file-system $(BUILD)

-include $(wildcard $(C_FILES:%.c=$(BUILD)/%.d))
