#include "lakemount/contract/history.h"

#include <string.h>

#include "lakemount/base/text.h"
#include "lakemount/iceberg/provenance.h"

#define TEXT_PREFIX "lakemount.contract."
/* "<time>=<name>,...", oldest first: which contract main had from when. It answers for an engine's
 * snapshot once all of ours before it have expired. An empty name is no contract. */
#define TIMELINE_PROPERTY "lakemount.contract-timeline"

enum {
    HASH_DIGITS = 16,
    TIMELINE_ENTRIES = 32
};

static int version_in(const char *name)
{
    const char *dot = name ? strchr(name, '.') : NULL;
    if (!dot)
        return 0;
    g_autofree char *digits = g_strndup(name, (gsize)(dot - name));
    int64_t version = 0;
    return lm_parse_int64(digits, &version) && version > 0 && version < INT32_MAX ? (int)version
                                                                                  : 0;
}

static const char *property(const struct lm_table *table, const char *key)
{
    return table ? lm_properties_get(table->metadata->properties, key) : NULL;
}

static const char *text_named(const struct lm_table *table, const char *name)
{
    if (version_in(name) == 0)
        return NULL;
    g_autofree char *key = g_strconcat(TEXT_PREFIX, name, NULL);
    return property(table, key);
}

static char *name_on_main_at(const struct lm_table *table, int64_t time_ms)
{
    const char *timeline = property(table, TIMELINE_PROPERTY);
    g_auto(GStrv) entries = g_strsplit(timeline ? timeline : "", ",", TIMELINE_ENTRIES);
    const char *name = "";
    for (char **entry = entries; *entry; entry++) {
        char *equals = strchr(*entry, '=');
        int64_t since_ms = 0;
        if (!equals)
            continue;
        *equals = '\0';
        if (lm_parse_int64(*entry, &since_ms) && since_ms < time_ms)
            name = equals + 1;
    }
    return g_strdup(name);
}

static char *name_in_force(const struct lm_table *table, int64_t head)
{
    const struct lm_metadata *metadata = table ? table->metadata : NULL;
    const struct lm_snapshot *snapshot = metadata ? lm_metadata_snapshot(metadata, head) : NULL;
    /* Counting the steps ends a cycle of parents. */
    for (size_t step = 0; snapshot && step < metadata->snapshot_count; step++) {
        const char *name = lm_snapshot_summary(snapshot, LM_SUMMARY_CONTRACT);
        if (name)
            return g_strdup(name);
        if (lm_snapshot_summary(snapshot, LM_SUMMARY_FORMAT) &&
            !lm_text_equal(lm_snapshot_summary(snapshot, LM_SUMMARY_MODE), LM_MODE_COMPACT))
            break;
        const struct lm_snapshot *parent = lm_metadata_snapshot(metadata, snapshot->parent_id);
        if (!parent)
            return name_on_main_at(table, snapshot->timestamp_ms);
        snapshot = parent;
    }
    return g_strdup("");
}

static void extend_timeline(const struct lm_table *table, const char *name, GHashTable *properties)
{
    g_autofree char *last = name_on_main_at(table, INT64_MAX);
    if (strcmp(last, name) == 0)
        return;
    const char *kept = property(table, TIMELINE_PROPERTY);
    size_t entries = 1;
    for (const char *at = kept; at && *at; at++)
        entries += *at == ',';
    for (; entries >= TIMELINE_ENTRIES; entries--)
        kept = strchr(kept, ',') + 1;
    /* The base's own time parts earlier snapshots from later ones, whatever our clock says. */
    int64_t since_ms = table && !table->draft ? table->metadata->last_updated_ms : 0;
    g_autofree char *timeline = g_strdup_printf("%s%s%" G_GINT64_FORMAT "=%s", kept ? kept : "",
                                                kept ? "," : "", since_ms, name);
    lm_properties_set(properties, TIMELINE_PROPERTY, timeline);
}

int lm_contract_version_of(const struct lm_snapshot *snapshot)
{
    return snapshot ? version_in(lm_snapshot_summary(snapshot, LM_SUMMARY_CONTRACT)) : 0;
}

const char *lm_contract_text_of(const struct lm_table *table, const struct lm_snapshot *snapshot)
{
    return snapshot ? text_named(table, lm_snapshot_summary(snapshot, LM_SUMMARY_CONTRACT)) : NULL;
}

const char *lm_contract_in_force(const struct lm_table *table, int64_t head, int *version)
{
    g_autofree char *name = name_in_force(table, head);
    if (version)
        *version = version_in(name);
    return text_named(table, name);
}

static int compare_kept(const void *left, const void *right)
{
    const struct lm_kept_contract *a = left;
    const struct lm_kept_contract *b = right;
    return a->version != b->version ? a->version - b->version : strcmp(a->text, b->text);
}

GArray *lm_contracts_kept(const struct lm_table *table)
{
    GArray *kept = g_array_new(false, false, sizeof(struct lm_kept_contract));
    if (!table)
        return kept;
    GHashTableIter properties;
    void *key = NULL;
    void *value = NULL;
    g_hash_table_iter_init(&properties, table->metadata->properties);
    while (g_hash_table_iter_next(&properties, &key, &value)) {
        if (!g_str_has_prefix(key, TEXT_PREFIX))
            continue;
        struct lm_kept_contract contract = {version_in((char *)key + strlen(TEXT_PREFIX)), value};
        if (contract.version > 0)
            g_array_append_val(kept, contract);
    }
    g_array_sort(kept, compare_kept);
    return kept;
}

void lm_contract_record(const struct lm_table *table, const char *text, int version, bool to_main,
                        GHashTable *summary, GHashTable *properties)
{
    g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, -1);
    g_autofree char *name = g_strdup_printf("%d.%.*s", version, HASH_DIGITS, hash);
    g_autofree char *key = g_strconcat(TEXT_PREFIX, name, NULL);
    lm_properties_set(summary, LM_SUMMARY_CONTRACT, name);
    if (!lm_text_equal(property(table, key), text))
        lm_properties_set(properties, key, text);
    if (to_main)
        extend_timeline(table, name, properties);
}

void lm_contract_record_move(const struct lm_table *table, int64_t head, GHashTable *properties)
{
    g_autofree char *name = name_in_force(table, head);
    extend_timeline(table, name, properties);
}
