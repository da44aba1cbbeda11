#include "rows/scan/equality_deletes.h"

#include <inttypes.h>
#include <stdlib.h>

#include "rows/scan/deleted_keys.h"
#include "rows/scan/stored_file.h"

enum {
    PARALLEL_LOADS = 16,
    ROWS_IN_FLIGHT = 2 * 1000 * 1000, /* large files take large buffers, so fewer load at once */
    MEMORY_SHARE = 4,                 /* of memory=, that one set may take */
    ALWAYS_IN_MEMORY = 1 << 20,       /* so that small sets hold no descriptors */
};

struct lm_equality_set {
    struct lm_shared shared;
    struct lm_field *columns;
    int64_t *sequence_numbers; /* of the delete file of each rank, from 1 */
    struct lm_deleted_keys *keys;
};

/* The delete files of one set. */
struct load {
    const struct lm_scan *scan;
    GPtrArray *entries; /* oldest first */
    struct lm_equality_set *set;
    pthread_mutex_t lock; /* guards the set's keys */
    int64_t *counts; /* of each entry's keys: the manifest's, until the file proves to hold more */
    atomic_bool undercounted;
};

struct file_load {
    struct load *load;
    uint32_t rank;
    int64_t taken;
};

static void destroy_set(void *object)
{
    struct lm_equality_set *set = object;
    lm_field_free(set->columns);
    lm_deleted_keys_free(set->keys);
    g_free(set->sequence_numbers);
    g_free(set);
}

static int compare_ids(const void *a, const void *b)
{
    return (*(const int *)a > *(const int *)b) - (*(const int *)a < *(const int *)b);
}

/* g_free it. */
static int *sorted_ids(const struct lm_delete_scope *scope)
{
    int *ids = g_memdup2(scope->equality_ids, scope->equality_id_count * sizeof *ids);
    if (ids)
        qsort(ids, scope->equality_id_count, sizeof *ids, compare_ids);
    return ids;
}

/* A copy of the field with that id, inside copies of the structs that hold it; or NULL. */
static struct lm_field *copy_path_to(const struct lm_field *parent, int id)
{
    for (size_t i = 0; parent->type.kind == LM_TYPE_STRUCT && i < parent->children->len; i++) {
        const struct lm_field *child = lm_field_at(parent, i);
        if (child->id == id)
            return lm_field_copy(child);
        struct lm_field *inner = copy_path_to(child, id);
        if (!inner)
            continue;
        struct lm_field *outer = lm_field_new(child->id, child->name, false, child->type);
        outer->source = cJSON_Duplicate(child->source, true);
        g_ptr_array_add(outer->children, inner);
        return outer;
    }
    return NULL;
}

/* The newest schema that has the column has its widest type, even if it has been dropped since. */
static struct lm_field *key_column(const struct lm_metadata *metadata, int id)
{
    struct lm_field *column = copy_path_to(metadata->schema->root, id);
    for (guint i = metadata->schemas->len; !column && i-- > 0;)
        column = copy_path_to(((const struct lm_schema *)metadata->schemas->pdata[i])->root, id);
    return column;
}

static enum lm_code choose_columns(const struct load *load, struct lm_field **columns,
                                   struct lm_error *err)
{
    const struct lm_entry *entry = load->entries->pdata[0];
    g_autofree int *ids = sorted_ids(entry->scope);
    *columns = lm_field_new(0, "", true, (struct lm_type){.kind = LM_TYPE_STRUCT});
    for (size_t i = 0; i < entry->scope->equality_id_count; i++) {
        struct lm_field *column = key_column(load->scan->table->metadata, ids[i]);
        if (!column)
            return lm_fail(err, LM_CORRUPT,
                           "%s%s deletes by the column with the id %d, which no schema of the "
                           "table has",
                           entry->directory, entry->name, ids[i]);
        g_ptr_array_add((*columns)->children, column);
    }
    return LM_OK;
}

/* A column of a null struct counts as null. */
static void append_leaves(const struct lm_vector *vector, size_t row, GString *key)
{
    if (vector->type.kind != LM_TYPE_STRUCT) {
        lm_vector_append_key(vector, row, key);
        return;
    }
    for (size_t i = 0; i < vector->child_count; i++)
        append_leaves(vector->children[i], row, key);
}

/* g_free them. */
static struct lm_key_hash *hash_rows(const struct lm_vector *keys)
{
    struct lm_key_hash *hashes = g_new(struct lm_key_hash, keys->length);
    g_autoptr(GString) key = g_string_new(NULL);
    for (size_t row = 0; row < keys->length; row++) {
        key->len = 0;
        append_leaves(keys, row, key);
        hashes[row] = lm_key_hash(key);
    }
    return hashes;
}

static enum lm_code check_count(const struct lm_entry *entry, int64_t count, size_t earlier,
                                struct lm_error *err)
{
    if (count >= 0 && count <= (int64_t)(LM_DELETED_KEYS_MAX - earlier))
        return LM_OK;
    return lm_fail(err, LM_CORRUPT,
                   "%s%s has no row count, or takes its partition past the limit of %d "
                   "equality deletes; compact the table with an engine",
                   entry->directory, entry->name, LM_DELETED_KEYS_MAX);
}

static enum lm_code take_keys(void *context, const struct lm_vector *batch, struct lm_error *err)
{
    struct file_load *file = context;
    int64_t *count = &file->load->counts[file->rank - 1];
    file->taken += (int64_t)batch->length;
    if (file->taken > *count) {
        *count = file->taken;
        file->load->undercounted = true;
        return check_count(file->load->entries->pdata[file->rank - 1], *count, 0, err);
    }
    g_autofree struct lm_key_hash *hashes = hash_rows(batch);
    LM_LOCKED(&file->load->lock);
    return lm_deleted_keys_add(file->load->set->keys, hashes, batch->length, file->rank, err);
}

static enum lm_code load_file(void *context, size_t index, struct lm_error *err)
{
    struct load *load = context;
    const struct lm_entry *entry = load->entries->pdata[index];
    struct file_load file = {load, (uint32_t)index + 1, 0};
    load->set->sequence_numbers[file.rank] = entry->sequence_number;
    return lm_read_delete_file(load->scan, entry, load->set->columns, take_keys, &file, err);
}

static enum lm_code count_keys(const struct load *load, size_t *total, size_t *largest,
                               struct lm_error *err)
{
    for (guint i = 0; i < load->entries->len; i++) {
        LM_TRY(check_count(load->entries->pdata[i], load->counts[i], *total, err));
        *total += (size_t)load->counts[i];
        *largest = MAX(*largest, (size_t)load->counts[i]);
    }
    return LM_OK;
}

static size_t memory_for_keys(const struct lm_budget *budget)
{
    int64_t room = MIN(budget->limit / MEMORY_SHARE, budget->limit / 2 - budget->metadata);
    return (size_t)MAX(room, ALWAYS_IN_MEMORY);
}

static enum lm_code fill_set(struct load *load, struct lm_error *err)
{
    struct lm_budget *budget = load->scan->budget;
    size_t total = 0;
    size_t largest = 0;
    LM_TRY(count_keys(load, &total, &largest, err));
    lm_deleted_keys_free(g_steal_pointer(&load->set->keys));
    LM_TRY(lm_deleted_keys_new(total, memory_for_keys(budget), &load->set->keys, err));
    int64_t memory = (int64_t)lm_deleted_keys_memory(load->set->keys);
    size_t width = CLAMP(ROWS_IN_FLIGHT / (largest + 1), 2, PARALLEL_LOADS);
    lm_budget_charge(budget, memory);
    enum lm_code code = lm_parallel(load->entries->len, width, load_file, load, err);
    lm_budget_release(budget, memory);
    return code == LM_OK ? lm_deleted_keys_finish(load->set->keys, err) : code;
}

static enum lm_code make_set(void *context, void **value, struct lm_error *err)
{
    struct load *load = context;
    LM_SCOPED struct lm_equality_set *set = g_new0(struct lm_equality_set, 1);
    lm_shared_init(&set->shared, destroy_set);
    load->set = set;
    set->sequence_numbers = g_new0(int64_t, load->entries->len + 1);
    g_autofree int64_t *counts = load->counts = g_new(int64_t, load->entries->len);
    for (guint i = 0; i < load->entries->len; i++)
        counts[i] = ((const struct lm_entry *)load->entries->pdata[i])->records;
    LM_TRY(choose_columns(load, &set->columns, err));
    /* The set is sized beforehand, so a file that holds more than was counted means a second pass.
     */
    do
        LM_TRY(fill_set(load, err));
    while (atomic_exchange(&load->undercounted, false));
    set->shared.bytes = lm_deleted_keys_memory(set->keys) + load->entries->len * sizeof(int64_t);
    *value = g_steal_pointer(&set);
    return LM_OK;
}

/* The present schema is part of the key, since it decides the types of the columns. */
static char *memo_key(const struct lm_scan *scan, const char *ids, const GPtrArray *entries)
{
    g_autoptr(GChecksum) files = g_checksum_new(G_CHECKSUM_SHA256);
    for (guint i = 0; i < entries->len; i++) {
        const struct lm_entry *entry = entries->pdata[i];
        int64_t facts[] = {entry->snapshot_id, entry->sequence_number, entry->records};
        g_checksum_update(files, (const guchar *)facts, sizeof facts);
        g_checksum_update(files, (const guchar *)entry->directory, -1);
        g_checksum_update(files, (const guchar *)entry->name, (gssize)strlen(entry->name) + 1);
    }
    return g_strdup_printf("equalities %" PRIx64 " %d %s %s", scan->table_identity,
                           scan->table->metadata->schema->id, g_checksum_get_string(files), ids);
}

static char *ids_text(const struct lm_delete_scope *scope)
{
    g_autofree int *ids = sorted_ids(scope);
    GString *text = g_string_new(NULL);
    for (size_t i = 0; i < scope->equality_id_count; i++)
        g_string_append_printf(text, "%d,", ids[i]);
    return g_string_free(text, FALSE);
}

/* The delete files of one scope that name the same columns. */
struct group {
    GPtrArray *entries; /* oldest first */
    char *memo_key;
};

static void free_group(void *object)
{
    struct group *group = object;
    g_ptr_array_unref(group->entries);
    g_free(group->memo_key);
    g_free(group);
}

static GPtrArray *group_by_ids(const struct lm_scan *scan, const GPtrArray *entries)
{
    GPtrArray *groups = g_ptr_array_new_with_free_func(free_group);
    g_autoptr(GHashTable) by_ids = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (guint i = 0; i < entries->len; i++) {
        g_autofree char *ids = ids_text(((const struct lm_entry *)entries->pdata[i])->scope);
        struct group *group = g_hash_table_lookup(by_ids, ids);
        if (!group) {
            group = g_new0(struct group, 1);
            group->entries = g_ptr_array_new();
            g_ptr_array_add(groups, group);
            g_hash_table_insert(by_ids, g_steal_pointer(&ids), group);
        }
        g_ptr_array_add(group->entries, entries->pdata[i]);
    }
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, by_ids);
    for (void *ids, *group; g_hash_table_iter_next(&iterator, &ids, &group);)
        ((struct group *)group)->memo_key = memo_key(scan, ids, ((struct group *)group)->entries);
    return groups;
}

/* Those of entry's partition, or the global ones. May be NULL if none applies to it. */
static const GPtrArray *find_groups(const struct lm_scan *scan, const struct lm_entry *entry,
                                    bool global)
{
    const char *scope = global ? "" : entry->partition->key;
    LM_LOCKED(&scan->notes->lock);
    GPtrArray *groups = g_hash_table_lookup(scan->notes->equality_groups, scope);
    if (groups)
        return groups;
    g_autoptr(GPtrArray) entries = lm_delete_index_equalities(scan->deletes, entry, global);
    if (entries->len == 0)
        return NULL;
    groups = group_by_ids(scan, entries);
    g_hash_table_insert(scan->notes->equality_groups, (void *)scope, groups);
    return groups;
}

static enum lm_code load_scope(const struct lm_scan *scan, const struct lm_entry *entry,
                               bool global, GPtrArray *sets, struct lm_error *err)
{
    const GPtrArray *groups = find_groups(scan, entry, global);
    for (guint i = 0; groups && i < groups->len; i++) {
        const struct group *group = groups->pdata[i];
        const struct lm_entry *newest = group->entries->pdata[group->entries->len - 1];
        if (newest->sequence_number <= entry->sequence_number)
            continue;
        if (newest->scope->equality_id_count == 0)
            return lm_fail(err, LM_CORRUPT, "%s%s deletes by equality, but names no columns",
                           newest->directory, newest->name);
        struct load load = {
            .scan = scan, .entries = group->entries, .lock = PTHREAD_MUTEX_INITIALIZER};
        void *set = NULL;
        LM_TRY(lm_memo_get(scan->loader.memo, group->memo_key, make_set, &load, &set, err));
        g_ptr_array_add(sets, set);
    }
    return LM_OK;
}

enum lm_code lm_equality_deletes_load(const struct lm_scan *scan, const struct lm_entry *entry,
                                      GPtrArray *sets, struct lm_error *err)
{
    LM_TRY(load_scope(scan, entry, true, sets, err));
    return load_scope(scan, entry, false, sets, err);
}

const struct lm_field *lm_equality_set_columns(const struct lm_equality_set *set)
{
    return set->columns;
}

enum lm_code lm_equality_set_mark(const struct lm_equality_set *set, int64_t sequence_number,
                                  const struct lm_vector *keys, bool *deleted, struct lm_error *err)
{
    g_autofree struct lm_key_hash *hashes = hash_rows(keys);
    g_autofree uint32_t *ranks = g_new(uint32_t, keys->length);
    LM_TRY(lm_deleted_keys_find(set->keys, hashes, keys->length, ranks, err));
    for (size_t row = 0; row < keys->length; row++)
        deleted[row] |= ranks[row] > 0 && set->sequence_numbers[ranks[row]] > sequence_number;
    return LM_OK;
}
