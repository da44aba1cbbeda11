/* Makes the kernel forget what a control command has just expired, dropped or renamed, so that no
 * cache goes on serving bytes that the store has lost. */
#include <string.h>

#include "fs/nodes.h"
#include "lakemount/view/file.h"

static bool has_lost_snapshots(const struct lm_expired *expired)
{
    const struct lm_metadata *before = expired->before->metadata;
    for (size_t i = 0; i < before->snapshot_count; i++) {
        if (lm_expired_has(expired, expired->dataset, before->snapshots[i].id))
            return true;
    }
    return !expired->after;
}

void lm_fs_forget_expired(struct lm_fs *fs, struct lm_dataset *dataset,
                          const struct lm_table *before)
{
    struct lm_error ignored;
    LM_SCOPED struct lm_table *after = lm_dataset_peek(dataset, &ignored);
    struct lm_expired expired = {dataset, before, after};
    /* With no earlier state in memory, anything may have been lost. */
    if (before && (before == after || !has_lost_snapshots(&expired)))
        return;
    lm_views_drop_converted(fs->views);
    /* The kernel waits for requests under way, so no lock may be held while it is told. */
    g_autoptr(GPtrArray) nodes = lm_nodes_hold_expirable(fs);
    for (guint i = 0; i < nodes->len; i++) {
        struct lm_node *node = nodes->pdata[i];
        if (!fs->stopping)
            node->ops->forget_expired(fs, node, &expired);
        lm_node_release(fs, node, 1);
    }
    const char *name = lm_dataset_name(dataset);
    if (!after && !fs->stopping)
        fuse_lowlevel_notify_inval_entry(fs->session, FUSE_ROOT_ID, name, strlen(name));
}
