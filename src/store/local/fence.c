#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "lakemount/base/file.h"
#include "lakemount/base/location.h"
#include "store/local/local.h"

struct lm_fd_path lm_fd_path(int fd)
{
    struct lm_fd_path path;
    g_snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", fd);
    return path;
}

/* Opens the longest leading part of path that exists. rest is what follows it. */
static int open_existing_part(const char *path, const char **rest)
{
    size_t length = strnlen(path, PATH_MAX - 1);
    g_autofree char *part = g_strndup(path, length);
    for (;;) {
        int fd = path[length] && path[length] != '/'
                     ? -1
                     : open(length ? part : "/", O_PATH | O_CLOEXEC);
        if (fd >= 0 || length == 0) {
            *rest = path + length;
            return fd;
        }
        length = (size_t)(strrchr(part, '/') - part);
        part[length] = '\0';
    }
}

/* Where rest would be below fd, with no symlinks; NULL if the kernel does not say. */
static char *real_path(int fd, const char *rest)
{
    char base[PATH_MAX];
    ssize_t length = readlink(lm_fd_path(fd).text, base, sizeof base);
    if (length <= 0 || length == sizeof base || base[0] != '/')
        return NULL;
    base[length] = '\0';
    return g_canonicalize_filename(rest + strspn(rest, "/"), base);
}

static void destroy(void *object)
{
    struct lm_fence *fence = object;
    g_ptr_array_unref(fence->directories);
    lm_unref(fence->outer);
    g_free(fence);
}

struct lm_fence *lm_fence_new(struct lm_fence *outer, const char *const *directories)
{
    static const struct lm_store_ops ops = {
        .get = lm_local_get,
        .stat = lm_local_stat,
        .list = lm_local_list,
        .list_all = lm_local_list_all,
        .put = lm_local_put,
        .create = lm_local_create,
        .upload = lm_local_upload,
        .remove = lm_local_remove,
        .remove_batch = lm_local_remove_batch,
        .remove_empty_directories = lm_local_remove_empty_directories,
    };
    struct lm_fence *fence = g_new(struct lm_fence, 1);
    lm_shared_init(&fence->backend.shared, destroy);
    fence->backend.ops = &ops;
    fence->outer = lm_ref(outer);
    fence->directories = g_ptr_array_new_with_free_func(g_free);
    for (; directories && *directories; directories++) {
        g_autofree char *path = lm_location_normalize(*directories);
        if (!lm_location_is_local(path))
            continue;
        const char *rest;
        LM_SCOPED_FD int fd = open_existing_part(path, &rest);
        char *real = real_path(fd, rest);
        if (real)
            g_ptr_array_add(fence->directories, real);
    }
    return fence;
}

static bool encloses(const struct lm_fence *fence, const char *real)
{
    for (guint i = 0; i < fence->directories->len; i++) {
        const char *directory = fence->directories->pdata[i];
        if (strcmp(real, directory) == 0 || lm_location_below(real, directory))
            return !fence->outer->outer || encloses(fence->outer, real);
    }
    return false;
}

static enum lm_code check(const struct lm_fence *fence, int fd, const char *rest,
                          struct lm_error *err)
{
    g_autofree char *real = fence->outer ? real_path(fd, rest) : NULL;
    if (!fence->outer || (real && encloses(fence, real)))
        return LM_OK;
    return lm_fail(err, LM_DENIED,
                   "this local file is outside the directories that the table may reach; if you "
                   "trust it, mount with allow_path=DIRECTORY");
}

enum lm_code lm_fence_reach(const struct lm_fence *fence, const char *path, int *fd,
                            struct lm_error *err)
{
    LM_SCOPED_FD int opened = open(path, O_PATH | O_CLOEXEC);
    if (opened >= 0) {
        LM_TRY(check(fence, opened, "", err));
        *fd = opened;
        opened = -1;
        return LM_OK;
    }
    int cause = errno;
    /* Whether a file outside the fence exists is not for the table to learn. */
    const char *rest = "";
    LM_SCOPED_FD int ancestor = fence->outer ? open_existing_part(path, &rest) : -1;
    if (ancestor >= 0)
        LM_TRY(check(fence, ancestor, rest, err));
    return lm_fail_errno(err, cause, "cannot open it");
}

/* Replaces fd with its subdirectory. */
static enum lm_code descend(int *fd, const char *name, struct lm_error *err)
{
    /* If another writer made it, that writer may not have synced it yet. */
    if ((mkdirat(*fd, name, 0777) != 0 && errno != EEXIST) || fsync(*fd) != 0)
        return lm_fail_errno(err, errno, "cannot make the directory '%s'", name);
    int child = openat(*fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (child < 0)
        return lm_fail_errno(err, errno, "cannot open the directory '%s'", name);
    close(*fd);
    *fd = child;
    return LM_OK;
}

enum lm_code lm_fence_make_directory(const struct lm_fence *fence, const char *path, int *fd,
                                     struct lm_error *err)
{
    const char *rest;
    LM_SCOPED_FD int ancestor = open_existing_part(path, &rest);
    if (ancestor < 0)
        return lm_fail_errno(err, errno, "cannot open its directory");
    LM_TRY(check(fence, ancestor, rest, err));
    LM_SCOPED_FD int directory = openat(ancestor, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0)
        return lm_fail_errno(err, errno, "cannot open its directory");
    g_auto(GStrv) names = g_strsplit(rest, "/", -1);
    if (g_strv_contains((const char *const *)names, ".."))
        return lm_fail(err, LM_INVALID, "it has '..' after a directory that does not exist");
    for (char **name = names; *name; name++) {
        if (**name)
            LM_TRY(descend(&directory, *name, err));
    }
    *fd = directory;
    directory = -1;
    return LM_OK;
}
