/* staging/: a directory per stage. */
#include <errno.h>
#include <stdio.h>

#include "fs/node/listing.h"
#include "fs/staging/known_stages.h"
#include "lakemount/base/log.h"

static struct lm_stage *find_stage(const struct lm_fs_request *request, const struct lm_node *node,
                                   const char *name)
{
    return lm_stage_find(request->fs->options.context.publisher,
                         ((const struct lm_fixed_node *)node)->dataset, name);
}

static struct lm_node *stage_node(struct lm_fs *fs, struct lm_node *staging, struct lm_stage *stage)
{
    lm_known_stages_add(fs->known_stages, (struct lm_fixed_node *)staging, stage);
    return lm_stage_directory_new(fs, stage);
}

static bool is_owner(const struct lm_fs_request *request, const struct lm_stage *stage)
{
    return request->caller.uid == 0 || request->caller.uid == lm_stage_owner(stage).uid;
}

static int staging_getattr(struct lm_fs_request *request, G_GNUC_UNUSED struct lm_node *node,
                           struct stat *status)
{
    lm_status_set_writers(request->fs, status);
    /* Readers may look in, so that find and du meet no error; they see no stage. */
    status->st_mode = S_IFDIR | (request->fs->options.has_writers ? 0775 : 0755);
    return 0;
}

/* The name is never cached, since a publish removes it behind the kernel's back. */
static int staging_lookup(struct lm_fs_request *request, struct lm_node *node, const char *name,
                          struct lm_child *child)
{
    LM_SCOPED struct lm_stage *stage = find_stage(request, node, name);
    if (!stage)
        return ENOENT;
    child->node = stage_node(request->fs, node, stage);
    return 0;
}

static int staging_open(struct lm_fs_request *request, struct lm_node *node,
                        G_GNUC_UNUSED struct fuse_file_info *info, struct lm_handle **handle)
{
    g_autoptr(GPtrArray) stages = lm_stage_list(request->fs->options.context.publisher,
                                                ((struct lm_fixed_node *)node)->dataset);
    *handle = lm_listing_new();
    for (guint i = 0; i < stages->len; i++) {
        g_autofree char *name = lm_stage_name(stages->pdata[i]);
        struct stat status;
        if (is_owner(request, stages->pdata[i]) &&
            stat(lm_stage_files(stages->pdata[i]), &status) == 0)
            lm_listing_add_name(*handle, name, S_IFDIR, status.st_ino);
    }
    return 0;
}

static int staging_make(struct lm_fs_request *request, struct lm_node *node, const char *name,
                        mode_t mode, struct lm_child *child,
                        G_GNUC_UNUSED struct fuse_file_info *info,
                        G_GNUC_UNUSED struct lm_handle **handle)
{
    if (!S_ISDIR(mode)) {
        lm_log(LM_WARNING,
               "staging/ holds only stages; make one with mkdir, and put the files in it");
        return EPERM;
    }
    LM_SCOPED struct lm_stage *stage = NULL;
    struct lm_error err;
    if (lm_stage_create(request->fs->options.context.publisher,
                        ((struct lm_fixed_node *)node)->dataset, name, &request->caller, &stage,
                        &err) != LM_OK)
        return lm_write_failure(&err);
    child->node = stage_node(request->fs, node, stage);
    return 0;
}

static int staging_remove(struct lm_fs_request *request, struct lm_node *node, const char *name,
                          G_GNUC_UNUSED bool is_directory)
{
    LM_SCOPED struct lm_stage *stage = find_stage(request, node, name);
    if (!stage)
        return ENOENT;
    if (!is_owner(request, stage))
        return EACCES;
    struct lm_error err;
    if (lm_stage_remove(stage, &request->caller, &err) != LM_OK)
        return err.code == LM_EXISTS ? ENOTEMPTY : lm_write_failure(&err);
    return 0;
}

static int staging_rename(struct lm_fs_request *request, struct lm_node *node, const char *name,
                          struct lm_node *new_parent, const char *new_name, unsigned flags)
{
    if (new_parent != node)
        return EXDEV;
    if (flags & ~(unsigned)RENAME_NOREPLACE)
        return EINVAL;
    LM_SCOPED struct lm_stage *stage = find_stage(request, node, name);
    if (!stage)
        return ENOENT;
    if (!is_owner(request, stage))
        return EACCES;
    struct lm_error err;
    return lm_stage_rename(stage, new_name, &err) == LM_OK ? 0 : lm_write_failure(&err);
}

struct lm_node *lm_staging_directory_new(struct lm_fs *fs, const struct lm_fixed_node *parent)
{
    static const struct lm_node_ops ops = {
        .size = sizeof(struct lm_fixed_node),
        .attribute_seconds = LM_FOREVER,
        .same = lm_fixed_same,
        .getattr = staging_getattr,
        .lookup = staging_lookup,
        .open = staging_open,
        .make = staging_make,
        .remove = staging_remove,
        .rename = staging_rename,
    };
    return lm_fixed_new(fs, &ops, &parent->node, "staging", parent->dataset, 0);
}
