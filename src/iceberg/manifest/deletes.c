/* A set of deletes is the sum of their hashes, so sets can be added and subtracted, and a match
 * takes logarithmic time however many deletes apply. */
#include "lakemount/iceberg/manifest/deletes.h"

#include <string.h>
#include <xxhash.h>

/* A ladder is an array of these. A delete applies to data whose sequence number is within reach. */
struct rung {
    int64_t reach;
    uint64_t hash; /* once sealed, of this rung and all that reach further */
};

/* Where a position delete's range of paths opens, or closes with its hash negated. */
struct edge {
    const char *path;
    bool closes;
    struct rung rung;
};

/* The deletes of one partition, or of one data file. */
struct group {
    GArray *positions;
    GArray *equalities; /* of a partition */
    GArray *edges;      /* of a partition, by path */
    GArray **spans;     /* a Fenwick tree over edges: each node is a ladder */
    struct rung vector; /* of a file; its hash is 0 if there is none */
};

struct lm_delete_index {
    GArray *global;
    GHashTable *partitions;
    GHashTable *files;
};

static void add_rung(GArray **ladder, struct rung rung)
{
    if (!*ladder)
        *ladder = g_array_new(FALSE, FALSE, sizeof rung);
    g_array_append_val(*ladder, rung);
}

static void free_array(GArray *array)
{
    if (array)
        g_array_free(array, TRUE);
}

static int compare_rungs(const void *left, const void *right)
{
    const struct rung *a = left;
    const struct rung *b = right;
    return (a->reach > b->reach) - (a->reach < b->reach);
}

static void seal(GArray *ladder)
{
    if (!ladder)
        return;
    g_array_sort(ladder, compare_rungs);
    for (guint i = ladder->len - 1; i > 0; i--)
        g_array_index(ladder, struct rung, i - 1).hash +=
            g_array_index(ladder, struct rung, i).hash;
}

static uint64_t reaching(const GArray *ladder, int64_t sequence_number)
{
    if (!ladder)
        return 0;
    guint low = 0;
    for (guint high = ladder->len; low < high;) {
        guint middle = low + (high - low) / 2;
        if (g_array_index(ladder, struct rung, middle).reach < sequence_number)
            low = middle + 1;
        else
            high = middle;
    }
    return low < ladder->len ? g_array_index(ladder, struct rung, low).hash : 0;
}

static int compare_edges(const void *left, const void *right)
{
    const struct edge *a = left;
    const struct edge *b = right;
    int order = strcmp(a->path, b->path);
    return order ? order : a->closes - b->closes;
}

static void seal_group(void *key, void *value, void *unused)
{
    (void)key;
    (void)unused;
    struct group *group = value;
    seal(group->positions);
    seal(group->equalities);
    if (!group->edges)
        return;
    g_array_sort(group->edges, compare_edges);
    group->spans = g_new0(GArray *, group->edges->len);
    for (guint end = 1; end <= group->edges->len; end++) {
        for (guint i = end & (end - 1); i < end; i++)
            add_rung(&group->spans[end - 1], g_array_index(group->edges, struct edge, i).rung);
        seal(group->spans[end - 1]);
    }
}

static uint64_t ranges_holding(const struct group *group, const char *path, int64_t sequence_number)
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
        sum += reaching(group->spans[passed - 1], sequence_number);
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

static void add_range(struct group *group, const struct lm_delete_scope *scope, struct rung rung)
{
    /* Bounds that are missing or make no sense narrow nothing. */
    if (!scope->lowest_path || !scope->highest_path ||
        strcmp(scope->lowest_path, scope->highest_path) > 0) {
        add_rung(&group->positions, rung);
        return;
    }
    struct edge edges[] = {{scope->lowest_path, false, rung},
                           {scope->highest_path, true, {rung.reach, -rung.hash}}};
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
    struct rung rung = {entry->sequence_number, hash | 1};
    const char *target = lm_delete_target(entry);
    if (entry->content == LM_EQUALITY_DELETES) {
        rung.reach--;
        add_rung(manifest->unpartitioned
                     ? &index->global
                     : &group_for(index->partitions, entry->partition->key)->equalities,
                 rung);
    } else if (!target) {
        add_range(group_for(index->partitions, entry->partition->key), entry->scope, rung);
    } else if (entry->format != LM_FORMAT_PUFFIN) {
        add_rung(&group_for(index->files, target)->positions, rung);
    } else {
        struct group *file = group_for(index->files, target);
        if (file->vector.hash)
            return lm_fail(
                err, LM_CORRUPT,
                "%s has two deletion vectors, which Iceberg forbids; use another snapshot", target);
        file->vector = rung;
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
    seal(made->global);
    g_hash_table_foreach(made->partitions, seal_group, NULL);
    g_hash_table_foreach(made->files, seal_group, NULL);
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

uint64_t lm_delete_index_match(const struct lm_delete_index *index, const struct lm_entry *entry)
{
    int64_t number = entry->sequence_number;
    const struct group *partition =
        g_hash_table_size(index->partitions) > 0
            ? g_hash_table_lookup(index->partitions, entry->partition->key)
            : NULL;
    bool has_ranges = partition && partition->edges;
    g_autofree char *path =
        has_ranges || g_hash_table_size(index->files) > 0 ? lm_entry_path(entry) : NULL;
    const struct group *file = path ? g_hash_table_lookup(index->files, path) : NULL;

    uint64_t sum =
        reaching(index->global, number) + (partition ? reaching(partition->equalities, number) : 0);
    /* A vector holds every earlier position delete of its file. */
    if (file && file->vector.hash && file->vector.reach >= number)
        return sum + file->vector.hash;
    if (file)
        sum += reaching(file->positions, number);
    if (partition)
        sum += reaching(partition->positions, number);
    return has_ranges ? sum + ranges_holding(partition, path, number) : sum;
}
