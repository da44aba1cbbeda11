/* A file is written and synced under no name, or a hidden one, and only then given its own. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "lakemount/base/file.h"
#include "lakemount/base/location.h"
#include "lakemount/base/random.h"
#include "lakemount/base/thread.h"
#include "store/local/local.h"

enum {
    COPY_STEP_BYTES = 16 << 20,
    COPY_BUFFER_BYTES = 256 << 10,
};

struct content {
    const void *bytes;
    size_t length;
    const struct lm_upload_source *file; /* in place of bytes */
};

struct draft {
    int directory;
    int fd;
    char name[64];
    bool has_name;
};

static void discard(struct draft *draft)
{
    if (draft->has_name)
        unlinkat(draft->directory, draft->name, 0);
    lm_close_variable(&draft->fd);
    lm_close_variable(&draft->directory);
}

static enum lm_code open_draft(struct draft *draft, struct lm_error *err)
{
    g_snprintf(draft->name, sizeof draft->name, ".lakemount-%s.tmp", lm_uuid_random().text);
    /* A crash leaves nothing of a file that has no name. */
    draft->fd = openat(draft->directory, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
    if (draft->fd >= 0)
        return LM_OK;
    draft->fd =
        openat(draft->directory, draft->name, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
    draft->has_name = draft->fd >= 0;
    return draft->has_name ? LM_OK : lm_fail_errno(err, errno, "cannot create it");
}

static ssize_t copy_some(int from, off_t offset, int to, uint64_t wanted)
{
    off_t position = offset;
    ssize_t copied = copy_file_range(from, &position, to, NULL, MIN(wanted, COPY_STEP_BYTES), 0);
    if (copied > 0)
        return copied;
    /* The kernel does not copy between all kinds of filesystem. A real fault will recur here. */
    g_autofree char *buffer = g_malloc(COPY_BUFFER_BYTES);
    copied = pread(from, buffer, MIN(wanted, COPY_BUFFER_BYTES), offset);
    return copied <= 0 || lm_write_all(to, buffer, (size_t)copied) ? copied : -1;
}

static enum lm_code copy_file(int to, const struct lm_upload_source *source, struct lm_error *err)
{
    for (uint64_t done = 0; done < source->size;) {
        if (lm_cancelled())
            return lm_fail(err, LM_CANCELLED, "interrupted");
        ssize_t copied = copy_some(source->fd, (off_t)done, to, source->size - done);
        if (copied < 0)
            return lm_fail_errno(err, errno, "cannot write it");
        if (copied == 0)
            return lm_fail(err, LM_IO, "the file to copy has become shorter");
        done += (uint64_t)copied;
        if (source->progress)
            atomic_fetch_add(source->progress, (uint64_t)copied);
    }
    return LM_OK;
}

static enum lm_code fill(int fd, const struct content *content, struct lm_error *err)
{
    if (content->file)
        LM_TRY(copy_file(fd, content->file, err));
    else if (!lm_write_all(fd, content->bytes, content->length))
        return lm_fail_errno(err, errno, "cannot write it");
    return fsync(fd) == 0 ? LM_OK : lm_fail_errno(err, errno, "cannot write it");
}

static int link_unnamed(const struct draft *draft, const char *name)
{
    return linkat(AT_FDCWD, lm_fd_path(draft->fd).text, draft->directory, name, AT_SYMLINK_FOLLOW);
}

/* These two return an errno. */
static int name_if_absent(const struct draft *draft, const char *name)
{
    if (!draft->has_name)
        return link_unnamed(draft, name) == 0 ? 0 : errno;
    if (linkat(draft->directory, draft->name, draft->directory, name, 0) == 0)
        return 0;
    int failure = errno;
    /* NFS may report a failure for a link that it made. */
    struct stat status;
    if (fstat(draft->fd, &status) == 0 && status.st_nlink == 2)
        return 0;
    if (failure != EPERM && failure != EOPNOTSUPP && failure != ENOSYS)
        return failure;
    return renameat2(draft->directory, draft->name, draft->directory, name, RENAME_NOREPLACE) == 0
               ? 0
               : errno;
}

static int name_replacing(struct draft *draft, const char *name)
{
    if (!draft->has_name) {
        if (link_unnamed(draft, name) == 0)
            return 0;
        if (link_unnamed(draft, draft->name) != 0)
            return errno;
        draft->has_name = true;
    }
    return renameat(draft->directory, draft->name, draft->directory, name) == 0 ? 0 : errno;
}

static enum lm_code write_file(const struct lm_fence *fence, const char *path,
                               const struct content *content, bool only_if_absent,
                               struct lm_error *err)
{
    __attribute__((cleanup(discard))) struct draft draft = {.directory = -1, .fd = -1};
    g_autofree char *parent = lm_location_parent(path);
    LM_TRY(lm_fence_make_directory(fence, parent, &draft.directory, err));
    LM_TRY(open_draft(&draft, err));
    LM_TRY(fill(draft.fd, content, err));
    const char *name = lm_location_base(path);
    int failure = only_if_absent ? name_if_absent(&draft, name) : name_replacing(&draft, name);
    if (failure)
        return lm_fail_errno(err, failure, "cannot create it");
    if (fsync(draft.directory) != 0)
        return lm_fail(err, only_if_absent ? LM_UNKNOWN : LM_IO,
                       "it was written, but may not survive a crash: %s", g_strerror(errno));
    return LM_OK;
}

enum lm_code lm_local_put(void *fence, const char *path, const void *bytes, size_t length,
                          struct lm_error *err)
{
    return write_file(fence, path, &(struct content){bytes, length, NULL}, false, err);
}

enum lm_code lm_local_create(void *fence, const char *path, const void *bytes, size_t length,
                             struct lm_error *err)
{
    return write_file(fence, path, &(struct content){bytes, length, NULL}, true, err);
}

enum lm_code lm_local_upload(void *fence, const char *path, const struct lm_upload_source *source,
                             struct lm_error *err)
{
    return write_file(fence, path, &(struct content){.file = source}, false, err);
}
