/* The fixed names that lead to versions. */
#include "fs/snapshot/nodes.h"

struct lm_node *lm_versions_node_new(struct lm_fs *fs, const struct lm_node_ops *ops,
                                     const struct lm_versions_node *parent, const char *name,
                                     int variant)
{
    struct lm_versions_node model = {
        {{.ops = ops, .hash = lm_node_hash(parent->fixed.node.hash, name)},
         parent->fixed.dataset,
         variant},
        parent->presentation};
    return lm_node_intern(fs, &model);
}

bool lm_versions_node_same(const struct lm_node *a, const struct lm_node *b)
{
    return lm_fixed_same(a, b) && ((const struct lm_versions_node *)a)->presentation ==
                                      ((const struct lm_versions_node *)b)->presentation;
}

char *lm_versions_stem(const struct lm_versions_node *parent, const char *name)
{
    const struct lm_presentation *presentation = parent->presentation;
    char *stem =
        presentation->whole_file_stem ? presentation->whole_file_stem(presentation, name) : NULL;
    return stem ? stem : g_strdup(name);
}

struct lm_node *lm_versions_child(struct lm_fs *fs, const struct lm_versions_node *parent,
                                  const char *name)
{
    g_autofree char *stem = lm_versions_stem(parent, name);
    if (g_str_equal(stem, "current"))
        return lm_current_link_new(fs, parent, name);
    if (g_str_equal(name, "snapshots"))
        return lm_snapshots_directory_new(fs, parent);
    if (g_str_equal(name, "refs"))
        return lm_link_directory_new(fs, parent, name, LM_LINK_REF);
    if (g_str_equal(name, "at"))
        return lm_link_directory_new(fs, parent, name, LM_LINK_TIME);
    if (g_str_equal(name, "contracts"))
        return lm_link_directory_new(fs, parent, name, LM_LINK_CONTRACT);
    return NULL;
}

/* The kernel asks again when the table is next due, so that an expired snapshot goes in time. */
double lm_versions_seconds(struct lm_dataset *dataset)
{
    return (double)MIN(lm_dataset_recent_for_ms(dataset), 1000) / 1000;
}
