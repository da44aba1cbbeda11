/* .lakemount/query, through which commands reach the daemon. Like control, a node per lookup. */
#include "fs/nodes.h"

struct query_handle {
    struct lm_handle handle;
    struct lm_query *query;
};

static int query_read(G_GNUC_UNUSED struct lm_fs_request *request, struct lm_handle *handle,
                      char *buffer, size_t *size, G_GNUC_UNUSED off_t offset)
{
    *size = lm_query_read(((struct query_handle *)handle)->query, buffer, *size);
    return 0;
}

// NOLINTNEXTLINE(readability-non-const-parameter): the signature is the table's
static int query_write(struct lm_fs_request *request, struct lm_handle *handle, const char *bytes,
                       size_t *size, G_GNUC_UNUSED off_t offset)
{
    return lm_query_write(((struct query_handle *)handle)->query, &request->caller, bytes, *size);
}

static void query_release(G_GNUC_UNUSED struct lm_fs *fs, struct lm_handle *handle)
{
    lm_query_close(((struct query_handle *)handle)->query);
    g_free(handle);
}

static int query_open(struct lm_fs_request *request, G_GNUC_UNUSED struct lm_node *node,
                      struct fuse_file_info *info, struct lm_handle **handle)
{
    static const struct lm_handle_ops ops = {
        .read = query_read, .write = query_write, .release = query_release};
    struct query_handle opened = {{.ops = &ops}, lm_query_open(&request->fs->options.context)};
    *handle = g_memdup2(&opened, sizeof opened);
    info->direct_io = 1;
    return 0;
}

/* Whoever may read the mount may ask. */
static int query_getattr(struct lm_fs_request *request, G_GNUC_UNUSED struct lm_node *node,
                         struct stat *status)
{
    mode_t readable = lm_read_only_mode(request->fs, S_IFREG);
    status->st_mode = readable | (readable & 0444) >> 1;
    return 0;
}

struct lm_node *lm_query_file_new(struct lm_fs *fs, const struct lm_node *parent)
{
    static const struct lm_node_ops ops = {
        .size = sizeof(struct lm_fixed_node),
        .getattr = query_getattr,
        .setattr = lm_ignore_truncation,
        .open = query_open,
    };
    return lm_fixed_new(fs, &ops, parent, "query", NULL, 0);
}
