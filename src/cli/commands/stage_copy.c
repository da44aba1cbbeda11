#include "cli/commands/stage_copy.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lakemount/base/file.h"

enum {
    COPY_SIZE = 1 << 20
};

/* The directories above the one being scanned. */
struct trail {
    const struct stat *info;
    const struct trail *parent;
};

void lm_delivery_clear(struct lm_delivery *delivery)
{
    g_free(delivery->directory);
    g_clear_pointer(&delivery->paths, g_ptr_array_unref);
}

static bool is_on_trail(const struct trail *trail, const struct stat *info)
{
    for (; trail; trail = trail->parent) {
        if (trail->info->st_dev == info->st_dev && trail->info->st_ino == info->st_ino)
            return true;
    }
    return false;
}

static enum lm_code scan_path(struct lm_delivery *delivery, const char *relative,
                              const struct trail *trail, struct lm_error *err)
{
    g_autofree char *path = g_build_filename(delivery->directory, relative, NULL);
    struct stat info;
    if (stat(path, &info) != 0)
        return lm_fail_errno(err, errno, "%s", path);
    if (S_ISREG(info.st_mode)) {
        g_ptr_array_add(delivery->paths, g_strdup(relative));
        delivery->bytes += info.st_size;
        return LM_OK;
    }
    if (!S_ISDIR(info.st_mode))
        return lm_fail(err, LM_INVALID, "%s is neither a file nor a directory; move it away", path);
    if (is_on_trail(trail, &info))
        return lm_fail(err, LM_INVALID, "%s is a link to a directory above it; remove it", path);
    g_autoptr(GPtrArray) names = NULL;
    LM_TRY(lm_directory_list(path, &names, err));
    /* An empty _temporary still marks an unfinished job, which the mount must get to see. */
    if (names->len == 0 && *relative)
        g_ptr_array_add(delivery->paths, g_strconcat(relative, "/", NULL));
    for (guint i = 0; i < names->len; i++) {
        g_autofree char *child = g_build_filename(relative, names->pdata[i], NULL);
        LM_TRY(scan_path(delivery, child, &(struct trail){&info, trail}, err));
    }
    return LM_OK;
}

enum lm_code lm_delivery_scan(const char *source, struct lm_delivery *delivery,
                              struct lm_error *err)
{
    delivery->paths = g_ptr_array_new_with_free_func(g_free);
    /* Resolved once, so that a link such as current can't move between two files. */
    char real_path[PATH_MAX];
    if (!realpath(source, real_path))
        return lm_fail_errno(err, errno, "%s", source);
    if (g_file_test(real_path, G_FILE_TEST_IS_DIR)) {
        delivery->directory = g_strdup(real_path);
        return scan_path(delivery, "", NULL, err);
    }
    g_autofree char *name = g_path_get_basename(source);
    delivery->directory = g_path_get_dirname(source);
    return scan_path(delivery, name, NULL, err);
}

struct copier {
    const struct lm_delivery *delivery;
    struct lm_progress *progress;
    const _Atomic int *interrupted;
    char *buffer;
    uint64_t copied;
};

static enum lm_code copy_bytes(struct copier *copier, int in, int out, const char *source,
                               struct lm_error *err)
{
    while (!*copier->interrupted) {
        ssize_t got = read(in, copier->buffer, COPY_SIZE);
        if (got == 0)
            return LM_OK;
        if (got < 0 && errno == EINTR)
            continue;
        if (got < 0)
            return lm_fail_errno(err, errno, "%s", source);
        if (!lm_write_all(out, copier->buffer, got))
            return lm_fail_errno(err, errno, "can't stage %s", source);
        copier->copied += got;
        lm_progress_show(copier->progress, "staging", copier->copied, copier->delivery->bytes,
                         true);
    }
    return lm_fail(err, LM_CANCELLED, "interrupted");
}

static enum lm_code copy_file(struct copier *copier, const char *source, const char *target,
                              struct lm_error *err)
{
    LM_SCOPED_FD int in = open(source, O_RDONLY | O_CLOEXEC);
    struct stat before;
    struct stat after;
    if (in < 0 || fstat(in, &before) != 0)
        return lm_fail_errno(err, errno, "%s", source);
    LM_SCOPED_FD int out = open(target, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (out < 0)
        return lm_fail_errno(err, errno, "can't stage %s", source);
    LM_TRY(copy_bytes(copier, in, out, source, err));
    if (fstat(in, &after) != 0 || after.st_size != before.st_size ||
        after.st_mtim.tv_sec != before.st_mtim.tv_sec ||
        after.st_mtim.tv_nsec != before.st_mtim.tv_nsec)
        return lm_fail(err, LM_BUSY, "%s changed while it was copied; wait for its writer", source);
    return LM_OK;
}

enum lm_code lm_delivery_copy(const struct lm_delivery *delivery, const char *stage,
                              struct lm_progress *progress, const _Atomic int *interrupted,
                              struct lm_error *err)
{
    g_autofree char *buffer = g_malloc(COPY_SIZE);
    struct copier copier = {delivery, progress, interrupted, buffer, 0};
    for (guint i = 0; i < delivery->paths->len; i++) {
        const char *relative = delivery->paths->pdata[i];
        g_autofree char *source = g_build_filename(delivery->directory, relative, NULL);
        g_autofree char *target = g_build_filename(stage, relative, NULL);
        g_autofree char *parent = g_path_get_dirname(target);
        if (strchr(relative, '/') && g_mkdir_with_parents(parent, 0700) != 0)
            return lm_fail_errno(err, errno, "can't stage %s", source);
        if (!g_str_has_suffix(relative, "/"))
            LM_TRY(copy_file(&copier, source, target, err));
    }
    return LM_OK;
}
