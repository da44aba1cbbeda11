/* What the name of a table metadata file says. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define LM_VERSION_HINT "version-hint.text"

enum lm_naming {
    LM_NAMED_VERSION, /* v3.metadata.json: the directory is the authority */
    LM_NAMED_CATALOG, /* 00003-<uuid>.metadata.json: some catalog is */
    LM_NAMED_OTHERWISE,
};

/* False unless name is that of a metadata file. number is -1 for LM_NAMED_OTHERWISE. */
bool lm_metadata_file_classify(const char *name, enum lm_naming *naming, int64_t *number);
