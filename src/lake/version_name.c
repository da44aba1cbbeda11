#include "lakemount/lake/version_name.h"

#include <inttypes.h>

#include "lakemount/base/text.h"
#include "lakemount/lake/version.h"

static const char empty_name[] = "empty";
static const char schema_infix[] = "-schema-";

char *lm_version_name_format(struct lm_version_name name)
{
    GString *text = g_string_new(NULL);
    if (name.snapshot_id == LM_NO_SNAPSHOT)
        g_string_append(text, empty_name);
    else
        g_string_append_printf(text, "%" PRId64, name.snapshot_id);
    if (name.schema_id != LM_OWN_SCHEMA)
        g_string_append_printf(text, "%s%d", schema_infix, name.schema_id);
    return g_string_free(text, FALSE);
}

bool lm_version_name_parse(const char *text, struct lm_version_name *name)
{
    g_auto(GStrv) parts = g_strsplit(text, schema_infix, 2);
    int64_t snapshot_id = LM_NO_SNAPSHOT;
    int64_t schema_id = LM_OWN_SCHEMA;
    if (!parts[0] || !(g_str_equal(parts[0], empty_name) || lm_parse_int64(parts[0], &snapshot_id)))
        return false;
    if (parts[1] &&
        !(lm_parse_int64(parts[1], &schema_id) && schema_id >= 0 && schema_id <= INT_MAX))
        return false;
    *name = (struct lm_version_name){snapshot_id, (int)schema_id};
    g_autofree char *spelling = lm_version_name_format(*name);
    return g_str_equal(spelling, text);
}

struct lm_version_name lm_version_name_shorten(const struct lm_table *table,
                                               struct lm_version_name name)
{
    if (!table)
        return name;
    const struct lm_metadata *metadata = table->metadata;
    const struct lm_snapshot *snapshot = lm_metadata_snapshot(metadata, name.snapshot_id);
    /* A snapshot that records no schema follows the table's, so its id is ambiguous over time. */
    bool is_settled = (snapshot && snapshot->schema_id >= 0) || metadata->schemas->len == 1;
    if (is_settled && lm_snapshot_schema(metadata, snapshot)->id == name.schema_id)
        name.schema_id = LM_OWN_SCHEMA;
    return name;
}

const struct lm_schema *lm_version_name_schema(const struct lm_table *table,
                                               struct lm_version_name name)
{
    const struct lm_metadata *metadata = table->metadata;
    return name.schema_id == LM_OWN_SCHEMA
               ? lm_snapshot_schema(metadata, lm_metadata_snapshot(metadata, name.snapshot_id))
               : lm_metadata_schema(metadata, name.schema_id);
}
