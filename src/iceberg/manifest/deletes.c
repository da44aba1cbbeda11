/* A set of deletes is the sum of their hashes, so sets can be added and subtracted, and a match
 * takes logarithmic time however many deletes apply. */
#include "lakemount/iceberg/manifest/deletes.h"

#include <string.h>
#include <xxhash.h>

/* Arrays of these are sorted by max_sequence, so the deletes that apply to a file are a suffix. */
struct delete_ref {
    const struct lm_entry *entry;
    int64_t max_sequence; /* of the data that it applies to */
    uint64_t hash;        /* once sorted, of this delete and all after it */
};

/* Where a position delete's range of paths opens, or closes with its hash negated. */
struct edge {
    const char *path;
    bool closes;
    struct delete_ref ref;
};

/* The deletes of one partition, or of one data file. */
struct group {
    GArray *positions;
    GArray *equalities;       /* of a partition */
    GArray *edges;            /* of a partition, by path */
    GArray **spans;           /* a Fenwick tree over edges: each node is an array of refs */
    struct delete_ref vector; /* of a file; its hash is 0 if there is none */
};

struct lm_delete_index {
    GArray *global;
    GHashTable *partitions;
    GHashTable *files;
};

static void add_ref(GArray **refs, struct delete_ref ref)
{
    if (!*refs)
        *refs = g_array_new(FALSE, FALSE, sizeof ref);
    g_array_append_val(*refs, ref);
}

static void free_array(GArray *array)
{
    if (array)
        g_array_free(array, TRUE);
}

static int compare_refs(const void *left, const void *right)
{
    const struct delete_ref *a = left;
    const struct delete_ref *b = right;
    return (a->max_sequence > b->max_sequence) - (a->max_sequence < b->max_sequence);
}

static void sort_by_sequence(GArray *refs)
{
    if (!refs)
        return;
    g_array_sort(refs, compare_refs);
    for (guint i = refs->len - 1; i > 0; i--)
        g_array_index(refs, struct delete_ref, i - 1).hash +=
            g_array_index(refs, struct delete_ref, i).hash;
}

static guint first_applying(const GArray *refs, int64_t sequence_number)
{
    guint low = 0;
    for (guint high = refs->len; low < high;) {
        guint middle = low + (high - low) / 2;
        if (g_array_index(refs, struct delete_ref, middle).max_sequence < sequence_number)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static uint64_t hash_applying(const GArray *refs, int64_t sequence_number)
{
    guint first = refs ? first_applying(refs, sequence_number) : 0;
    return refs && first < refs->len ? g_array_index(refs, struct delete_ref, first).hash : 0;
}

static int compare_edges(const void *left, const void *right)
{
    const struct edge *a = left;
    const struct edge *b = right;
    int order = strcmp(a->path, b->path);
    return order ? order : a->closes - b->closes;
}

static void sort_group(void *key, void *value, void *unused)
{
    (void)key;
    (void)unused;
    struct group *group = value;
    sort_by_sequence(group->positions);
    sort_by_sequence(group->equalities);
    if (!group->edges)
        return;
    g_array_sort(group->edges, compare_edges);
    group->spans = g_new0(GArray *, group->edges->len);
    for (guint end = 1; end <= group->edges->len; end++) {
        for (guint i = end & (end - 1); i < end; i++)
            add_ref(&group->spans[end - 1], g_array_index(group->edges, struct edge, i).ref);
        sort_by_sequence(group->spans[end - 1]);
    }
}

static uint64_t hash_of_ranges(const struct group *group, const char *path, int64_t sequence_number)
{
    struct edge point = {.path = path};
    guint passed = 0;
    for (guint high = group->edges->len; passed < high;) {
        guint middle = passed + (high - passed) / 2;
        if (compare_edges(&g_array_index(group->edges, struct edge, middle), &point) <= 0)
            passed = middle + 1;
        else
            high = middle;
    }
    uint64_t sum = 0;
    for (; passed > 0; passed &= passed - 1)
        sum += hash_applying(group->spans[passed - 1], sequence_number);
    return sum;
}

static void free_group(void *object)
{
    struct group *group = object;
    for (guint i = 0; group->spans && i < group->edges->len; i++)
        free_array(group->spans[i]);
    free_array(group->positions);
    free_array(group->equalities);
    free_array(group->edges);
    g_free(group->spans);
    g_free(group);
}

static struct group *group_for(GHashTable *groups, const char *key)
{
    struct group *group = g_hash_table_lookup(groups, key);
    if (!group) {
        group = g_new0(struct group, 1);
        g_hash_table_insert(groups, (void *)key, group);
    }
    return group;
}

static void add_range(struct group *group, const struct lm_delete_scope *scope,
                      struct delete_ref ref)
{
    /* Bounds that are missing or make no sense narrow nothing. */
    if (!scope->lowest_path || !scope->highest_path ||
        strcmp(scope->lowest_path, scope->highest_path) > 0) {
        add_ref(&group->positions, ref);
        return;
    }
    struct edge edges[] = {{scope->lowest_path, false, ref},
                           {scope->highest_path, true, {ref.entry, ref.max_sequence, -ref.hash}}};
    if (!group->edges)
        group->edges = g_array_new(FALSE, FALSE, sizeof(struct edge));
    g_array_append_vals(group->edges, edges, G_N_ELEMENTS(edges));
}

const char *lm_delete_target(const struct lm_entry *entry)
{
    const struct lm_delete_scope *scope = entry->scope;
    if (entry->content != LM_POSITION_DELETES)
        return NULL;
    if (scope->referenced_file)
        return scope->referenced_file;
    return scope->lowest_path && g_strcmp0(scope->lowest_path, scope->highest_path) == 0
               ? scope->lowest_path
               : NULL;
}

static enum lm_code add_delete(struct lm_delete_index *index, const struct lm_manifest *manifest,
                               const struct lm_entry *entry, struct lm_error *err)
{
    g_autofree char *path = lm_entry_path(entry);
    uint64_t hash =
        XXH3_64bits_withSeed(path, strlen(path), (uint64_t)entry->scope->content_offset);
    struct delete_ref ref = {entry, entry->sequence_number, hash | 1};
    const char *target = lm_delete_target(entry);
    if (entry->content == LM_EQUALITY_DELETES) {
        ref.max_sequence--;
        add_ref(manifest->unpartitioned
                    ? &index->global
                    : &group_for(index->partitions, entry->partition->key)->equalities,
                ref);
    } else if (!target) {
        add_range(group_for(index->partitions, entry->partition->key), entry->scope, ref);
    } else if (entry->format != LM_FORMAT_PUFFIN) {
        add_ref(&group_for(index->files, target)->positions, ref);
    } else {
        struct group *file = group_for(index->files, target);
        if (file->vector.hash)
            return lm_fail(
                err, LM_CORRUPT,
                "%s has two deletion vectors, which Iceberg forbids; use another snapshot", target);
        file->vector = ref;
    }
    return LM_OK;
}

enum lm_code lm_delete_index_new(GPtrArray *manifests, struct lm_delete_index **index,
                                 struct lm_error *err)
{
    struct lm_delete_index *made = g_new0(struct lm_delete_index, 1);
    made->partitions = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, free_group);
    made->files = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, free_group);
    for (guint i = 0; i < manifests->len; i++) {
        const struct lm_manifest *manifest = manifests->pdata[i];
        for (size_t j = 0; j < manifest->count; j++) {
            const struct lm_entry *entry = &manifest->entries[j];
            if (entry->content != LM_DATA && add_delete(made, manifest, entry, err) != LM_OK) {
                lm_delete_index_free(made);
                return err->code;
            }
        }
    }
    sort_by_sequence(made->global);
    g_hash_table_foreach(made->partitions, sort_group, NULL);
    g_hash_table_foreach(made->files, sort_group, NULL);
    *index = made;
    return LM_OK;
}

void lm_delete_index_free(struct lm_delete_index *index)
{
    if (!index)
        return;
    free_array(index->global);
    g_hash_table_destroy(index->partitions);
    g_hash_table_destroy(index->files);
    g_free(index);
}

static const struct group *partition_of(const struct lm_delete_index *index,
                                        const struct lm_entry *entry)
{
    return g_hash_table_size(index->partitions) > 0
               ? g_hash_table_lookup(index->partitions, entry->partition->key)
               : NULL;
}

/* A vector holds every earlier position delete of its file. */
static bool has_vector(const struct group *file, int64_t sequence_number)
{
    return file && file->vector.hash && file->vector.max_sequence >= sequence_number;
}

uint64_t lm_delete_index_match(const struct lm_delete_index *index, const struct lm_entry *entry)
{
    int64_t number = entry->sequence_number;
    const struct group *partition = partition_of(index, entry);
    bool has_ranges = partition && partition->edges;
    g_autofree char *path =
        has_ranges || g_hash_table_size(index->files) > 0 ? lm_entry_path(entry) : NULL;
    const struct group *file = path ? g_hash_table_lookup(index->files, path) : NULL;

    uint64_t sum = hash_applying(index->global, number) +
                   (partition ? hash_applying(partition->equalities, number) : 0);
    if (has_vector(file, number))
        return sum + file->vector.hash;
    if (file)
        sum += hash_applying(file->positions, number);
    if (partition)
        sum += hash_applying(partition->positions, number);
    return has_ranges ? sum + hash_of_ranges(partition, path, number) : sum;
}

static void list_applying(const GArray *refs, int64_t sequence_number, GPtrArray *entries)
{
    for (guint i = refs ? first_applying(refs, sequence_number) : 0; refs && i < refs->len; i++)
        g_ptr_array_add(entries, (void *)g_array_index(refs, struct delete_ref, i).entry);
}

static void list_ranges(const GArray *edges, const char *path, int64_t sequence_number,
                        GPtrArray *entries)
{
    for (guint i = 0; edges && i < edges->len; i++) {
        const struct edge *edge = &g_array_index(edges, struct edge, i);
        if (edge->closes || edge->ref.max_sequence < sequence_number)
            continue;
        if (strcmp(edge->path, path) > 0)
            return;
        if (strcmp(path, edge->ref.entry->scope->highest_path) <= 0)
            g_ptr_array_add(entries, (void *)edge->ref.entry);
    }
}

GPtrArray *lm_delete_index_positions(const struct lm_delete_index *index,
                                     const struct lm_entry *entry)
{
    GPtrArray *entries = g_ptr_array_new();
    g_autofree char *path = lm_entry_path(entry);
    const struct group *file = g_hash_table_lookup(index->files, path);
    const struct group *partition = partition_of(index, entry);
    if (has_vector(file, entry->sequence_number)) {
        g_ptr_array_add(entries, (void *)file->vector.entry);
        return entries;
    }
    if (file)
        list_applying(file->positions, entry->sequence_number, entries);
    if (partition) {
        list_applying(partition->positions, entry->sequence_number, entries);
        list_ranges(partition->edges, path, entry->sequence_number, entries);
    }
    return entries;
}

GPtrArray *lm_delete_index_equalities(const struct lm_delete_index *index,
                                      const struct lm_entry *entry, bool global)
{
    const struct group *partition = partition_of(index, entry);
    const GArray *refs = global ? index->global : partition ? partition->equalities : NULL;
    GPtrArray *entries = g_ptr_array_new();
    if (refs && first_applying(refs, entry->sequence_number) < refs->len)
        list_applying(refs, INT64_MIN, entries);
    return entries;
}
