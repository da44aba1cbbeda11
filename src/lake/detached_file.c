#include "lakemount/lake/detached_file.h"

#include <string.h>

#include "lake/tree_origin.h"

struct lm_detached_file lm_tree_detach(const struct lm_tree *tree, const struct lm_file *file)
{
    struct lm_detached_file detached = {
        .origin = tree->origin,
        .owner = tree->owners->pdata[file->owner],
        .entry = file->entry,
        .size = lm_tree_size(tree, file),
        .withholding = lm_tree_withholds(tree, file) ? lm_tree_deletes(tree, file) : 0,
        .index = (uint32_t)(file - tree->files)};
    lm_detached_file_hold(&detached);
    return detached;
}

void lm_detached_file_hold(const struct lm_detached_file *file)
{
    lm_ref(file->origin);
    lm_ref(file->owner);
}

void lm_detached_file_clear(struct lm_detached_file *file)
{
    g_clear_pointer(&file->origin, lm_unref);
    g_clear_pointer(&file->owner, lm_unref);
}

static bool same_path(const struct lm_entry *a, const struct lm_entry *b)
{
    return a == b || (strcmp(a->name, b->name) == 0 && strcmp(a->directory, b->directory) == 0);
}

bool lm_detached_file_equal(const struct lm_detached_file *a, const struct lm_detached_file *b)
{
    return a->withholding == b->withholding && a->size == b->size &&
           lm_entry_identity(a->origin->table_identity, a->entry) ==
               lm_entry_identity(b->origin->table_identity, b->entry) &&
           same_path(a->entry, b->entry);
}

void lm_detached_file_object(const struct lm_detached_file *file, struct lm_object *object)
{
    *object = lm_tree_origin_object(file->origin, file->entry, file->size);
}

static struct lm_tree *build_again(const struct lm_tree_origin *origin, struct lm_dataset *dataset)
{
    struct lm_error ignored;
    LM_SCOPED struct lm_table *table = lm_dataset_peek(dataset, &ignored);
    const struct lm_snapshot *snapshot =
        table && lm_table_identity(table) == origin->table_identity
            ? lm_metadata_snapshot(table->metadata, origin->snapshot_id)
            : NULL;
    struct lm_tree *tree = NULL;
    if (snapshot)
        lm_tree_get(lm_dataset_lake(dataset), table, snapshot, &tree, &ignored);
    return tree;
}

struct lm_tree *lm_detached_file_tree(const struct lm_detached_file *file,
                                      struct lm_dataset *dataset)
{
    LM_SCOPED struct lm_tree *tree =
        lm_weak_get(file->origin->tree) ?: build_again(file->origin, dataset);
    /* Names, and so their order, depend on the table's properties. */
    bool in_place = tree && file->index < tree->file_count &&
                    same_path(tree->files[file->index].entry, file->entry);
    return in_place ? g_steal_pointer(&tree) : NULL;
}
