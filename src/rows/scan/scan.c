#include <xxhash.h>

#include "lakemount/iceberg/datafile/name_mapping.h"
#include "rows/scan/state.h"

static struct lm_delete_notes *notes_new(void)
{
    struct lm_delete_notes *notes = g_new(struct lm_delete_notes, 1);
    pthread_mutex_init(&notes->lock, NULL);
    notes->named_files = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    notes->equality_groups =
        g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)g_ptr_array_unref);
    return notes;
}

static void notes_free(struct lm_delete_notes *notes)
{
    g_hash_table_destroy(notes->named_files);
    g_hash_table_destroy(notes->equality_groups);
    pthread_mutex_destroy(&notes->lock);
    g_free(notes);
}

static void destroy(void *object)
{
    struct lm_scan *scan = object;
    notes_free(scan->notes);
    lm_delete_index_free(scan->deletes);
    g_clear_pointer(&scan->mapped_names, g_hash_table_destroy);
    g_ptr_array_unref(scan->manifests);
    lm_field_free(scan->columns);
    lm_unref(scan->table);
    g_free(scan);
}

static void describe_text(GString *out, const char *text)
{
    g_string_append_printf(out, "%zu:%s", strlen(text), text);
}

/* All about a column that decides its values or their text. */
static void describe(const struct lm_scan *scan, const struct lm_field *field, GString *out)
{
    const cJSON *initial = lm_json_get(field->source, "initial-default");
    g_autofree char *value = initial ? lm_json_print(initial, false) : g_strdup("");
    g_autofree char *type = lm_type_name(field->type);
    g_string_append_printf(out, "(%d %d %s ", field->id, field->required, type);
    describe_text(out, field->name);
    describe_text(out, value);
    const GPtrArray *names = g_hash_table_lookup(scan->mapped_names, GINT_TO_POINTER(field->id));
    for (guint i = 0; names && i < names->len; i++)
        describe_text(out, names->pdata[i]);
    for (size_t i = 0; i < field->children->len; i++)
        describe(scan, lm_field_at(field, i), out);
    g_string_append_c(out, ')');
}

static struct lm_row_fingerprint fingerprint_of(const GString *facts)
{
    XXH128_hash_t hash = XXH3_128bits(facts->str, facts->len);
    return (struct lm_row_fingerprint){{hash.low64, hash.high64}};
}

enum lm_code lm_scan_new(const struct lm_scan_options *options, struct lm_scan **scan,
                         struct lm_error *err)
{
    LM_SCOPED struct lm_scan *made = g_new(struct lm_scan, 1);
    *made = (struct lm_scan){.loader = options->loader,
                             .budget = options->budget,
                             .table = lm_ref(options->table),
                             .table_identity = lm_table_identity(options->table),
                             .object_sizes = options->object_sizes,
                             .notes = notes_new(),
                             .manifests = g_ptr_array_new_with_free_func(lm_unref),
                             .columns = lm_field_copy(options->columns)};
    lm_shared_init(&made->shared, destroy);
    for (guint i = 0; i < options->manifests->len; i++)
        g_ptr_array_add(made->manifests, lm_ref(options->manifests->pdata[i]));
    LM_TRY(lm_name_mapping_names(made->table->metadata, &made->mapped_names, err));
    LM_TRY(lm_delete_index_new(made->manifests, &made->deletes, err));
    g_autoptr(GString) facts = g_string_new(NULL);
    describe(made, made->columns, facts);
    made->columns_fingerprint = fingerprint_of(facts);
    *scan = g_steal_pointer(&made);
    return LM_OK;
}

const struct lm_field *lm_scan_columns(const struct lm_scan *scan)
{
    return scan->columns;
}

int lm_scan_compare_entries(const void *a, const void *b)
{
    const struct lm_entry *left = *(const struct lm_entry *const *)a;
    const struct lm_entry *right = *(const struct lm_entry *const *)b;
    if (left->sequence_number != right->sequence_number)
        return left->sequence_number < right->sequence_number ? -1 : 1;
    if (strcmp(left->directory, right->directory) == 0)
        return strcmp(left->name, right->name);
    g_autofree char *left_path = lm_entry_path(left);
    g_autofree char *right_path = lm_entry_path(right);
    return strcmp(left_path, right_path);
}

struct lm_row_fingerprint lm_scan_fingerprint(const struct lm_scan *scan,
                                              const struct lm_entry *entry)
{
    uint64_t numbers[] = {scan->columns_fingerprint.words[0],
                          scan->columns_fingerprint.words[1],
                          lm_entry_identity(scan->table_identity, entry),
                          lm_delete_index_match(scan->deletes, entry),
                          (uint64_t)entry->size,
                          (uint64_t)entry->records};
    g_autoptr(GString) facts = g_string_new_len((const char *)numbers, sizeof numbers);
    g_string_append_c(g_string_append(facts, entry->partition->key), '\0');
    g_string_append(g_string_append(facts, entry->directory), entry->name);
    return fingerprint_of(facts);
}
