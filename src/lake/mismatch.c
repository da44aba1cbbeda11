#include "lakemount/lake/mismatch.h"

#include <string.h>

#include "lakemount/base/text.h"
#include "lakemount/iceberg/provenance.h"
#include "lakemount/lake/fileset.h"

enum {
    TEXT_LIMIT = 400
};

/* How some of a snapshot's files were written. Snapshots share the tails of these lists. */
struct origin {
    const struct lm_schema *schema; /* NULL if the metadata has lost it */
    bool by_engine;
    const char *remark; /* from the summary: how its files differ from that schema; or NULL */
    const struct origin *older;
    const struct lm_schema *compared_with; /* the last schema asked about, and the answer */
    const char *answer;
};

struct lineage {
    struct origin *origins;
    bool has_deletes;
};

struct lm_mismatches {
    const struct lm_table *table;
    GPtrArray *schemas;       /* by id */
    GHashTable *latest_names; /* by field id */
    cJSON *name_mapping;
    GHashTable *lineages;     /* by snapshot */
    GHashTable *file_origins; /* by the snapshot that added a file */
    GPtrArray *allocations;
    GStringChunk *answers;
};

int64_t lm_snapshot_count(const struct lm_snapshot *snapshot, const char *key)
{
    int64_t count = 0;
    return lm_parse_int64(lm_snapshot_summary(snapshot, key), &count) ? count : -1;
}

/* Which schemas the files were written under */

static struct origin *add_origin(struct lm_mismatches *mismatches, struct origin *older,
                                 struct origin origin)
{
    for (const struct origin *known = older; known; known = known->older) {
        if (known->schema == origin.schema && known->by_engine == origin.by_engine &&
            g_strcmp0(known->remark, origin.remark) == 0)
            return older;
    }
    origin.older = older;
    struct origin *added = g_memdup2(&origin, sizeof origin);
    g_ptr_array_add(mismatches->allocations, added);
    return added;
}

static bool is_by_engine(const struct lm_snapshot *snapshot)
{
    return !lm_snapshot_summary(snapshot, LM_SUMMARY_FORMAT);
}

/* For files whose own commit is unknown: every schema up to that of a later commit. */
static struct origin *origins_before(struct lm_mismatches *mismatches, struct origin *origins,
                                     const struct lm_snapshot *later)
{
    GPtrArray *schemas = mismatches->schemas;
    const struct lm_schema *newest = schemas->pdata[schemas->len - 1];
    /* A table that goes back to an earlier schema reuses its id, so ids then give no order. */
    bool ordered = newest == mismatches->table->metadata->schema && later->schema_id >= 0;
    int last_id = ordered ? later->schema_id : newest->id;
    for (guint i = 0; i < schemas->len; i++) {
        const struct lm_schema *schema = schemas->pdata[i];
        /* Ids count from 0, so a gap is a schema that was cleaned out. */
        if (schema->id > (int64_t)i && (int64_t)i <= last_id)
            origins = add_origin(mismatches, origins, (struct origin){.by_engine = true});
        if (schema->id > last_id)
            break;
        origins = add_origin(mismatches, origins,
                             (struct origin){.schema = schema, .by_engine = is_by_engine(later)});
    }
    return origins;
}

static struct origin *add_own_files(struct lm_mismatches *mismatches, struct origin *older,
                                    const struct lm_snapshot *snapshot)
{
    /* A cherry-pick and a restore add files that were written earlier. */
    if (snapshot->schema_id < 0 || lm_snapshot_summary(snapshot, "source-snapshot-id") ||
        lm_snapshot_summary(snapshot, LM_SUMMARY_RESTORED))
        return origins_before(mismatches, older, snapshot);
    struct origin origin = {
        .schema = lm_metadata_schema(mismatches->table->metadata, snapshot->schema_id),
        .by_engine = is_by_engine(snapshot),
        .remark = lm_snapshot_summary(snapshot, LM_SUMMARY_STORED_COLUMNS),
    };
    return add_origin(mismatches, older, origin);
}

/* parent is NULL if it has expired, or there is none. */
static struct lineage derive(struct lm_mismatches *mismatches, const struct lm_snapshot *snapshot,
                             const struct lineage *parent)
{
    int64_t total = lm_snapshot_count(snapshot, "total-data-files");
    int64_t added = lm_snapshot_count(snapshot, "added-data-files");
    int64_t deletes = lm_snapshot_count(snapshot, "total-delete-files");
    /* Expiry may clear a parent's id, so only the first sequence number proves a first commit. */
    bool is_first = snapshot->parent_id == LM_NO_SNAPSHOT && snapshot->sequence_number == 1;
    bool all_new = is_first || (total >= 0 && total == MAX(added, 0)) ||
                   lm_text_equal(lm_snapshot_summary(snapshot, LM_SUMMARY_MODE), "replace");
    struct lineage lineage = {
        .has_deletes = deletes >= 0 ? deletes > 0
                                    : lm_snapshot_count(snapshot, "added-delete-files") > 0 ||
                                          (parent && parent->has_deletes && !all_new)};
    if (!all_new)
        lineage.origins = parent ? parent->origins : origins_before(mismatches, NULL, snapshot);
    bool appends = lm_text_equal(lm_snapshot_summary(snapshot, "operation"), "append");
    if (added > 0 || total < 0 || (total > 0 && (all_new || appends)))
        lineage.origins = add_own_files(mismatches, lineage.origins, snapshot);
    return lineage;
}

static const struct lineage *lineage_of(struct lm_mismatches *mismatches,
                                        const struct lm_snapshot *snapshot)
{
    const struct lm_metadata *metadata = mismatches->table->metadata;
    g_autoptr(GPtrArray) unknown = g_ptr_array_new();
    const struct lineage *lineage = NULL;
    /* The count bounds a loop of parents. */
    for (; snapshot && unknown->len < metadata->snapshot_count &&
           !(lineage = g_hash_table_lookup(mismatches->lineages, snapshot));
         snapshot = lm_metadata_snapshot(metadata, snapshot->parent_id))
        g_ptr_array_add(unknown, (void *)snapshot);
    for (guint i = unknown->len; i-- > 0;) {
        struct lineage derived = derive(mismatches, unknown->pdata[i], lineage);
        lineage = g_memdup2(&derived, sizeof derived);
        g_hash_table_insert(mismatches->lineages, unknown->pdata[i], (void *)lineage);
    }
    return lineage;
}

/* How those schemas differ from the one that is read */

struct comparison {
    const struct lm_mismatches *mismatches;
    GPtrArray *findings;
    size_t length;
};

LM_PRINTF(2) static void report(struct comparison *comparison, const char *format, ...)
{
    if (comparison->length > TEXT_LIMIT)
        return;
    va_list args;
    va_start(args, format);
    g_autofree char *finding = g_strdup_vprintf(format, args);
    va_end(args);
    if (g_ptr_array_find_with_equal_func(comparison->findings, finding, g_str_equal, NULL))
        return;
    comparison->length += strlen(finding);
    g_ptr_array_add(comparison->findings, g_steal_pointer(&finding));
}

static void compare_fields(struct comparison *comparison, const struct lm_field *stored,
                           const struct lm_field *read, const char *prefix)
{
    g_autoptr(GHashTable) unmatched = g_hash_table_new(g_int_hash, g_int_equal);
    for (guint i = 0; i < read->children->len; i++)
        g_hash_table_insert(unmatched, &lm_field_at(read, i)->id, lm_field_at(read, i));
    for (guint i = 0; i < stored->children->len; i++) {
        const struct lm_field *old = lm_field_at(stored, i);
        const struct lm_field *new = g_hash_table_lookup(unmatched, &old->id);
        const char *name =
            new ? new->name : g_hash_table_lookup(comparison->mismatches->latest_names, &old->id);
        g_hash_table_remove(unmatched, &old->id);
        if (!new)
            report(comparison, "column %s%s was dropped", prefix, name);
        if (!g_str_equal(old->name, name))
            report(comparison, "column %s%s was renamed to %s", prefix, old->name, name);
        if (new && old->children->len + new->children->len > 0) {
            g_autofree char *inner = g_strconcat(prefix, old->name, ".", NULL);
            compare_fields(comparison, old, new, inner);
        }
    }
    for (guint i = 0; i < read->children->len; i++) {
        const struct lm_field *field = lm_field_at(read, i);
        if (g_hash_table_contains(unmatched, &field->id))
            report(comparison, "column %s%s was added%s", prefix, field->name,
                   lm_json_get(field->source, "initial-default") ? " with a default" : "");
    }
}

/* The rule of Iceberg's Java writers, which escape other names in Parquet and Avro. */
static bool is_stored_unescaped(const char *name)
{
    if (!g_utf8_validate(name, -1, NULL) || g_ascii_isdigit(*name))
        return false;
    while (*name == '_' || g_unichar_isalnum(g_utf8_get_char(name)))
        name = g_utf8_next_char(name);
    return !*name;
}

static void find_escaped_names(struct comparison *comparison, const struct lm_field *parent)
{
    for (guint i = 0; i < parent->children->len; i++) {
        const struct lm_field *field = lm_field_at(parent, i);
        if (!is_stored_unescaped(field->name))
            report(comparison, "column %s may be stored under an escaped name", field->name);
        find_escaped_names(comparison, field);
    }
}

static bool was_ever_named(const struct lm_mismatches *mismatches, int id, const char *name)
{
    if (lm_text_equal(g_hash_table_lookup(mismatches->latest_names, &id), name))
        return true;
    for (guint i = 0; i < mismatches->schemas->len; i++) {
        const struct lm_field *field = lm_schema_find(mismatches->schemas->pdata[i], id);
        if (field && g_str_equal(field->name, name))
            return true;
    }
    return false;
}

/* A rename leaves the old name in the mapping for ever, so only other names tell anything. */
static void find_mapped_names(struct comparison *comparison, const cJSON *mapping)
{
    const struct lm_mismatches *mismatches = comparison->mismatches;
    for (const cJSON *item = mapping ? mapping->child : NULL; item; item = item->next) {
        int id = (int)lm_json_int(item, "field-id", LM_NO_FIELD_ID);
        const char *column = g_hash_table_lookup(mismatches->latest_names, &id);
        const cJSON *names = column ? lm_json_get(item, "names") : NULL;
        for (const cJSON *name = names ? names->child : NULL; name; name = name->next) {
            if (comparison->length <= TEXT_LIMIT && cJSON_IsString(name) &&
                !was_ever_named(mismatches, id, name->valuestring))
                report(comparison, "column %s may be stored as %s", column, name->valuestring);
        }
        find_mapped_names(comparison, lm_json_get(item, "fields"));
    }
}

static void find_stored_names(struct comparison *comparison, const struct lm_schema *schema)
{
    GHashTable *properties = comparison->mismatches->table->metadata->properties;
    const char *format = lm_properties_get(properties, "write.format.default");
    if (!format || g_ascii_strcasecmp(format, "orc") != 0)
        find_escaped_names(comparison, schema->root);
    find_mapped_names(comparison, comparison->mismatches->name_mapping);
    if (lm_properties_get(properties, "delta-version"))
        report(comparison, "columns may be stored under Delta Lake's physical names");
}

static const char *compare(struct lm_mismatches *mismatches, struct origin *origins,
                           const struct lm_schema *schema)
{
    if (!origins || lm_table_is_fileset(mismatches->table))
        return NULL;
    if (origins->compared_with == schema)
        return origins->answer;
    g_autoptr(GPtrArray) findings = g_ptr_array_new_null_terminated(1, g_free, TRUE);
    struct comparison comparison = {mismatches, findings, 0};
    bool by_engine = false;
    for (const struct origin *origin = origins; origin && comparison.length <= TEXT_LIMIT;
         origin = origin->older) {
        by_engine |= origin->by_engine;
        if (origin->remark)
            report(&comparison, "%s", origin->remark);
        if (!origin->schema)
            report(&comparison, "files may be of a schema that the table no longer records");
        else if (origin->schema != schema)
            compare_fields(&comparison, origin->schema->root, schema->root, "");
    }
    if (by_engine)
        find_stored_names(&comparison, schema);
    if (comparison.length > TEXT_LIMIT)
        g_ptr_array_add(findings, g_strdup("..."));
    g_autofree char *text = findings->len ? g_strjoinv(", ", (char **)findings->pdata) : NULL;
    origins->compared_with = schema;
    origins->answer = text ? g_string_chunk_insert_const(mismatches->answers, text) : NULL;
    return origins->answer;
}

const char *lm_mismatch_of_snapshot(struct lm_mismatches *mismatches,
                                    const struct lm_snapshot *snapshot,
                                    const struct lm_schema *schema)
{
    return compare(mismatches, lineage_of(mismatches, snapshot)->origins, schema);
}

/* The earliest retained snapshot that is no older than the entry, or else the last one. */
static const struct lm_snapshot *first_snapshot_after(const struct lm_metadata *metadata,
                                                      const struct lm_entry *entry)
{
    const struct lm_snapshot *first = NULL;
    for (size_t i = 0; i < metadata->snapshot_count; i++) {
        const struct lm_snapshot *snapshot = &metadata->snapshots[i];
        if (snapshot->sequence_number >= entry->sequence_number &&
            (!first || snapshot->sequence_number < first->sequence_number))
            first = snapshot;
    }
    return first ? first : &metadata->snapshots[metadata->snapshot_count - 1];
}

const char *lm_mismatch_of_file(struct lm_mismatches *mismatches, const struct lm_entry *entry,
                                const struct lm_schema *schema)
{
    const struct lm_metadata *metadata = mismatches->table->metadata;
    if (entry->content != LM_DATA)
        return NULL;
    void *origins = NULL;
    if (!g_hash_table_lookup_extended(mismatches->file_origins, &entry->snapshot_id, NULL,
                                      &origins)) {
        const struct lm_snapshot *added_by = lm_metadata_snapshot(metadata, entry->snapshot_id);
        origins = added_by
                      ? add_own_files(mismatches, NULL, added_by)
                      : origins_before(mismatches, NULL, first_snapshot_after(metadata, entry));
        g_hash_table_insert(mismatches->file_origins,
                            g_memdup2(&entry->snapshot_id, sizeof entry->snapshot_id), origins);
    }
    return compare(mismatches, origins, schema);
}

bool lm_mismatch_has_deletes(struct lm_mismatches *mismatches, const struct lm_snapshot *snapshot)
{
    return !lm_table_is_fileset(mismatches->table) && lineage_of(mismatches, snapshot)->has_deletes;
}

static int compare_ids(const void *a, const void *b)
{
    const struct lm_schema *left = *(const struct lm_schema *const *)a;
    const struct lm_schema *right = *(const struct lm_schema *const *)b;
    return (left->id > right->id) - (left->id < right->id);
}

static void index_names(GHashTable *names, const struct lm_field *parent)
{
    for (guint i = 0; i < parent->children->len; i++) {
        struct lm_field *field = lm_field_at(parent, i);
        g_hash_table_insert(names, &field->id, field->name);
        index_names(names, field);
    }
}

struct lm_mismatches *lm_mismatches_new(const struct lm_table *table)
{
    struct lm_mismatches *mismatches = g_new(struct lm_mismatches, 1);
    *mismatches = (struct lm_mismatches){
        .table = table,
        .schemas = g_ptr_array_new(),
        .latest_names = g_hash_table_new(g_int_hash, g_int_equal),
        .lineages = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .file_origins = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL),
        .allocations = g_ptr_array_new_with_free_func(g_free),
        .answers = g_string_chunk_new(1024),
    };
    g_ptr_array_extend(mismatches->schemas, table->metadata->schemas, NULL, NULL);
    g_ptr_array_sort(mismatches->schemas, compare_ids);
    for (guint i = 0; i < mismatches->schemas->len; i++)
        index_names(mismatches->latest_names,
                    ((const struct lm_schema *)mismatches->schemas->pdata[i])->root);
    const char *mapping =
        lm_properties_get(table->metadata->properties, "schema.name-mapping.default");
    struct lm_error ignored; /* the row engine reports a damaged mapping */
    if (mapping)
        lm_json_parse(mapping, strlen(mapping), &mismatches->name_mapping, &ignored);
    return mismatches;
}

void lm_mismatches_free(struct lm_mismatches *mismatches)
{
    g_ptr_array_unref(mismatches->schemas);
    g_hash_table_unref(mismatches->latest_names);
    cJSON_Delete(mismatches->name_mapping);
    g_hash_table_unref(mismatches->lineages);
    g_hash_table_unref(mismatches->file_origins);
    g_ptr_array_unref(mismatches->allocations);
    g_string_chunk_free(mismatches->answers);
    g_free(mismatches);
}
