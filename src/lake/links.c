#include "lakemount/lake/links.h"

#include "lakemount/base/clock.h"
#include "lakemount/base/log.h"
#include "lakemount/base/text.h"
#include "lakemount/contract/history.h"
#include "lakemount/lake/names.h"
#include "lakemount/value/datetime.h"

enum {
    CLOCK_TOLERANCE_MS = 60 * 1000
};

bool lm_time_is_future(int64_t time_ms)
{
    return time_ms > lm_time_now_ms() + CLOCK_TOLERANCE_MS;
}

int64_t lm_current_since_ms(const struct lm_metadata *metadata)
{
    const struct lm_snapshot *current =
        lm_metadata_snapshot(metadata, metadata->current_snapshot_id);
    return MAX(current ? current->timestamp_ms : 0,
               metadata->log_count > 0 ? metadata->log[metadata->log_count - 1].timestamp_ms : 0);
}

static char *ref_link_name(const struct lm_snapshot_ref *ref)
{
    g_autoptr(GString) escaped = g_string_new(ref->name);
    g_string_replace(escaped, "%", "%25", 0);
    g_string_replace(escaped, "/", "%2F", 0);
    GString *name = g_string_new(NULL);
    lm_name_append(name, escaped->str, escaped->len);
    return g_string_free(name, FALSE);
}

static bool is_listed_as(const struct lm_snapshot_ref *ref, const char *name)
{
    g_autofree char *listed = ref_link_name(ref);
    return g_str_equal(listed, name);
}

const struct lm_snapshot_ref *lm_link_ref(const struct lm_table *table, const char *name)
{
    if (!table)
        return NULL;
    g_autofree char *unescaped = g_uri_unescape_string(name, NULL);
    const struct lm_snapshot_ref *ref =
        unescaped ? lm_metadata_ref(table->metadata, unescaped) : NULL;
    if (ref && is_listed_as(ref, name))
        return ref;
    /* A name that was shortened can't be turned back. */
    for (size_t i = 0; i < table->metadata->ref_count; i++) {
        if (is_listed_as(&table->metadata->refs[i], name))
            return &table->metadata->refs[i];
    }
    return NULL;
}

/* Some writers expire a snapshot out of the middle of the log, and leave no mark but the next one's
 * missing parent. Which version was current in between is then unknown. */
static bool is_gap_after(const struct lm_metadata *metadata, size_t index,
                         const struct lm_snapshot *snapshot)
{
    if (index + 1 == metadata->log_count)
        return false;
    const struct lm_snapshot *next =
        lm_metadata_snapshot(metadata, metadata->log[index + 1].snapshot_id);
    return next && next->timestamp_ms > metadata->log[index].timestamp_ms &&
           next->sequence_number - 1 != snapshot->sequence_number &&
           !lm_metadata_snapshot(metadata, next->parent_id);
}

/* The last entry of the log that is dated time_ms or earlier; log_count if there is none. */
static size_t log_index_at(const struct lm_metadata *metadata, int64_t time_ms)
{
    size_t low = 0;
    for (size_t high = metadata->log_count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (metadata->log[middle].earliest_ms <= time_ms)
            low = middle + 1;
        else
            high = middle;
    }
    return low > 0 ? low - 1 : metadata->log_count;
}

static const struct lm_snapshot *snapshot_at(const struct lm_metadata *metadata, int64_t time_ms)
{
    size_t count = metadata->log_count;
    size_t index = log_index_at(metadata, time_ms);
    bool exact = index < count && metadata->log[index].timestamp_ms == time_ms;
    /* A commit that is dated in the future has happened by now, though nothing says when. */
    if (!exact && count > 0 && index != count - 1 &&
        lm_time_is_future(metadata->log[count - 1].timestamp_ms)) {
        if (time_ms >= lm_time_now_ms() - CLOCK_TOLERANCE_MS)
            return lm_metadata_snapshot(metadata, metadata->log[count - 1].snapshot_id);
        if (index < count && lm_time_is_future(metadata->log[index + 1].timestamp_ms))
            lm_log(LM_WARNING,
                   "%s has commits that are dated in the future, so at/%s may lead to "
                   "too old a version; name the version by its id",
                   metadata->location, lm_time_format(time_ms).text);
    }
    if (index == count)
        return NULL;
    const struct lm_snapshot *snapshot =
        lm_metadata_snapshot(metadata, metadata->log[index].snapshot_id);
    return snapshot && (exact || !is_gap_after(metadata, index, snapshot)) ? snapshot : NULL;
}

/* Main's retained ancestry, newest first. The count bounds a loop of parents. */
static GPtrArray *main_ancestry(const struct lm_metadata *metadata)
{
    GPtrArray *ancestry = g_ptr_array_new();
    const struct lm_snapshot *snapshot =
        lm_metadata_snapshot(metadata, metadata->current_snapshot_id);
    for (; snapshot && ancestry->len < metadata->snapshot_count;
         snapshot = lm_metadata_snapshot(metadata, snapshot->ancestor_id))
        g_ptr_array_add(ancestry, (void *)snapshot);
    return ancestry;
}

static const struct lm_snapshot *newest_under_contract(const struct lm_metadata *metadata,
                                                       int64_t version)
{
    g_autoptr(GPtrArray) ancestry = main_ancestry(metadata);
    for (guint i = 0; i < ancestry->len; i++) {
        if (lm_contract_version_of(ancestry->pdata[i]) == version)
            return ancestry->pdata[i];
    }
    return NULL;
}

const struct lm_snapshot *lm_link_resolve(enum lm_link_kind kind, const struct lm_table *table,
                                          const char *name)
{
    int64_t number = 0;
    if (!table)
        return NULL;
    if (kind == LM_LINK_TIME)
        return lm_time_parse(name, &number) ? snapshot_at(table->metadata, number) : NULL;
    if (kind == LM_LINK_CONTRACT)
        return lm_parse_int64(name, &number) && number > 0
                   ? newest_under_contract(table->metadata, number)
                   : NULL;
    const struct lm_snapshot_ref *ref = lm_link_ref(table, name);
    return ref ? lm_metadata_snapshot(table->metadata, ref->snapshot_id) : NULL;
}

static void add_once(GPtrArray *names, GHashTable *seen, char *name)
{
    if (g_hash_table_contains(seen, name)) {
        g_free(name);
        return;
    }
    g_hash_table_add(seen, name);
    g_ptr_array_add(names, name);
}

GPtrArray *lm_links_list(enum lm_link_kind kind, const struct lm_table *table)
{
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
    if (!table)
        return names;
    const struct lm_metadata *metadata = table->metadata;
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    if (kind == LM_LINK_REF) {
        for (size_t i = 0; i < metadata->ref_count; i++) {
            if (lm_metadata_snapshot(metadata, metadata->refs[i].snapshot_id))
                add_once(names, seen, ref_link_name(&metadata->refs[i]));
        }
    } else if (kind == LM_LINK_TIME) {
        for (size_t i = 0; i < metadata->log_count; i++) {
            if (lm_metadata_snapshot(metadata, metadata->log[i].snapshot_id))
                add_once(names, seen, g_strdup(lm_time_format(metadata->log[i].timestamp_ms).text));
        }
    } else {
        g_autoptr(GPtrArray) ancestry = main_ancestry(metadata);
        for (guint i = ancestry->len; i-- > 0;) {
            int version = lm_contract_version_of(ancestry->pdata[i]);
            if (version > 0)
                add_once(names, seen, g_strdup_printf("%d", version));
        }
    }
    return names;
}
