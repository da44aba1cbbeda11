#include "cache/local.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lakemount/base/file.h"

struct lm_local {
    struct lm_object object;
    int fd;
    struct timespec modified;
};

static enum lm_code fail_changed(const struct lm_object *object, struct lm_error *err)
{
    return lm_fail(err, LM_CORRUPT,
                   "%s has changed since it was first opened, though a table's files must never "
                   "change; restore it, or mount again to read it as it is now",
                   object->location);
}

enum lm_code lm_local_open(struct lm_versions *versions, struct lm_store *store,
                           const struct lm_object *object, struct lm_local **local,
                           struct lm_error *err)
{
    LM_SCOPED_FD int fd = -1;
    if (lm_store_open_local(store, object->location, &fd, err) != LM_OK) {
        if (err->code == LM_NOT_FOUND) /* The file is listed, so ENOENT would mislead. */
            err->code = LM_IO;
        return err->code;
    }
    struct stat status;
    if (fstat(fd, &status) != 0)
        return lm_fail_errno(err, errno, "can't examine %s", object->location);
    if ((uint64_t)status.st_size != object->size)
        return lm_fail(err, LM_CORRUPT,
                       "%s has %" PRId64 " bytes where its manifest says %" PRIu64
                       "; if the manifest is wrong, mount with -o size=object",
                       object->location, (int64_t)status.st_size, object->size);

    char version[LM_VERSION_SIZE];
    g_snprintf(version, sizeof version, "%" PRId64 ".%ld", (int64_t)status.st_mtim.tv_sec,
               status.st_mtim.tv_nsec);
    if (!lm_versions_agree(
            versions, lm_cache_key("", object->location, object->size, object->identity), version))
        return fail_changed(object, err);
    *local = g_new(struct lm_local, 1);
    **local = (struct lm_local){*object, g_steal_fd(&fd), status.st_mtim};
    (*local)->object.location = g_strdup(object->location);
    return LM_OK;
}

void lm_local_close(struct lm_local *local)
{
    close(local->fd);
    g_free(local->object.location);
    g_free(local);
}

enum lm_code lm_local_read(const struct lm_local *local, uint64_t offset, struct iovec into,
                           struct lm_error *err)
{
    const struct lm_object *object = &local->object;
    for (size_t held = 0; held < into.iov_len;) {
        ssize_t got = pread(local->fd, (char *)into.iov_base + held, into.iov_len - held,
                            (off_t)(offset + held));
        if (got == 0)
            return fail_changed(object, err);
        if (got < 0 && errno != EINTR)
            return lm_fail(err, LM_IO, "can't read %s: %m", object->location);
        held += (size_t)MAX(got, 0);
    }
    /* A write moves the mtime before it changes any byte, so looking afterwards is enough. */
    struct stat status;
    if (fstat(local->fd, &status) != 0)
        return lm_fail(err, LM_IO, "can't examine %s: %m", object->location);
    if ((uint64_t)status.st_size != object->size ||
        status.st_mtim.tv_sec != local->modified.tv_sec ||
        status.st_mtim.tv_nsec != local->modified.tv_nsec)
        return fail_changed(object, err);
    return LM_OK;
}
