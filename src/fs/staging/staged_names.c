/* Naming in a stage: lookup, create, remove, rename and link. */
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "fs/staging/staged.h"
#include "lakemount/base/file.h"
#include "lakemount/base/log.h"

/* Every change passes through the kernel, so names can be kept; a finished stage is cut off at its
 * top. */
static const double name_seconds = 1;

static void unlock_names(struct lm_fs **fs)
{
    pthread_rwlock_unlock(&(*fs)->staged_names);
}

#define NAMES_LOCKED(fs, kind)                                                                     \
    __attribute__((cleanup(unlock_names))) struct lm_fs *names_owner = (fs);                       \
    pthread_rwlock_##kind(&names_owner->staged_names)

static void end_change(struct lm_stage **stage)
{
    lm_stage_end_write(*stage);
}

/* Returns EBUSY or ENOENT from the calling function, or holds off a publish until the block ends.
 */
#define CHANGING(staged)                                                                           \
    int refusal = lm_stage_begin_write((staged)->stage);                                           \
    if (refusal)                                                                                   \
        return refusal;                                                                            \
    __attribute__((cleanup(end_change), unused)) struct lm_stage *changing = (staged)->stage

static int child_at_path(struct lm_fs *fs, struct lm_staged *parent, const char *name,
                         const char *path, struct lm_child *child)
{
    struct stat status;
    if (lstat(path, &status) != 0)
        return errno;
    *child =
        (struct lm_child){&lm_staged_child(fs, parent, name, status.st_ino)->node, name_seconds};
    return 0;
}

static int staged_getattr(struct lm_fs_request *request, struct lm_node *node, struct stat *status)
{
    const struct lm_staged *staged = (struct lm_staged *)node;
    NAMES_LOCKED(request->fs, rdlock);
    g_autofree char *path = lm_staged_own_path(staged);
    blksize_t preferred_size = status->st_blksize;
    if (stat(path, status) != 0)
        return errno;
    status->st_mode &= ~(mode_t)LM_STAGE_LOST_WRITE;
    struct lm_caller owner = lm_stage_owner(staged->stage);
    status->st_uid = owner.uid;
    status->st_gid = owner.gid;
    status->st_blksize = preferred_size;
    if (staged->is_top)
        status->st_mode = S_IFDIR | 0700;
    return 0;
}

static int staged_lookup(struct lm_fs_request *request, struct lm_node *node, const char *name,
                         struct lm_child *child)
{
    struct lm_staged *parent = (struct lm_staged *)node;
    NAMES_LOCKED(request->fs, rdlock);
    g_autofree char *path = lm_staged_path(parent, name);
    return path ? child_at_path(request->fs, parent, name, path, child) : ENOENT;
}

static int staged_open(struct lm_fs_request *request, struct lm_node *node,
                       struct fuse_file_info *info, struct lm_handle **handle)
{
    struct lm_staged *staged = (struct lm_staged *)node;
    int failure;
    {
        NAMES_LOCKED(request->fs, rdlock);
        g_autofree char *path = lm_staged_own_path(staged);
        struct stat status;
        if (stat(path, &status) != 0)
            return errno;
        if (S_ISDIR(status.st_mode))
            return lm_staged_open_directory(path, handle);
        failure = lm_staged_open_file(staged, path, info->flags & ~(O_CREAT | O_EXCL), 0, handle);
    }
    return failure ? failure : lm_staged_tie_file(request->fs, staged, *handle, false);
}

static int staged_setattr(struct lm_fs_request *request, struct lm_node *node,
                          const struct stat *wanted, int fields, struct lm_handle *handle)
{
    struct lm_staged *staged = (struct lm_staged *)node;
    CHANGING(staged);
    NAMES_LOCKED(request->fs, rdlock);
    return lm_staged_set_attributes(staged, wanted, fields, handle);
}

static int make_unopened(const char *path, mode_t mode)
{
    int failed = S_ISDIR(mode) ? mkdir(path, 0700) : mknod(path, S_IFREG | 0600, 0);
    /* The kernel has applied the caller's umask, and ours must not add to it. */
    return failed || chmod(path, lm_staged_mode(mode)) != 0 ? errno : 0;
}

static int staged_make(struct lm_fs_request *request, struct lm_node *node, const char *name,
                       mode_t mode, struct lm_child *child, struct fuse_file_info *info,
                       struct lm_handle **handle)
{
    struct lm_staged *parent = (struct lm_staged *)node;
    if (!S_ISDIR(mode) && !S_ISREG(mode)) {
        lm_log(LM_WARNING,
               "a stage takes no symlinks or devices; copy what a link leads to, as cp -L does");
        return EPERM;
    }
    CHANGING(parent);
    NAMES_LOCKED(request->fs, rdlock);
    g_autofree char *path = lm_staged_path(parent, name);
    if (!path)
        return ENOENT;
    int failure = info ? lm_staged_open_file(parent, path, info->flags | O_CREAT, mode, handle)
                       : make_unopened(path, mode);
    if (failure)
        return failure;
    failure = child_at_path(request->fs, parent, name, path, child);
    if (!info)
        return failure;
    if (failure) {
        (*handle)->ops->release(request->fs, *handle);
        return failure;
    }
    failure = lm_staged_tie_file(request->fs, (struct lm_staged *)child->node, *handle, true);
    if (failure)
        lm_node_release(request->fs, g_steal_pointer(&child->node), 1);
    return failure;
}

/* An open file outlives its name. This descriptor keeps it until the kernel forgets its node. */
static int keep_removed(const char *path)
{
    return open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
}

static int staged_remove(struct lm_fs_request *request, struct lm_node *node, const char *name,
                         bool is_directory)
{
    struct lm_staged *parent = (struct lm_staged *)node;
    CHANGING(parent);
    NAMES_LOCKED(request->fs, wrlock);
    g_autofree char *path = lm_staged_path(parent, name);
    if (!path)
        return ENOENT;
    LM_SCOPED_FD int kept_fd = keep_removed(path);
    struct lm_staged *removed = lm_staged_find(request->fs, parent->stage, path);
    int failure = unlinkat(AT_FDCWD, path, is_directory ? AT_REMOVEDIR : 0) ? errno : 0;
    if (!failure)
        lm_staged_drop_name(request->fs, removed, parent, name, &kept_fd);
    lm_node_release(request->fs, removed, 1);
    return failure;
}

static bool is_in_stage(const struct lm_node *node, const struct lm_stage *stage)
{
    return node->ops == &lm_staged_ops && ((const struct lm_staged *)node)->stage == stage;
}

static int staged_rename(struct lm_fs_request *request, struct lm_node *node, const char *name,
                         struct lm_node *new_parent, const char *new_name, unsigned flags)
{
    struct lm_fs *fs = request->fs;
    struct lm_staged *from = (struct lm_staged *)node;
    /* mv answers EXDEV by copying. */
    if (!is_in_stage(new_parent, from->stage))
        return EXDEV;
    if (flags & ~(unsigned)(RENAME_NOREPLACE | RENAME_EXCHANGE))
        return EINVAL;
    struct lm_staged *to = (struct lm_staged *)new_parent;
    CHANGING(from);
    NAMES_LOCKED(fs, wrlock);
    g_autofree char *path = lm_staged_path(from, name);
    g_autofree char *new_path = lm_staged_path(to, new_name);
    if (!path || !new_path)
        return ENOENT;
    LM_SCOPED_FD int kept_fd = keep_removed(new_path);
    struct lm_staged *moved = lm_staged_find(fs, from->stage, path);
    struct lm_staged *displaced = lm_staged_find(fs, from->stage, new_path);
    int failure = renameat2(AT_FDCWD, path, AT_FDCWD, new_path, flags) ? errno : 0;
    /* Between two links of one file, rename does nothing. */
    if (!failure && moved != displaced) {
        if (flags & RENAME_EXCHANGE)
            lm_staged_add_name(fs, displaced, from, name);
        lm_staged_drop_name(fs, displaced, to, new_name, &kept_fd);
        lm_staged_add_name(fs, moved, to, new_name);
        lm_staged_drop_name(fs, moved, from, name, &kept_fd);
    }
    lm_node_release(fs, moved, 1);
    lm_node_release(fs, displaced, 1);
    return failure;
}

static int staged_link(struct lm_fs_request *request, struct lm_node *node, const char *name,
                       struct lm_node *existing, struct lm_child *child)
{
    struct lm_staged *parent = (struct lm_staged *)node;
    if (!is_in_stage(existing, parent->stage))
        return EXDEV;
    lm_staged_note_link((struct lm_staged *)existing);
    CHANGING(parent);
    NAMES_LOCKED(request->fs, rdlock);
    g_autofree char *path = lm_staged_own_path((struct lm_staged *)existing);
    g_autofree char *new_path = lm_staged_path(parent, name);
    if (!new_path)
        return ENOENT;
    if (linkat(AT_FDCWD, path, AT_FDCWD, new_path, AT_SYMLINK_FOLLOW) != 0)
        return errno;
    return child_at_path(request->fs, parent, name, new_path, child);
}

const struct lm_node_ops lm_staged_ops = {
    .size = sizeof(struct lm_staged),
    .same = lm_staged_same,
    .adopt = lm_staged_adopt,
    .destroy = lm_staged_destroy,
    .getattr = staged_getattr,
    .lookup = staged_lookup,
    .open = staged_open,
    .setattr = staged_setattr,
    .make = staged_make,
    .remove = staged_remove,
    .rename = staged_rename,
    .link = staged_link,
};
