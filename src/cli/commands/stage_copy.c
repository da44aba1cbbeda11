#include "cli/commands/stage_copy.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lakemount/base/file.h"
#include "lakemount/base/location.h"
#include "lakemount/base/text.h"
#include "lakemount/base/walk.h"

enum {
    COPY_SIZE = 1 << 20
};

void lm_local_files_clear(struct lm_local_files *files)
{
    g_free(files->directory);
    g_clear_pointer(&files->paths, g_ptr_array_unref);
}

static enum lm_code visit(void *context, const FTSENT *entry, const char *path,
                          struct lm_error *err)
{
    struct lm_local_files *files = context;
    if (entry->fts_errno || entry->fts_info == FTS_SLNONE)
        return lm_fail_errno(err, entry->fts_errno ?: ENOENT, "%s", entry->fts_path);
    if (entry->fts_info == FTS_DC)
        return lm_fail(err, LM_INVALID, "%s is a link to a directory above it; remove it",
                       entry->fts_path);
    if (entry->fts_info != FTS_D && entry->fts_info != FTS_F)
        return lm_fail(err, LM_INVALID, "%s is neither a file nor a directory; move it away",
                       entry->fts_path);
    if (entry->fts_info == FTS_F) {
        g_ptr_array_add(files->paths, g_strdup(*path ? path : lm_location_base(entry->fts_path)));
        files->bytes += entry->fts_statp->st_size;
    } else if (*path) {
        /* Even an empty _temporary marks an unfinished job, which the mount must get to see. */
        g_ptr_array_add(files->paths, g_strconcat(path, "/", NULL));
    }
    return LM_OK;
}

enum lm_code lm_local_files_scan(const char *source, struct lm_local_files *files,
                                 struct lm_error *err)
{
    files->paths = g_ptr_array_new_with_free_func(g_free);
    /* Resolved once, so that a link such as current can't move between two files. */
    char real_path[PATH_MAX];
    if (!realpath(source, real_path))
        return lm_fail_errno(err, errno, "%s", source);
    bool is_directory = g_file_test(real_path, G_FILE_TEST_IS_DIR);
    files->directory = is_directory ? g_strdup(real_path) : g_path_get_dirname(source);
    LM_TRY(lm_walk(is_directory ? real_path : source, FTS_LOGICAL, visit, files, err));
    g_ptr_array_sort(files->paths, lm_text_compare_indirect);
    return LM_OK;
}

struct copier {
    const struct lm_local_files *files;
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
        lm_progress_show(copier->progress, "staging", copier->copied, copier->files->bytes, true);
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
    /* Without O_DIRECT the kernel would cache the bytes twice. FUSE asks for no alignment. */
    LM_SCOPED_FD int out = open(target, O_WRONLY | O_CREAT | O_EXCL | O_DIRECT | O_CLOEXEC, 0600);
    if (out < 0)
        return lm_fail_errno(err, errno, "can't stage %s", source);
    LM_TRY(copy_bytes(copier, in, out, source, err));
    if (fstat(in, &after) != 0 || after.st_size != before.st_size ||
        after.st_mtim.tv_sec != before.st_mtim.tv_sec ||
        after.st_mtim.tv_nsec != before.st_mtim.tv_nsec)
        return lm_fail(err, LM_BUSY, "%s changed while it was copied; wait for its writer", source);
    return LM_OK;
}

enum lm_code lm_copy_to_stage(const struct lm_local_files *files, const char *stage,
                              struct lm_progress *progress, const _Atomic int *interrupted,
                              struct lm_error *err)
{
    g_autofree char *buffer = g_malloc(COPY_SIZE);
    struct copier copier = {files, progress, interrupted, buffer, 0};
    for (guint i = 0; files->paths && i < files->paths->len; i++) {
        const char *relative = files->paths->pdata[i];
        g_autofree char *source = g_build_filename(files->directory, relative, NULL);
        g_autofree char *target = g_build_filename(stage, relative, NULL);
        if (!g_str_has_suffix(relative, "/"))
            LM_TRY(copy_file(&copier, source, target, err));
        else if (mkdir(target, 0700) != 0)
            return lm_fail_errno(err, errno, "can't stage %s", source);
    }
    return LM_OK;
}
