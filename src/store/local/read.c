#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "lakemount/base/file.h"
#include "lakemount/base/location.h"
#include "store/local/local.h"

void lm_local_describe(const struct stat *status, struct lm_object_info *info)
{
    info->size = (uint64_t)status->st_size;
    info->mtime_ms = (int64_t)status->st_mtim.tv_sec * 1000 + status->st_mtim.tv_nsec / 1000000;
    g_snprintf(info->version, sizeof info->version, "%" PRIx64 "-%" PRIx64 "-%" PRIx64 ".%lx",
               (uint64_t)status->st_ino, info->size, (uint64_t)status->st_mtim.tv_sec,
               status->st_mtim.tv_nsec);
}

static enum lm_code stat_regular(int fd, struct lm_object_info *info, struct lm_error *err)
{
    struct stat status;
    if (fstat(fd, &status) != 0)
        return lm_fail_errno(err, errno, "cannot examine it");
    if (S_ISDIR(status.st_mode))
        return lm_fail(err, LM_NOT_FOUND, "it is a directory, not a file");
    if (!S_ISREG(status.st_mode))
        return lm_fail(err, LM_IO, "it is not a regular file");
    if (info)
        lm_local_describe(&status, info);
    return LM_OK;
}

enum lm_code lm_local_stat(void *fence, const char *path, struct lm_object_info *info,
                           struct lm_error *err)
{
    LM_SCOPED_FD int handle = -1;
    LM_TRY(lm_fence_reach(fence, path, &handle, err));
    return stat_regular(handle, info, err);
}

enum lm_code lm_local_open_file(const struct lm_fence *fence, const char *path, int *fd,
                                struct lm_object_info *info, struct lm_error *err)
{
    LM_SCOPED_FD int handle = -1;
    LM_TRY(lm_fence_reach(fence, path, &handle, err));
    LM_TRY(stat_regular(handle, info, err));
    int opened = open(lm_fd_path(handle).text, O_RDONLY | O_CLOEXEC);
    if (opened < 0 && errno == ENOENT)
        return lm_fail(err, LM_IO, "cannot open it without /proc; mount /proc");
    if (opened < 0)
        return lm_fail_errno(err, errno, "cannot open it");
    *fd = opened;
    return LM_OK;
}

enum lm_code lm_local_get(void *fence, const char *path, size_t limit, GString **content,
                          struct lm_object_info *info, struct lm_error *err)
{
    LM_SCOPED_FD int fd = -1;
    struct lm_object_info found;
    LM_TRY(lm_local_open_file(fence, path, &fd, &found, err));
    if (found.size > limit)
        return lm_fail(err, LM_CORRUPT, "it is longer than the limit of %zu bytes", limit);
    g_autoptr(GString) bytes = g_string_set_size(g_string_new(NULL), found.size);
    for (size_t done = 0; done < bytes->len;) {
        ssize_t got = read(fd, bytes->str + done, bytes->len - done);
        if (got == 0)
            return lm_fail(err, LM_IO, "it became shorter while it was being read");
        if (got < 0 && errno != EINTR)
            return lm_fail_errno(err, errno, "cannot read it");
        done += (size_t)MAX(got, 0);
    }
    if (info)
        *info = found;
    *content = g_steal_pointer(&bytes);
    return LM_OK;
}

/* LM_NOT_FOUND for an entry that has gone, or a symlink that leads nowhere that we may go. */
static enum lm_code examine(const struct lm_fence *fence, int directory, const char *name,
                            struct stat *status, struct lm_error *err)
{
    if (fstatat(directory, name, status, AT_SYMLINK_NOFOLLOW) != 0)
        return lm_fail_errno(err, errno, "cannot examine '%s'", name);
    if (!S_ISLNK(status->st_mode))
        return LM_OK;
    g_autofree char *path = lm_location_join(lm_fd_path(directory).text, name);
    LM_SCOPED_FD int target = -1;
    if (lm_fence_reach(fence, path, &target, err) != LM_OK || fstat(target, status) != 0)
        return lm_fail(err, LM_NOT_FOUND, "cannot follow '%s'", name);
    return LM_OK;
}

enum lm_code lm_local_list(void *fence, const char *directory, const char *name_prefix,
                           lm_list_visitor visit, void *context, struct lm_error *err)
{
    LM_SCOPED_FD int handle = -1;
    g_autoptr(GPtrArray) names = NULL;
    if (lm_fence_reach(fence, directory, &handle, err) != LM_OK)
        return err->code == LM_NOT_FOUND ? LM_OK : err->code;
    if (lm_directory_list(lm_fd_path(handle).text, &names, err) != LM_OK)
        return err->code == LM_NOT_FOUND ? LM_OK : lm_error_wrap(err, "cannot list it");
    for (guint i = 0; i < names->len; i++) {
        if (!g_str_has_prefix(names->pdata[i], name_prefix))
            continue;
        struct stat status;
        enum lm_code code = examine(fence, handle, names->pdata[i], &status, err);
        if (code == LM_NOT_FOUND)
            continue;
        LM_TRY(code);
        struct lm_listed listed = {.name = names->pdata[i],
                                   .is_directory = S_ISDIR(status.st_mode)};
        lm_local_describe(&status, &listed.info);
        if (!visit(context, &listed))
            break;
    }
    return LM_OK;
}
