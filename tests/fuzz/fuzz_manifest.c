/* Avro framing and the manifest plan: the input is read as a list and as a manifest, and a manifest
 * that can be rewritten must keep its files. */
#include <stdlib.h>
#include <string.h>

#include "iceberg/snapshot/manifest_write.h"
#include "lakemount/iceberg/manifest/deletes.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const struct lm_metadata *table(void)
{
    static char text[] = "{'format-version':3,'location':'/"
                         "t','schema':{'fields':[{'id':2,'name':'part','type':'string'}]},"
                         "'partition-spec':[{'name':'part','transform':'identity','source-id':2}]}";
    static struct lm_metadata *metadata;
    struct lm_error err;
    if (!metadata &&
        lm_metadata_parse(g_strdelimit(text, "'", '"'), sizeof text - 1, &metadata, &err) != LM_OK)
        abort();
    return metadata;
}

static void match_deletes(struct lm_manifest *manifest)
{
    g_autoptr(GPtrArray) manifests = g_ptr_array_new();
    g_ptr_array_add(manifests, manifest);
    struct lm_delete_index *index = NULL;
    struct lm_error err;
    if (lm_delete_index_new(manifests, &index, &err) != LM_OK)
        return;
    for (size_t i = 0; i < manifest->count; i++)
        lm_delete_index_match(index, &manifest->entries[i]);
    lm_delete_index_free(index);
}

static void rewrite(const struct lm_manifest *manifest, GString *stored)
{
    struct lm_new_snapshot snapshot = {table(), table()->schema, 2, 1, 2};
    struct lm_manifest_file file = manifest->tally;
    file.path = (char *)"m";
    struct lm_manifest_source source = {.file = &file, .stored = stored};
    struct lm_new_manifest written = {0};
    LM_SCOPED struct lm_manifest *again = NULL;
    struct lm_error err;
    if (lm_manifest_write_kept(&snapshot, &source, 1, &written, &err) == LM_OK &&
        lm_manifest_parse(written.stored, table(), &written.file, &again, &err) == LM_OK) {
        for (size_t i = 0; i < manifest->count; i++) {
            if (strcmp(again->entries[i].partition->key, manifest->entries[i].partition->key) !=
                    0 ||
                strcmp(again->entries[i].name, manifest->entries[i].name) != 0)
                abort();
        }
    }
    lm_new_manifest_clear(&written);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct lm_error err;
    char *summary[] = {NULL};
    struct lm_snapshot snapshot = {.summary = summary};
    LM_SCOPED struct lm_manifest_list *list = NULL;
    lm_manifest_list_parse(g_string_new_len((const char *)data, (gssize)size), &snapshot, &list,
                           &err);

    g_autoptr(GString) stored = g_string_new_len((const char *)data, (gssize)size);
    struct lm_manifest_file file = {.added_files = -1, .sequence_number = 1};
    LM_SCOPED struct lm_manifest *manifest = NULL;
    if (lm_manifest_parse(stored, table(), &file, &manifest, &err) == LM_OK) {
        match_deletes(manifest);
        rewrite(manifest, stored);
    }
    return 0;
}
