/* Which snapshots a retention rule lets go. Makes no request. */
#pragma once

#include "lakemount/maintain/maintenance.h"

#define LM_PROPERTY_MIN_KEPT "history.expire.min-snapshots-to-keep"
#define LM_PROPERTY_MAX_AGE "history.expire.max-snapshot-age-ms"
/* The tag that expire keeps on lm_retention_find_cut_off's answer. It retains nothing from us. */
#define LM_GAP_TAG "kept-by-expire"

struct lm_retention {
    const char *source; /* "command", "contract" or "table"; NULL if there is no rule */
    int64_t keep;       /* the newest of each branch */
    struct lm_age age;  /* and whatever is younger */
};

enum lm_code lm_retention_find(const struct lm_table *table,
                               const struct lm_maintenance_options *options,
                               struct lm_retention *rule, struct lm_error *err);
/* Sets kept[i] for each of metadata->snapshots that the rule or a ref retains. */
void lm_retention_apply(const struct lm_retention *rule, const struct lm_metadata *metadata,
                        int64_t now_ms, bool *kept);
/* A snapshot with no ref, from before a gap in main's history, or NULL. Where main is the only ref,
 * Iceberg's Java library takes such a one for rolled back, and on expiring it deletes the files
 * that it added, though main may still use them. gone is a set of ids to leave out, or NULL. */
const struct lm_snapshot *lm_retention_find_cut_off(const struct lm_metadata *metadata,
                                                    GHashTable *gone);
