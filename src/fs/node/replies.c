#include "fs/node/replies.h"

#include <errno.h>
#include <string.h>

enum {
    PREFERRED_IO_BYTES = 128 * 1024
};

static const char attribute_prefix[] = "user.lakemount.";

static int get_status(struct lm_fs_request *request, struct lm_node *node, struct stat *status)
{
    const struct lm_fs_options *options = &request->fs->options;
    *status = (struct stat){.st_nlink = 1,
                            .st_uid = options->uid,
                            .st_gid = options->gid,
                            .st_blksize = PREFERRED_IO_BYTES};
    lm_status_set_time(status, options->context.started_ms);
    int failure = node->ops->getattr(request, node, status);
    if (status->st_ino == 0) {
        status->st_ino = lm_inode_number(node->hash);
        status->st_blocks = status->st_size / 512 + (status->st_size % 512 != 0);
    }
    return failure;
}

int lm_child_entry(struct lm_fs_request *request, const struct lm_child *child,
                   struct fuse_entry_param *entry)
{
    *entry =
        (struct fuse_entry_param){.ino = (uintptr_t)child->node, .entry_timeout = child->seconds};
    if (!child->node)
        return 0;
    entry->attr_timeout = lm_node_is_pending(child->node) ? 0 : child->node->ops->attribute_seconds;
    int failure = get_status(request, child->node, &entry->attr);
    if (failure)
        lm_node_release(request->fs, child->node, 1);
    return failure;
}

void lm_reply_child(struct lm_fs_request *request, int failure, const struct lm_child *child)
{
    struct fuse_entry_param entry;
    if (failure || (failure = lm_child_entry(request, child, &entry)))
        fuse_reply_err(request->fuse, failure);
    else if (fuse_reply_entry(request->fuse, &entry) != 0)
        lm_node_release(request->fs, child->node, 1);
}

void lm_reply_status(struct lm_fs_request *request, int failure, struct lm_node *node)
{
    struct stat status;
    if (failure || (failure = get_status(request, node, &status)))
        fuse_reply_err(request->fuse, failure);
    else
        fuse_reply_attr(request->fuse, &status, node->ops->attribute_seconds);
}

struct page {
    char *bytes;
    size_t size;
    size_t used;
    bool with_nodes;
    GPtrArray *nodes; /* whose references pass to the kernel with the reply */
};

/* False if the page is full. */
static bool add_to_page(struct lm_fs_request *request, struct page *page,
                        struct lm_listed_child *listed, off_t next)
{
    struct fuse_entry_param entry = {0};
    if (!listed->child.node || lm_child_entry(request, &listed->child, &entry) != 0) {
        listed->child.node = NULL;
        entry =
            (struct fuse_entry_param){.attr = {.st_mode = listed->type, .st_ino = listed->inode}};
    }
    char *at = page->bytes + page->used;
    size_t room = page->size - page->used;
    size_t needed =
        page->with_nodes
            ? fuse_add_direntry_plus(request->fuse, at, room, listed->name, &entry, next)
            : fuse_add_direntry(request->fuse, at, room, listed->name, &entry.attr, next);
    if (needed <= room && page->with_nodes)
        g_ptr_array_add(page->nodes, listed->child.node);
    else
        lm_node_release(request->fs, listed->child.node, 1);
    page->used += needed <= room ? needed : 0;
    return needed <= room;
}

void lm_reply_listing(struct lm_fs_request *request, struct lm_node *node, struct lm_handle *handle,
                      size_t size, off_t offset, bool with_nodes)
{
    int failure =
        offset == 0 && handle->ops->rewind ? handle->ops->rewind(request, node, handle) : 0;
    if (failure) {
        fuse_reply_err(request->fuse, failure);
        return;
    }
    g_autofree char *bytes = g_malloc(size);
    g_autoptr(GPtrArray) nodes = g_ptr_array_new();
    struct page page = {bytes, size, 0, with_nodes, nodes};
    for (off_t position = offset;; position++) {
        struct lm_listed_child listed = {.inode = FUSE_ROOT_ID};
        if (position < 2) {
            listed.name = position == 0 ? "." : "..";
            listed.type = S_IFDIR;
            listed.inode = position == 0 ? lm_inode_number(node->hash) : FUSE_ROOT_ID;
        } else if (!handle->ops->child_at(request, handle, (size_t)position - 2, &listed)) {
            break;
        }
        if (!add_to_page(request, &page, &listed, position + 1))
            break;
    }
    if (fuse_reply_buf(request->fuse, bytes, page.used) == 0)
        return;
    for (guint i = 0; i < nodes->len; i++)
        lm_node_release(request->fs, nodes->pdata[i], 1);
}

static GHashTable *describe(struct lm_fs_request *request, struct lm_node *node)
{
    GHashTable *attributes = lm_properties_new();
    if (node->ops->describe)
        node->ops->describe(request, node, attributes);
    return attributes;
}

static void reply_value(fuse_req_t fuse, size_t room, const char *bytes, size_t length)
{
    if (room == 0)
        fuse_reply_xattr(fuse, length);
    else if (length > room)
        fuse_reply_err(fuse, ERANGE);
    else
        fuse_reply_buf(fuse, bytes, length);
}

void lm_reply_attribute(struct lm_fs_request *request, struct lm_node *node, const char *name,
                        size_t room)
{
    /* Told ENODATA, ls -l would ask again about every file's label and ACL. */
    if (!g_str_has_prefix(name, "user.")) {
        fuse_reply_err(request->fuse, EOPNOTSUPP);
        return;
    }
    g_autoptr(GHashTable) attributes = describe(request, node);
    const char *value = g_str_has_prefix(name, attribute_prefix)
                            ? g_hash_table_lookup(attributes, name + strlen(attribute_prefix))
                            : NULL;
    if (value)
        reply_value(request->fuse, room, value, strlen(value));
    else
        fuse_reply_err(request->fuse, ENODATA);
}

void lm_reply_attribute_names(struct lm_fs_request *request, struct lm_node *node, size_t room)
{
    g_autoptr(GHashTable) attributes = describe(request, node);
    g_autoptr(GString) names = g_string_new(NULL);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, attributes);
    for (void *name = NULL; g_hash_table_iter_next(&iterator, &name, NULL);)
        g_string_append_c(g_string_append(g_string_append(names, attribute_prefix), name), '\0');
    reply_value(request->fuse, room, names->str, names->len);
}
