#include "lakemount/cache/source.h"

#include <semaphore.h>
#include <string.h>

struct waiting_read {
    char *into;
    size_t got;
    struct lm_cancel cancel;
    struct lm_error *err;
    enum lm_code code;
    sem_t answered;
};

static void take_reply(void *context, const struct iovec *parts, int count,
                       const struct lm_error *err)
{
    struct waiting_read *read = context;
    for (int i = 0; i < count; i++) {
        memcpy(read->into + read->got, parts[i].iov_base, parts[i].iov_len);
        read->got += parts[i].iov_len;
    }
    if (err)
        read->code = (*read->err = *err).code;
    sem_post(&read->answered);
}

static bool is_abandoned(void *context)
{
    const struct waiting_read *read = context;
    return read->cancel.requested && read->cancel.requested(read->cancel.context);
}

static enum lm_code read_range(void *context, uint64_t offset, char *into, size_t size, size_t *got,
                               struct lm_error *err)
{
    struct waiting_read read = {.err = err, .cancel = lm_cancel_swap((struct lm_cancel){0})};
    read.into = into;
    lm_cancel_swap(read.cancel);
    sem_init(&read.answered, 0, 0);
    for (size_t asked = 0; asked < size && read.got == asked && read.code == LM_OK;) {
        size_t length = MIN(size - asked, LM_READ_LIMIT);
        lm_reader_read(context, offset + asked, length, take_reply, is_abandoned, &read);
        while (sem_wait(&read.answered) != 0)
            continue;
        asked += length;
    }
    sem_destroy(&read.answered);
    *got = read.got;
    return read.code;
}

enum lm_code lm_cache_source_open(struct lm_cache *cache, struct lm_store *store,
                                  const struct lm_object *object, struct lm_byte_source *source,
                                  struct lm_error *err)
{
    struct lm_reader *reader = NULL;
    LM_TRY(lm_reader_open(cache, store, object, NULL, 0, 0, &reader, err));
    *source = (struct lm_byte_source){.read = read_range, .context = reader};
    return LM_OK;
}

void lm_cache_source_close(struct lm_byte_source source)
{
    lm_reader_close(source.context);
}
