/* Checks one object in the store itself, past every cache. */
#pragma once

#include "lakemount/iceberg/manifest/manifest.h"
#include "lakemount/store/store.h"

struct lm_expected_object {
    const char *location;
    int64_t size; /* -1 for any */
    enum lm_file_format format;
    int64_t rows;       /* -1 if unknown */
    const char *sha256; /* hexadecimal, or NULL */
};

/* Gives NULL if the object is sound. Otherwise err says why not, and the result is "missing",
 * "size", "checksum", "format", or "unreadable" when the store gave no verdict. */
const char *lm_object_check(struct lm_store *store, const struct lm_expected_object *expected,
                            bool deep, struct lm_error *err);
