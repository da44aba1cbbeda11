/* Naming in a stage: lookup, create, remove, rename and link. */
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "fs/staging/staged.h"
#include "lakemount/base/file.h"
#include "lakemount/base/log.h"
#include "lakemount/base/text.h"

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

char *lm_staged_path(const struct lm_staged *node, const char *child)
{
    g_autoptr(GString) path = g_string_new(child ? child : "");
    for (; node->parent; node = node->parent) {
        if (!node->name)
            return NULL;
        g_string_prepend(path->len > 0 ? g_string_prepend_c(path, '/') : path, node->name);
    }
    return g_strdup(path->len > 0 ? path->str : ".");
}

static struct lm_staged child_model(struct lm_staged *parent, const char *name)
{
    return (struct lm_staged){
        .node = {.ops = &lm_staged_ops, .hash = lm_node_hash((uintptr_t)parent, name)},
        .stage = parent->stage,
        .parent = parent,
        .name = (char *)name,
        .removed_fd = -1};
}

static struct lm_child child_new(struct lm_fs *fs, struct lm_staged *parent, const char *name)
{
    struct lm_staged model = child_model(parent, name);
    return (struct lm_child){lm_node_intern(fs, &model), name_seconds};
}

static struct lm_staged *child_find(struct lm_fs *fs, struct lm_staged *parent, const char *name)
{
    struct lm_staged model = child_model(parent, name);
    return lm_node_find(fs, &model);
}

/* Takes the caller's reference to node, which may be NULL. A NULL name marks it removed. */
static void move_node(struct lm_fs *fs, struct lm_staged *node, struct lm_staged *parent,
                      const char *name)
{
    if (!node)
        return;
    struct lm_staged *before = node->parent;
    node->parent = lm_node_hold(fs, parent);
    g_free(node->name);
    node->name = g_strdup(name);
    if (name)
        lm_node_rehash(fs, &node->node, child_model(parent, name).node.hash);
    lm_node_release(fs, before, 1);
    lm_node_release(fs, node, 1);
}

static int staged_getattr(struct lm_fs_request *request, struct lm_node *node, struct stat *status)
{
    const struct lm_staged *staged = (struct lm_staged *)node;
    NAMES_LOCKED(request->fs, rdlock);
    g_autofree char *path = lm_staged_path(staged, NULL);
    if (!path && staged->removed_fd < 0)
        return ENOENT;
    blksize_t preferred_size = status->st_blksize;
    if (path ? fstatat(lm_stage_fd(staged->stage), path, status, AT_SYMLINK_NOFOLLOW)
             : fstat(staged->removed_fd, status))
        return errno;
    struct lm_caller owner = lm_stage_owner(staged->stage);
    status->st_uid = owner.uid;
    status->st_gid = owner.gid;
    status->st_blksize = preferred_size;
    if (!staged->parent)
        status->st_mode = S_IFDIR | 0700;
    return 0;
}

static int staged_lookup(struct lm_fs_request *request, struct lm_node *node, const char *name,
                         struct lm_child *child)
{
    struct lm_staged *parent = (struct lm_staged *)node;
    NAMES_LOCKED(request->fs, rdlock);
    g_autofree char *path = lm_staged_path(parent, name);
    struct stat status;
    if (!path || fstatat(lm_stage_fd(parent->stage), path, &status, AT_SYMLINK_NOFOLLOW) != 0)
        return path ? errno : ENOENT;
    *child = child_new(request->fs, parent, name);
    return 0;
}

static int staged_open(struct lm_fs_request *request, struct lm_node *node,
                       struct fuse_file_info *info, struct lm_handle **handle)
{
    struct lm_staged *staged = (struct lm_staged *)node;
    int failure;
    {
        NAMES_LOCKED(request->fs, rdlock);
        g_autofree char *path = lm_staged_path(staged, NULL);
        struct stat status;
        if (!path || fstatat(lm_stage_fd(staged->stage), path, &status, AT_SYMLINK_NOFOLLOW) != 0)
            return path ? errno : ENOENT;
        if (S_ISDIR(status.st_mode))
            return lm_staged_open_directory(staged, path, handle);
        failure = lm_staged_open_file(staged, path, info->flags & ~(O_CREAT | O_EXCL), 0, handle);
    }
    if (!failure)
        lm_staged_tie_file(request->fs, staged, *handle, false);
    return failure;
}

static int staged_setattr(struct lm_fs_request *request, struct lm_node *node,
                          const struct stat *wanted, int fields, struct lm_handle *handle)
{
    struct lm_staged *staged = (struct lm_staged *)node;
    CHANGING(staged);
    NAMES_LOCKED(request->fs, rdlock);
    return lm_staged_set_attributes(staged, wanted, fields, handle);
}

static int make_unopened(int stage_fd, const char *path, mode_t mode)
{
    int failed =
        S_ISDIR(mode) ? mkdirat(stage_fd, path, 0700) : mknodat(stage_fd, path, S_IFREG | 0600, 0);
    /* The kernel has applied the caller's umask, and ours must not add to it. */
    return failed || fchmodat(stage_fd, path, lm_staged_mode(mode), 0) != 0 ? errno : 0;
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
                       : make_unopened(lm_stage_fd(parent->stage), path, mode);
    if (failure)
        return failure;
    *child = child_new(request->fs, parent, name);
    if (info)
        lm_staged_tie_file(request->fs, (struct lm_staged *)child->node, *handle, true);
    return 0;
}

/* A file outlives its name while it is open. The kernel forgets it, and so closes this, after that.
 */
static int keep_removed(const struct lm_staged *parent, const char *path)
{
    return openat(lm_stage_fd(parent->stage), path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
}

static void mark_removed(struct lm_fs *fs, struct lm_staged *parent, const char *name, int *kept_fd)
{
    struct lm_staged *removed = child_find(fs, parent, name);
    if (removed) {
        removed->removed_fd = *kept_fd;
        *kept_fd = -1;
    }
    move_node(fs, removed, parent, NULL);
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
    LM_SCOPED_FD int kept_fd = keep_removed(parent, path);
    if (unlinkat(lm_stage_fd(parent->stage), path, is_directory ? AT_REMOVEDIR : 0) != 0)
        return errno;
    mark_removed(request->fs, parent, name, &kept_fd);
    return 0;
}

static bool is_in_stage(const struct lm_node *node, const struct lm_stage *stage)
{
    return node->ops == &lm_staged_ops && ((const struct lm_staged *)node)->stage == stage;
}

static bool is_same_file(int kept_fd, int stage_fd, const char *path)
{
    struct stat a;
    struct stat b;
    return kept_fd >= 0 && fstat(kept_fd, &a) == 0 && fstatat(stage_fd, path, &b, 0) == 0 &&
           a.st_ino == b.st_ino;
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
    int stage_fd = lm_stage_fd(from->stage);
    LM_SCOPED_FD int kept_fd = keep_removed(to, new_path);
    /* Between two links of one file, rename does nothing; the kernel takes the old name for gone.
     */
    bool twins = flags == 0 && is_same_file(kept_fd, stage_fd, path);
    if (twins ? unlinkat(stage_fd, path, 0) : renameat2(stage_fd, path, stage_fd, new_path, flags))
        return errno;
    struct lm_staged *moved = child_find(fs, from, name);
    if (flags & RENAME_EXCHANGE)
        move_node(fs, child_find(fs, to, new_name), from, name);
    else
        mark_removed(fs, to, new_name, &kept_fd);
    move_node(fs, moved, to, new_name);
    return 0;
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
    g_autofree char *path = lm_staged_path((struct lm_staged *)existing, NULL);
    g_autofree char *new_path = lm_staged_path(parent, name);
    if (!path || !new_path)
        return ENOENT;
    int stage_fd = lm_stage_fd(parent->stage);
    if (linkat(stage_fd, path, stage_fd, new_path, 0) != 0)
        return errno;
    *child = child_new(request->fs, parent, name);
    return 0;
}

/* Reads names, so staged_names is locked around every search for a node below a stage's top. */
static bool staged_same(const struct lm_node *a, const struct lm_node *b)
{
    const struct lm_staged *first = (const struct lm_staged *)a;
    const struct lm_staged *second = (const struct lm_staged *)b;
    return first->stage == second->stage && first->parent == second->parent &&
           lm_text_equal(first->name, second->name);
}

static void staged_adopt(struct lm_node *node)
{
    struct lm_staged *staged = (struct lm_staged *)node;
    lm_ref(staged->stage);
    pthread_mutex_init(&staged->open_lock, NULL);
    staged->name = g_strdup(staged->name);
    if (staged->parent)
        staged->parent->node.references++;
}

static void staged_destroy(struct lm_fs *fs, struct lm_node *node)
{
    struct lm_staged *staged = (struct lm_staged *)node;
    lm_close_variable(&staged->removed_fd);
    pthread_mutex_destroy(&staged->open_lock);
    g_free(staged->name);
    lm_node_release(fs, staged->parent, 1);
    lm_unref(staged->stage);
}

const struct lm_node_ops lm_staged_ops = {
    .size = sizeof(struct lm_staged),
    .same = staged_same,
    .adopt = staged_adopt,
    .destroy = staged_destroy,
    .getattr = staged_getattr,
    .lookup = staged_lookup,
    .open = staged_open,
    .setattr = staged_setattr,
    .make = staged_make,
    .remove = staged_remove,
    .rename = staged_rename,
    .link = staged_link,
};

struct lm_node *lm_stage_directory_new(struct lm_fs *fs, struct lm_stage *stage)
{
    struct lm_staged model = {
        .node = {.ops = &lm_staged_ops, .hash = lm_node_hash((uintptr_t)stage, "")},
        .stage = stage,
        .removed_fd = -1};
    return lm_node_intern(fs, &model);
}
