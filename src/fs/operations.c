/* The FUSE callbacks. Each decodes, calls the node or handle, and replies exactly once. */
#include <errno.h>
#include <string.h>
#include <sys/statvfs.h>

#include "fs/node/parked.h"
#include "fs/node/replies.h"
#include "fs/nodes.h"

enum {
    MOST_BACKGROUND_REQUESTS = 1024
};

static bool is_abandoned(void *request)
{
    return lm_fs_request_abandoned(request);
}

static void begin_request(struct lm_fs_request *request, fuse_req_t fuse)
{
    const struct fuse_ctx *context = fuse_req_ctx(fuse);
    *request = (struct lm_fs_request){
        fuse_req_userdata(fuse), fuse, {context->uid, context->gid, context->pid}};
    request->fs->unanswered++;
    lm_cancel_swap((struct lm_cancel){is_abandoned, request});
}

static void end_request(struct lm_fs_request *request)
{
    lm_cancel_swap((struct lm_cancel){0});
    request->fs->unanswered--;
}

#define REQUEST(name, fuse)                                                                        \
    __attribute__((cleanup(end_request))) struct lm_fs_request name;                               \
    begin_request(&(name), fuse)

static struct lm_node *node_of(const struct lm_fs *fs, fuse_ino_t id)
{
    return id == FUSE_ROOT_ID
               ? fs->root
               : (struct lm_node *)(uintptr_t)id; // NOLINT(performance-no-int-to-ptr)
}

static struct lm_handle *handle_of(const struct fuse_file_info *info)
{
    return info ? (struct lm_handle *)(uintptr_t)info->fh
                : NULL; // NOLINT(performance-no-int-to-ptr)
}

static void register_handle(struct lm_fs *fs, struct lm_handle *handle, struct fuse_file_info *info)
{
    LM_LOCKED(&fs->handles_lock);
    handle->link = (GList){.data = handle};
    g_queue_push_tail_link(&fs->handles, &handle->link);
    info->fh = (uintptr_t)handle;
}

static void close_handle(struct lm_fs *fs, struct lm_handle *handle)
{
    {
        LM_LOCKED(&fs->handles_lock);
        g_queue_unlink(&fs->handles, &handle->link);
    }
    handle->ops->release(fs, handle);
}

void lm_handles_destroy(struct lm_fs *fs)
{
    while (fs->handles.head)
        close_handle(fs, fs->handles.head->data);
}

static void on_init(void *context, struct fuse_conn_info *connection)
{
    const struct lm_fs *fs = context;
    /* Always list with attributes, and keep pages: nothing that is cached changes behind the
     * kernel. */
    connection->want &= ~(unsigned)(FUSE_CAP_READDIRPLUS_AUTO | FUSE_CAP_AUTO_INVAL_DATA |
                                    FUSE_CAP_SPLICE_READ | FUSE_CAP_HANDLE_KILLPRIV);
    connection->want |= connection->capable & (FUSE_CAP_READDIRPLUS | FUSE_CAP_PARALLEL_DIROPS);
    connection->max_background = MOST_BACKGROUND_REQUESTS;
    connection->congestion_threshold = MOST_BACKGROUND_REQUESTS;
    connection->max_read = fs->options.max_read;
}

static void on_lookup(fuse_req_t fuse, fuse_ino_t parent, const char *name)
{
    REQUEST(request, fuse);
    struct lm_node *node = node_of(request.fs, parent);
    struct lm_child child = {0};
    int failure =
        strlen(name) > NAME_MAX ? ENAMETOOLONG : lm_fs_request_lookup(&request, node, name, &child);
    lm_reply_child(&request, failure, &child);
}

static void on_forget_many(fuse_req_t fuse, size_t count, struct fuse_forget_data *forgotten)
{
    struct lm_fs *fs = fuse_req_userdata(fuse);
    for (size_t i = 0; i < count; i++) {
        if (forgotten[i].ino != FUSE_ROOT_ID)
            lm_node_release(fs, node_of(fs, forgotten[i].ino), forgotten[i].nlookup);
    }
    fuse_reply_none(fuse);
}

static void on_forget(fuse_req_t fuse, fuse_ino_t id, uint64_t lookups)
{
    on_forget_many(fuse, 1, &(struct fuse_forget_data){id, lookups});
}

static void park_for_attributes(struct lm_fs_request *request, struct lm_node *node,
                                const struct fuse_file_info *info,
                                void (*resume)(struct lm_parked_request *parked, int failure))
{
    struct lm_parked_request *parked = lm_park(request);
    parked->node = node;
    parked->resume = resume;
    if (info)
        parked->info = *info;
    node->ops->wait(parked);
}

static void resume_getattr(struct lm_parked_request *parked, int failure)
{
    lm_reply_status(&parked->request, failure, parked->node);
}

static void on_getattr(fuse_req_t fuse, fuse_ino_t id, struct fuse_file_info *info)
{
    REQUEST(request, fuse);
    struct lm_node *node = node_of(request.fs, id);
    if (lm_node_is_pending(node))
        park_for_attributes(&request, node, info, resume_getattr);
    else
        lm_reply_status(&request, 0, node);
}

static void on_setattr(fuse_req_t fuse, fuse_ino_t id, struct stat *wanted, int fields,
                       struct fuse_file_info *info)
{
    REQUEST(request, fuse);
    struct lm_node *node = node_of(request.fs, id);
    int failure = node->ops->setattr
                      ? node->ops->setattr(&request, node, wanted, fields, handle_of(info))
                      : lm_refuse_change();
    lm_reply_status(&request, failure, node);
}

static void on_readlink(fuse_req_t fuse, fuse_ino_t id)
{
    REQUEST(request, fuse);
    struct lm_node *node = node_of(request.fs, id);
    g_autoptr(GString) target = g_string_new(NULL);
    int failure = node->ops->readlink ? node->ops->readlink(&request, node, target) : EINVAL;
    if (failure)
        fuse_reply_err(fuse, failure);
    else
        fuse_reply_readlink(fuse, target->str);
}

static void on_mknod(fuse_req_t fuse, fuse_ino_t parent, const char *name, mode_t mode,
                     G_GNUC_UNUSED dev_t device)
{
    REQUEST(request, fuse);
    struct lm_node *node = node_of(request.fs, parent);
    struct lm_child child = {0};
    int failure = node->ops->make ? node->ops->make(&request, node, name, mode, &child, NULL, NULL)
                                  : lm_refuse_change();
    lm_reply_child(&request, failure, &child);
}

static void on_mkdir(fuse_req_t fuse, fuse_ino_t parent, const char *name, mode_t mode)
{
    on_mknod(fuse, parent, name, S_IFDIR | (mode & 07777), 0);
}

static void on_symlink(fuse_req_t fuse, G_GNUC_UNUSED const char *target, fuse_ino_t parent,
                       const char *name)
{
    on_mknod(fuse, parent, name, S_IFLNK, 0);
}

static void on_create(fuse_req_t fuse, fuse_ino_t parent, const char *name, mode_t mode,
                      struct fuse_file_info *info)
{
    REQUEST(request, fuse);
    struct lm_node *node = node_of(request.fs, parent);
    struct lm_child child = {0};
    struct lm_handle *handle = NULL;
    int failure = node->ops->make
                      ? node->ops->make(&request, node, name, mode, &child, info, &handle)
                      : lm_refuse_change();
    if (failure) {
        fuse_reply_err(fuse, failure);
        return;
    }
    register_handle(request.fs, handle, info);
    struct fuse_entry_param entry;
    failure = lm_child_entry(&request, &child, &entry);
    if (failure) {
        close_handle(request.fs, handle);
        fuse_reply_err(fuse, failure);
    } else if (fuse_reply_create(fuse, &entry, info) != 0) {
        close_handle(request.fs, handle);
        lm_node_release(request.fs, child.node, 1);
    }
}

static void remove_child(fuse_req_t fuse, fuse_ino_t parent, const char *name, bool is_directory)
{
    REQUEST(request, fuse);
    struct lm_node *node = node_of(request.fs, parent);
    fuse_reply_err(fuse, node->ops->remove ? node->ops->remove(&request, node, name, is_directory)
                                           : lm_refuse_change());
}

static void on_unlink(fuse_req_t fuse, fuse_ino_t parent, const char *name)
{
    remove_child(fuse, parent, name, false);
}

static void on_rmdir(fuse_req_t fuse, fuse_ino_t parent, const char *name)
{
    remove_child(fuse, parent, name, true);
}

static void on_rename(fuse_req_t fuse, fuse_ino_t parent, const char *name, fuse_ino_t new_parent,
                      const char *new_name, unsigned flags)
{
    REQUEST(request, fuse);
    struct lm_node *node = node_of(request.fs, parent);
    struct lm_node *target = node_of(request.fs, new_parent);
    if (node == request.fs->root) {
        fuse_reply_err(fuse, lm_root_refuse_rename(name, new_name));
        return;
    }
    bool possible = node->ops->rename && target->ops->rename;
    fuse_reply_err(fuse, possible ? node->ops->rename(&request, node, name, target, new_name, flags)
                                  : lm_refuse_change());
}

static void on_link(fuse_req_t fuse, fuse_ino_t id, fuse_ino_t parent, const char *name)
{
    REQUEST(request, fuse);
    struct lm_node *node = node_of(request.fs, parent);
    struct lm_child child = {0};
    int failure = node->ops->link
                      ? node->ops->link(&request, node, name, node_of(request.fs, id), &child)
                      : lm_refuse_change();
    lm_reply_child(&request, failure, &child);
}

static void open_node(struct lm_fs_request *request, struct lm_node *node,
                      struct fuse_file_info *info)
{
    struct lm_handle *handle = NULL;
    int failure = node->ops->open ? node->ops->open(request, node, info, &handle) : EINVAL;
    if (failure) {
        fuse_reply_err(request->fuse, failure);
        return;
    }
    register_handle(request->fs, handle, info);
    if (fuse_reply_open(request->fuse, info) != 0)
        close_handle(request->fs, handle);
}

static void resume_open(struct lm_parked_request *parked, int failure)
{
    if (failure)
        fuse_reply_err(parked->request.fuse, failure);
    else
        open_node(&parked->request, parked->node, &parked->info);
}

static void on_open(fuse_req_t fuse, fuse_ino_t id, struct fuse_file_info *info)
{
    REQUEST(request, fuse);
    struct lm_node *node = node_of(request.fs, id);
    if (lm_node_is_pending(node))
        park_for_attributes(&request, node, info, resume_open);
    else
        open_node(&request, node, info);
}

static void on_release(fuse_req_t fuse, G_GNUC_UNUSED fuse_ino_t id, struct fuse_file_info *info)
{
    close_handle(fuse_req_userdata(fuse), handle_of(info));
    fuse_reply_err(fuse, 0);
}

static void on_read(fuse_req_t fuse, G_GNUC_UNUSED fuse_ino_t id, size_t size, off_t offset,
                    struct fuse_file_info *info)
{
    REQUEST(request, fuse);
    struct lm_handle *handle = handle_of(info);
    if (handle->ops->read_later) {
        handle->ops->read_later(&request, handle, size, offset);
        return;
    }
    g_autofree char *buffer = g_malloc(size);
    int failure = handle->ops->read(&request, handle, buffer, &size, offset);
    if (failure)
        fuse_reply_err(fuse, failure);
    else
        fuse_reply_buf(fuse, buffer, size);
}

static void on_write(fuse_req_t fuse, G_GNUC_UNUSED fuse_ino_t id, const char *bytes, size_t size,
                     off_t offset, struct fuse_file_info *info)
{
    REQUEST(request, fuse);
    struct lm_handle *handle = handle_of(info);
    int failure = handle->ops->write ? handle->ops->write(&request, handle, bytes, &size, offset)
                                     : lm_refuse_change();
    if (failure)
        fuse_reply_err(fuse, failure);
    else
        fuse_reply_write(fuse, size);
}

static void on_fsync(fuse_req_t fuse, G_GNUC_UNUSED fuse_ino_t id, G_GNUC_UNUSED int data_only,
                     struct fuse_file_info *info)
{
    struct lm_handle *handle = handle_of(info);
    fuse_reply_err(fuse, handle->ops->sync ? handle->ops->sync(handle) : 0);
}

static void on_fallocate(fuse_req_t fuse, G_GNUC_UNUSED fuse_ino_t id, int mode, off_t offset,
                         off_t length, struct fuse_file_info *info)
{
    struct lm_handle *handle = handle_of(info);
    fuse_reply_err(fuse, handle->ops->allocate ? handle->ops->allocate(handle, mode, offset, length)
                                               : EOPNOTSUPP);
}

static void list_directory(fuse_req_t fuse, fuse_ino_t id, size_t size, off_t offset,
                           struct fuse_file_info *info, bool with_nodes)
{
    REQUEST(request, fuse);
    lm_reply_listing(&request, node_of(request.fs, id), handle_of(info), size, offset, with_nodes);
}

static void on_readdir(fuse_req_t fuse, fuse_ino_t id, size_t size, off_t offset,
                       struct fuse_file_info *info)
{
    list_directory(fuse, id, size, offset, info, false);
}

static void on_readdirplus(fuse_req_t fuse, fuse_ino_t id, size_t size, off_t offset,
                           struct fuse_file_info *info)
{
    list_directory(fuse, id, size, offset, info, true);
}

/* What can be written is what fits in the state directory. */
static void on_statfs(fuse_req_t fuse, G_GNUC_UNUSED fuse_ino_t id)
{
    const struct lm_fs *fs = fuse_req_userdata(fuse);
    struct statvfs status;
    if (!fs->options.state_directory || statvfs(fs->options.state_directory, &status) != 0)
        status = (struct statvfs){.f_bsize = 4096, .f_frsize = 4096, .f_namemax = NAME_MAX};
    fuse_reply_statfs(fuse, &status);
}

static void on_getxattr(fuse_req_t fuse, fuse_ino_t id, const char *name, size_t room)
{
    REQUEST(request, fuse);
    lm_reply_attribute(&request, node_of(request.fs, id), name, room);
}

static void on_listxattr(fuse_req_t fuse, fuse_ino_t id, size_t room)
{
    REQUEST(request, fuse);
    lm_reply_attribute_names(&request, node_of(request.fs, id), room);
}

const struct fuse_lowlevel_ops lm_fuse_operations = {
    .init = on_init,
    .lookup = on_lookup,
    .forget = on_forget,
    .forget_multi = on_forget_many,
    .getattr = on_getattr,
    .setattr = on_setattr,
    .readlink = on_readlink,
    .mknod = on_mknod,
    .mkdir = on_mkdir,
    .symlink = on_symlink,
    .create = on_create,
    .unlink = on_unlink,
    .rmdir = on_rmdir,
    .rename = on_rename,
    .link = on_link,
    .open = on_open,
    .opendir = on_open,
    .release = on_release,
    .releasedir = on_release,
    .read = on_read,
    .write = on_write,
    .fsync = on_fsync,
    .fsyncdir = on_fsync,
    .fallocate = on_fallocate,
    .readdir = on_readdir,
    .readdirplus = on_readdirplus,
    .statfs = on_statfs,
    .getxattr = on_getxattr,
    .listxattr = on_listxattr,
};
