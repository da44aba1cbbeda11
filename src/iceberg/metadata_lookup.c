/* Finds things in parsed table metadata. */
#include <string.h>

#include "lakemount/base/location.h"
#include "lakemount/iceberg/metadata.h"

const struct lm_snapshot *lm_metadata_snapshot(const struct lm_metadata *metadata, int64_t id)
{
    return g_hash_table_lookup(metadata->snapshots_by_id, &id);
}

const struct lm_schema *lm_metadata_schema(const struct lm_metadata *metadata, int id)
{
    for (guint i = 0; i < metadata->schemas->len; i++) {
        const struct lm_schema *schema = metadata->schemas->pdata[i];
        if (schema->id == id)
            return schema;
    }
    return NULL;
}

const struct lm_spec *lm_metadata_spec(const struct lm_metadata *metadata, int id)
{
    for (guint i = 0; i < metadata->specs->len; i++) {
        const struct lm_spec *spec = metadata->specs->pdata[i];
        if (spec->id == id)
            return spec;
    }
    return NULL;
}

const struct lm_previous_file *lm_metadata_previous_file(const struct lm_metadata *metadata,
                                                         const char *name)
{
    for (size_t i = metadata->previous_count; i-- > 0;) {
        if (strcmp(lm_location_base(metadata->previous[i].location), name) == 0)
            return &metadata->previous[i];
    }
    return NULL;
}

const char *lm_snapshot_summary(const struct lm_snapshot *snapshot, const char *key)
{
    for (char **pair = snapshot->summary; *pair; pair += 2) {
        if (strcmp(pair[0], key) == 0)
            return pair[1];
    }
    return NULL;
}

int64_t lm_metadata_head(const struct lm_metadata *metadata, const char *ref_name)
{
    const struct lm_snapshot_ref *ref = lm_metadata_ref(metadata, ref_name);
    return ref ? ref->snapshot_id : LM_NO_SNAPSHOT;
}

bool lm_metadata_is_ancestor(const struct lm_metadata *metadata, int64_t ancestor,
                             int64_t descendant)
{
    /* Counting the steps ends a cycle of parents. */
    for (size_t steps = 0; descendant != LM_NO_SNAPSHOT && steps <= metadata->snapshot_count;
         steps++) {
        if (descendant == ancestor)
            return true;
        const struct lm_snapshot *snapshot = lm_metadata_snapshot(metadata, descendant);
        if (snapshot && snapshot->parent_id == ancestor && ancestor != LM_NO_SNAPSHOT)
            return true;
        descendant = snapshot ? snapshot->ancestor_id : LM_NO_SNAPSHOT;
    }
    return false;
}
