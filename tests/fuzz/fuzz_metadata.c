/* Table metadata: whatever parses must also take a commit and still parse. */
#include <stdlib.h>

#include "lakemount/iceberg/commit.h"
#include "lakemount/lake/mismatch.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct lm_error err;
    LM_SCOPED struct lm_metadata *metadata = NULL;
    if (lm_metadata_parse((const char *)data, size, &metadata, &err) != LM_OK)
        return 0;
    LM_SCOPED struct lm_store *store = NULL;
    if (lm_store_new(NULL, NULL, &store, &err) != LM_OK)
        abort();
    LM_SCOPED struct lm_table *table =
        lm_table_new(metadata, store, "/t/metadata/v1.metadata.json", "/t");
    g_free(lm_table_resolve(table, metadata->location));
    g_autoptr(lm_mismatches) mismatches = lm_mismatches_new(table);
    for (size_t i = 0; i < metadata->snapshot_count; i++)
        lm_mismatch_of_snapshot(mismatches, &metadata->snapshots[i], metadata->schema);
    cJSON_Delete(lm_schema_to_json(metadata->schema));
    lm_metadata_is_ancestor(metadata, 1, metadata->current_snapshot_id);

    struct lm_commit *commit = lm_commit_new(table);
    lm_commit_set_property(commit, "key", "value");
    if (metadata->current_snapshot_id != LM_NO_SNAPSHOT)
        lm_commit_set_ref(commit, table, "fuzzed", false, metadata->current_snapshot_id);
    LM_SCOPED struct lm_metadata *next = NULL;
    if (lm_commit_apply(commit, table, &next, &err) != LM_OK ||
        next->snapshot_count != metadata->snapshot_count)
        abort();
    lm_commit_free(commit);
    return 0;
}
