#include "lakemount/base/scratch.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <stdlib.h>
#include <unistd.h>

/* Not /tmp, which is often in memory. */
static const char *directory(void)
{
    const char *chosen = g_getenv("TMPDIR");
    return chosen && *chosen ? chosen : "/var/tmp";
}

static enum lm_code fail(int errnum, const char *verb, struct lm_error *err)
{
    return lm_fail(err, errnum == ENOSPC || errnum == EDQUOT ? LM_NO_SPACE : LM_IO,
                   "can't %s a scratch file in %s: %s; mount with TMPDIR set to a directory that "
                   "has room, or with a larger memory=",
                   verb, directory(), g_strerror(errnum));
}

enum lm_code lm_scratch_open(int *fd, struct lm_error *err)
{
    g_autofree char *path = g_build_filename(directory(), "lakemount-XXXXXX", NULL);
    *fd = mkostemp(path, O_CLOEXEC);
    if (*fd < 0)
        return fail(errno, "make", err);
    unlink(path);
    return LM_OK;
}

enum lm_code lm_scratch_write(int fd, uint64_t offset, const void *bytes, size_t size,
                              struct lm_error *err)
{
    for (size_t done = 0; done < size;) {
        ssize_t moved = pwrite(fd, (const char *)bytes + done, size - done, (off_t)(offset + done));
        if (moved < 0 && errno != EINTR)
            return fail(errno, "write", err);
        done += (size_t)MAX(moved, 0);
    }
    return LM_OK;
}

enum lm_code lm_scratch_read(int fd, uint64_t offset, void *into, size_t size, struct lm_error *err)
{
    for (size_t done = 0; done < size;) {
        ssize_t moved = pread(fd, (char *)into + done, size - done, (off_t)(offset + done));
        if (moved == 0 || (moved < 0 && errno != EINTR))
            return fail(moved == 0 ? EIO : errno, "read", err);
        done += (size_t)MAX(moved, 0);
    }
    return LM_OK;
}
