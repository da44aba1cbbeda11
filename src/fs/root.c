/* The mount's top directory: the datasets, and .lakemount. */
#include <errno.h>
#include <unistd.h>

#include "fs/node/listing.h"
#include "fs/nodes.h"
#include "lakemount/base/log.h"

static const char about_name[] = ".lakemount";

static struct lm_child dataset_child(struct lm_fs *fs, struct lm_dataset *dataset)
{
    double seconds = (double)MIN(fs->lake_options->refresh_ms, 1000) / 1000;
    return (struct lm_child){lm_dataset_directory_new(fs, dataset), seconds};
}

/* One owner and one group can't describe both readers and writers, so mkdir checks for itself. */
static int root_getattr(struct lm_fs_request *request, G_GNUC_UNUSED struct lm_node *node,
                        struct stat *status)
{
    const struct lm_fs_options *options = &request->fs->options;
    status->st_mode = lm_read_only_mode(request->fs, S_IFDIR);
    if (!options->state_directory)
        return 0;
    status->st_mode |= S_IWUSR;
    if (options->has_writers && (status->st_mode & S_IXOTH)) {
        status->st_gid = options->writers;
        status->st_mode |= S_IRWXG;
    } else if (options->has_writers && (status->st_mode & S_IXGRP)) {
        status->st_mode |= S_IWGRP;
    }
    return 0;
}

static int root_lookup(struct lm_fs_request *request, G_GNUC_UNUSED struct lm_node *node,
                       const char *name, struct lm_child *child)
{
    if (g_str_equal(name, about_name)) {
        *child = (struct lm_child){lm_about_directory_new(request->fs), LM_FOREVER};
        return 0;
    }
    struct lm_dataset *dataset = NULL;
    struct lm_error err;
    if (lm_lake_find(request->fs->options.context.lake, name, &dataset, &err) != LM_OK)
        return err.code == LM_NOT_FOUND ? ENOENT : lm_read_failure(&err);
    *child = dataset_child(request->fs, dataset);
    return 0;
}

static int root_open(struct lm_fs_request *request, struct lm_node *node,
                     G_GNUC_UNUSED struct fuse_file_info *info, struct lm_handle **handle)
{
    g_autoptr(GPtrArray) datasets = NULL;
    struct lm_error err;
    if (lm_lake_list(request->fs->options.context.lake, &datasets, &err) != LM_OK)
        return lm_read_failure(&err);
    *handle = lm_listing_of(request, node, (const char *const[]){about_name, NULL});
    for (guint i = 0; i < datasets->len; i++)
        lm_listing_add(*handle, lm_dataset_name(datasets->pdata[i]),
                       dataset_child(request->fs, datasets->pdata[i]));
    return 0;
}

static int root_make(struct lm_fs_request *request, G_GNUC_UNUSED struct lm_node *node,
                     const char *name, mode_t mode, struct lm_child *child,
                     G_GNUC_UNUSED struct fuse_file_info *info,
                     G_GNUC_UNUSED struct lm_handle **handle)
{
    if (!S_ISDIR(mode))
        return lm_refuse_change();
    if (!lm_fs_request_may_write(request))
        return EACCES;
    struct lm_dataset *dataset = NULL;
    struct lm_error err;
    if (lm_publisher_add_dataset(request->fs->options.context.publisher, name, &dataset, &err) !=
        LM_OK)
        return lm_write_failure(&err);
    *child = dataset_child(request->fs, dataset);
    return 0;
}

static int root_remove(struct lm_fs_request *request, G_GNUC_UNUSED struct lm_node *node,
                       const char *name, G_GNUC_UNUSED bool is_directory)
{
    const struct lm_query_context *context = &request->fs->options.context;
    if (g_str_equal(name, about_name))
        return lm_refuse_change();
    if (!lm_fs_request_may_write(request))
        return EACCES;
    struct lm_dataset *dataset = NULL;
    struct lm_error err;
    if (lm_lake_find(context->lake, name, &dataset, &err) == LM_OK &&
        lm_publisher_remove_dataset(context->publisher, dataset, &err) == LM_OK)
        return 0;
    if (err.code != LM_EXISTS)
        return lm_write_failure(&err);
    lm_log(LM_WARNING, "rmdir was refused: %s", err.text);
    return ENOTEMPTY;
}

int lm_root_refuse_rename(const char *name, const char *new_name)
{
    if (g_str_equal(name, about_name))
        return lm_refuse_change();
    lm_log(LM_WARNING,
           "mv of a dataset was refused; to rename it, run: lakemount rename MOUNTPOINT/%s %s",
           name, new_name);
    return EROFS;
}

struct lm_node *lm_root_new(struct lm_fs *fs)
{
    static const struct lm_node_ops ops = {
        .size = sizeof(struct lm_fixed_node),
        .attribute_seconds = LM_FOREVER,
        .getattr = root_getattr,
        .lookup = root_lookup,
        .open = root_open,
        .make = root_make,
        .remove = root_remove,
    };
    return lm_fixed_new(fs, &ops, NULL, "/", NULL, 0);
}
