/* A snapshot's summary: what it adds and removes, and the totals that follow. */
#pragma once

#include "lakemount/iceberg/manifest/manifest.h"

enum lm_measure {
    LM_DATA_FILES,
    LM_RECORDS,
    LM_FILES_SIZE,
    LM_DELETE_FILES,
    LM_POSITION_DELETE_FILES,
    LM_EQUALITY_DELETE_FILES,
    LM_VECTORS,
    LM_DELETED_POSITIONS,
    LM_DELETED_KEYS,
    LM_MEASURE_COUNT
};

struct lm_summary {
    int64_t added[LM_MEASURE_COUNT];
    int64_t removed[LM_MEASURE_COUNT];
    GHashTable *partitions; /* the keys of those changed */
    bool keeps_rows;
    bool starts_afresh; /* nothing of the parent is left */
};

void lm_summary_init(struct lm_summary *summary);
void lm_summary_clear(struct lm_summary *summary);
void lm_summary_add(struct lm_summary *summary, const char *partition_key, int64_t records,
                    int64_t size);
void lm_summary_remove(struct lm_summary *summary, const struct lm_entry *entry);
/* parent and extra may be NULL. */
cJSON *lm_summary_to_json(const struct lm_summary *summary, const struct lm_snapshot *parent,
                          GHashTable *extra);
