#include "lakemount/base/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lakemount/base/text.h"

void lm_close_variable(const int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    errno = saved;
}

bool lm_write_all(int fd, const void *bytes, size_t length)
{
    for (const char *at = bytes; length > 0;) {
        ssize_t written = write(fd, at, length);
        if (written < 0 && errno == EINTR)
            continue;
        if (written < 0)
            return false;
        at += written;
        length -= (size_t)written;
    }
    return true;
}

enum lm_code lm_file_read(const char *path, size_t limit, GString **content, struct lm_error *err)
{
    LM_SCOPED_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return lm_fail_errno(err, errno, "cannot open %s", path);
    g_autoptr(GString) text = g_string_new(NULL);
    char buffer[16384];
    for (ssize_t got; (got = read(fd, buffer, sizeof buffer)) != 0;) {
        if (got < 0 && errno == EINTR)
            continue;
        if (got < 0)
            return lm_fail_errno(err, errno, "cannot read %s", path);
        if (text->len + (size_t)got > limit)
            return lm_fail(err, LM_CORRUPT, "%s is longer than the limit of %zu bytes", path,
                           limit);
        g_string_append_len(text, buffer, got);
    }
    *content = g_steal_pointer(&text);
    return LM_OK;
}

enum lm_code lm_file_replace(const char *path, const void *bytes, size_t length,
                             struct lm_error *err)
{
    g_autofree char *directory = g_path_get_dirname(path);
    g_autofree char *temporary = g_build_filename(directory, ".new-XXXXXX", NULL);
    LM_SCOPED_FD int fd = mkostemp(temporary, O_CLOEXEC);
    if (fd < 0)
        return lm_fail_errno(err, errno, "cannot write %s", path);
    if (!lm_write_all(fd, bytes, length) || fsync(fd) != 0 || rename(temporary, path) != 0) {
        int failure = errno;
        unlink(temporary);
        return lm_fail_errno(err, failure, "cannot write %s", path);
    }
    return lm_directory_sync(directory, err);
}

enum lm_code lm_directory_sync(const char *path, struct lm_error *err)
{
    LM_SCOPED_FD int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || fsync(fd) != 0)
        return lm_fail_errno(err, errno, "cannot sync %s", path);
    return LM_OK;
}

enum lm_code lm_directory_make_private(const char *path, struct lm_error *err)
{
    struct stat status;
    if (g_mkdir_with_parents(path, 0700) != 0 || stat(path, &status) != 0)
        return lm_fail_errno(err, errno, "cannot create %s", path);
    if (status.st_uid != geteuid() || (status.st_mode & S_ISVTX))
        return lm_fail(err, LM_DENIED,
                       "%s is shared or belongs to another user; name a directory of your own",
                       path);
    if ((status.st_mode & 077) && chmod(path, 0700) != 0)
        return lm_fail_errno(err, errno, "cannot make %s private", path);
    return LM_OK;
}

static enum lm_code list_at(int parent, const char *path, GPtrArray **names, struct lm_error *err)
{
    int fd = openat(parent, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *directory = fd < 0 ? NULL : fdopendir(fd);
    if (!directory) {
        lm_close_variable(&fd);
        return lm_fail_errno(err, errno, "cannot list %s", path);
    }
    g_autoptr(GPtrArray) found = g_ptr_array_new_with_free_func(g_free);
    for (struct dirent *entry; errno = 0, (entry = readdir(directory));) {
        if (!g_str_equal(entry->d_name, ".") && !g_str_equal(entry->d_name, ".."))
            g_ptr_array_add(found, g_strdup(entry->d_name));
    }
    int failure = errno;
    closedir(directory);
    if (failure)
        return lm_fail_errno(err, failure, "cannot list %s", path);
    g_ptr_array_sort(found, lm_text_compare_indirect);
    *names = g_steal_pointer(&found);
    return LM_OK;
}

enum lm_code lm_directory_list(const char *path, GPtrArray **names, struct lm_error *err)
{
    return list_at(AT_FDCWD, path, names, err);
}

static enum lm_code remove_at(int parent, const char *name, struct lm_error *err)
{
    if (unlinkat(parent, name, 0) == 0 || errno == ENOENT)
        return LM_OK;
    if (errno != EISDIR)
        return lm_fail_errno(err, errno, "cannot remove %s", name);
    /* cp -a of a snapshot leaves directories that their owner can't write. */
    fchmodat(parent, name, 0700, 0);
    LM_SCOPED_FD int fd = openat(parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return lm_fail_errno(err, errno, "cannot remove %s", name);
    g_autoptr(GPtrArray) children = NULL;
    LM_TRY(list_at(fd, ".", &children, err));
    for (guint i = 0; i < children->len; i++)
        LM_TRY(remove_at(fd, children->pdata[i], err));
    if (unlinkat(parent, name, AT_REMOVEDIR) != 0)
        return lm_fail_errno(err, errno, "cannot remove %s", name);
    return LM_OK;
}

enum lm_code lm_remove_recursively(const char *path, struct lm_error *err)
{
    return remove_at(AT_FDCWD, path, err);
}
