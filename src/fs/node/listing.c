#include "fs/node/listing.h"

struct listing {
    struct lm_handle handle;
    GArray *children; /* of lm_listed_child, which own their names and nodes */
    bool was_read;
};

static bool child_at(struct lm_fs_request *request, struct lm_handle *handle, size_t index,
                     struct lm_listed_child *listed)
{
    GArray *children = ((struct listing *)handle)->children;
    if (index >= children->len)
        return false;
    *listed = g_array_index(children, struct lm_listed_child, index);
    if (listed->child.node)
        lm_node_hold(request->fs, listed->child.node);
    return true;
}

static void release(struct lm_fs *fs, struct lm_handle *handle)
{
    GArray *children = ((struct listing *)handle)->children;
    for (guint i = 0; i < children->len; i++) {
        struct lm_listed_child *listed = &g_array_index(children, struct lm_listed_child, i);
        lm_node_release(fs, listed->child.node, 1);
        g_free((char *)listed->name);
    }
    g_array_unref(children);
    g_free(handle);
}

static int rewind_listing(struct lm_fs_request *request, struct lm_node *node,
                          struct lm_handle *handle)
{
    struct listing *listing = (struct listing *)handle;
    if (!listing->was_read) {
        listing->was_read = true;
        return 0;
    }
    struct lm_handle *fresh = NULL;
    int failure = node->ops->open(request, node, &(struct fuse_file_info){0}, &fresh);
    if (failure)
        return failure;
    GArray *before = listing->children;
    listing->children = ((struct listing *)fresh)->children;
    ((struct listing *)fresh)->children = before;
    release(request->fs, fresh);
    return 0;
}

struct lm_handle *lm_listing_new(void)
{
    static const struct lm_handle_ops ops = {
        .rewind = rewind_listing, .child_at = child_at, .release = release};
    struct listing *listing = g_new0(struct listing, 1);
    listing->handle.ops = &ops;
    listing->children = g_array_new(FALSE, FALSE, sizeof(struct lm_listed_child));
    return &listing->handle;
}

void lm_listing_add(struct lm_handle *listing, const char *name, struct lm_child child)
{
    struct lm_listed_child listed = {.name = g_strdup(name), .child = child, .inode = FUSE_ROOT_ID};
    g_array_append_val(((struct listing *)listing)->children, listed);
}

void lm_listing_add_name(struct lm_handle *listing, const char *name, mode_t type, uint64_t inode)
{
    struct lm_listed_child listed = {.name = g_strdup(name), .type = type, .inode = inode};
    g_array_append_val(((struct listing *)listing)->children, listed);
}

struct lm_handle *lm_listing_of(struct lm_fs_request *request, struct lm_node *node,
                                const char *const *names)
{
    struct lm_handle *listing = lm_listing_new();
    for (; *names; names++) {
        struct lm_child child = {0};
        if (node->ops->lookup(request, node, *names, &child) == 0 && child.node)
            lm_listing_add(listing, *names, child);
    }
    return listing;
}
