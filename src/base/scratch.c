#include "lakemount/base/scratch.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lakemount/base/file.h"
#include "lakemount/base/shared.h"
#include "lakemount/base/thread.h"

enum {
    BUFFER_MEMORY = 1 << 20
};

struct lm_scratch_buffer {
    struct lm_shared shared;
    pthread_mutex_t lock;
    int fd;
    uint64_t stored; /* bytes in the file */
    GString *tail;   /* those that follow them */
};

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

static void destroy_buffer(void *object)
{
    struct lm_scratch_buffer *buffer = object;
    lm_close_variable(&buffer->fd);
    g_string_free(buffer->tail, TRUE);
    pthread_mutex_destroy(&buffer->lock);
    g_free(buffer);
}

struct lm_scratch_buffer *lm_scratch_buffer_new(void)
{
    struct lm_scratch_buffer *buffer = g_new(struct lm_scratch_buffer, 1);
    *buffer = (struct lm_scratch_buffer){
        .lock = PTHREAD_MUTEX_INITIALIZER, .fd = -1, .tail = g_string_new(NULL)};
    lm_shared_init(&buffer->shared, destroy_buffer);
    return buffer;
}

enum lm_code lm_scratch_buffer_append(struct lm_scratch_buffer *buffer, const void *bytes,
                                      size_t size, uint64_t *offset, struct lm_error *err)
{
    LM_LOCKED(&buffer->lock);
    GString *tail = buffer->tail;
    if (tail->len + size >= BUFFER_MEMORY) {
        if (buffer->fd < 0)
            LM_TRY(lm_scratch_open(&buffer->fd, err));
        LM_TRY(lm_scratch_write(buffer->fd, buffer->stored, tail->str, tail->len, err));
        buffer->stored += tail->len;
        g_string_truncate(tail, 0);
    }
    *offset = buffer->stored + tail->len;
    g_string_append_len(tail, bytes, (gssize)size);
    return LM_OK;
}

enum lm_code lm_scratch_buffer_read(struct lm_scratch_buffer *buffer, uint64_t offset, void *into,
                                    size_t size, struct lm_error *err)
{
    LM_LOCKED(&buffer->lock);
    if (offset < buffer->stored)
        return lm_scratch_read(buffer->fd, offset, into, size, err);
    memcpy(into, buffer->tail->str + (offset - buffer->stored), size);
    return LM_OK;
}
