/* The names in refs/, at/ and contracts/, and the snapshots that they mean. */
#pragma once

#include "lakemount/iceberg/table.h"

enum lm_link_kind {
    LM_LINK_REF,
    LM_LINK_TIME,
    LM_LINK_CONTRACT
};

/* The names to list, in an array that owns them. table may be NULL, here and below. */
GPtrArray *lm_links_list(enum lm_link_kind kind, const struct lm_table *table);
/* The retained snapshot that name means, or NULL. */
const struct lm_snapshot *lm_link_resolve(enum lm_link_kind kind, const struct lm_table *table,
                                          const char *name);
/* The ref that is listed as name, or NULL. */
const struct lm_snapshot_ref *lm_link_ref(const struct lm_table *table, const char *name);

/* Whether a commit's time is further ahead of our clock than working clocks differ. */
bool lm_time_is_future(int64_t time_ms);
/* When the current snapshot was committed, or made current if that was later. */
int64_t lm_current_since_ms(const struct lm_metadata *metadata);
