#include "lakemount/format/source.h"

#include <errno.h>
#include <glib.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "lakemount/base/thread.h"

static enum lm_code read_descriptor(void *context, uint64_t offset, char *into, size_t size,
                                    size_t *got, struct lm_error *err)
{
    if (lm_cancelled())
        return lm_fail(err, LM_CANCELLED, "interrupted while checking it");
    for (*got = 0; *got < size;) {
        ssize_t length = pread(*(int *)context, into + *got, size - *got, (off_t)(offset + *got));
        if (length == 0)
            break;
        if (length < 0 && errno != EINTR)
            return lm_fail_errno(err, errno, "can't read it");
        *got += (size_t)MAX(length, 0);
    }
    return LM_OK;
}

struct lm_byte_source lm_descriptor_source(int *fd)
{
    return (struct lm_byte_source){.read = read_descriptor, .context = fd};
}

static enum lm_code read_memory(void *context, uint64_t offset, char *into, size_t size,
                                size_t *got, struct lm_error *err G_GNUC_UNUSED)
{
    const struct lm_bytes *bytes = context;
    *got = offset < bytes->length ? MIN(size, bytes->length - offset) : 0;
    if (*got > 0)
        memcpy(into, (const char *)bytes->data + offset, *got);
    return LM_OK;
}

struct lm_byte_source lm_memory_source(struct lm_bytes *bytes)
{
    return (struct lm_byte_source){.read = read_memory, .context = bytes};
}

enum lm_code lm_source_read_exactly(struct lm_byte_source source, uint64_t offset, void *into,
                                    size_t size, struct lm_error *err)
{
    size_t got = 0;
    LM_TRY(source.read(source.context, offset, into, size, &got, err));
    if (got < size)
        return lm_fail(err, LM_CORRUPT, "it ends before byte %" PRIu64 ", so it was cut short",
                       offset + size);
    return LM_OK;
}

void lm_source_expect(struct lm_byte_source source, uint64_t offset, uint64_t size)
{
    if (source.expect && size > 0)
        source.expect(source.context, offset, size);
}
