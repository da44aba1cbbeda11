#include "lake/tree_origin.h"

static void destroy(void *object)
{
    struct lm_tree_origin *origin = object;
    origin->budget->metadata -= (int64_t)origin->shared.bytes;
    lm_unref(origin->tree);
    lm_unref(origin->table);
    g_free(origin);
}

struct lm_tree_origin *lm_tree_origin_new(struct lm_tree *tree, struct lm_budget *budget)
{
    struct lm_tree_origin *origin = g_new(struct lm_tree_origin, 1);
    *origin = (struct lm_tree_origin){.budget = budget,
                                      .tree = lm_weak_new(tree),
                                      .table = lm_ref(tree->table),
                                      .table_identity = tree->table_identity,
                                      .snapshot_id = tree->snapshot_id,
                                      .is_fileset = tree->is_fileset};
    lm_shared_init(&origin->shared, destroy);
    origin->shared.bytes = sizeof *origin + tree->table->shared.bytes;
    budget->metadata += (int64_t)origin->shared.bytes;
    return origin;
}

struct lm_object lm_tree_origin_object(const struct lm_tree_origin *origin,
                                       const struct lm_entry *entry, int64_t size)
{
    g_autofree char *recorded = lm_entry_path(entry);
    struct lm_object object = {.location = lm_table_resolve(origin->table, recorded),
                               .size = (uint64_t)size,
                               .identity = lm_entry_identity(origin->table_identity, entry)};
    /* A file set records no format for its files. */
    object.is_parquet = origin->is_fileset ? g_str_has_suffix(object.location, ".parquet")
                                           : entry->format == LM_FORMAT_PARQUET;
    return object;
}
