VERSION := 0.1.0
BUILD ?= build
CFLAGS ?= -O2 -g

PACKAGES := fuse3 libcurl libcjson avro-c glib-2.0 libcrypto libdeflate libzstd snappy expat inih \
	libxxhash libmurmurhash sqlite3 libpq
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes \
	-Wwrite-strings -Wvla -Wundef -Wpointer-arith $(if $(filter true,$(CI)),-Werror)
LM_CPPFLAGS = -Iinclude -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -DFUSE_USE_VERSION=312 \
	-DLM_VERSION='"$(VERSION)"' $(LIBRARY_FLAGS)
LM_CFLAGS = -std=gnu11 -pthread $(WARNINGS)
LIBRARY_FLAGS := $(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(PACKAGES) 2>/dev/null))
LM_LIBS = $(shell pkg-config --libs $(PACKAGES)) -lcsv -lm

SOURCES := $(wildcard src/*/*.c)
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o)
LIBRARY := $(BUILD)/liblakemount.a
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/test_*.c))

.PHONY: all unit clean
.SECONDARY:

all: $(BUILD)/lakemount

$(BUILD)/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(LM_CPPFLAGS) $(CPPFLAGS) $(LM_CFLAGS) $(CFLAGS) -MMD -MP -c $< -o $@

$(LIBRARY): $(filter-out %/cli/main.o,$(OBJECTS))
	rm -f $@
	$(AR) rcs $@ $^

$(BUILD)/lakemount: $(BUILD)/src/cli/main.o $(LIBRARY)
	$(CC) $(LM_CFLAGS) $(CFLAGS) $(LDFLAGS) $^ $(LM_LIBS) -o $@

$(BUILD)/tests/unit/test_%: $(BUILD)/tests/unit/test_%.o $(LIBRARY)
	$(CC) $(LM_CFLAGS) $(CFLAGS) $(LDFLAGS) $^ $(LM_LIBS) -lcmocka -o $@

unit: $(UNIT_TESTS)
	@set -e; for test in $^; do $$test; done

clean:
	rm -rf $(BUILD)

-include $(OBJECTS:.o=.d) $(UNIT_TESTS:=.d)
