#include "fs/node/parked.h"

struct lm_parked_request *lm_park(struct lm_fs_request *request)
{
    /* The reply may come from another thread at any moment, and frees the FUSE request. */
    lm_cancel_swap((struct lm_cancel){0});
    request->fs->unanswered++;
    struct lm_parked_request *parked = g_new0(struct lm_parked_request, 1);
    parked->request = *request;
    return parked;
}

static void unpark(struct lm_parked_request *parked)
{
    parked->request.fs->unanswered--;
    g_free(parked);
}

void lm_parked_resume(struct lm_parked_request *parked, int failure)
{
    parked->resume(parked, failure);
    unpark(parked);
}

bool lm_parked_is_abandoned(void *parked)
{
    return lm_fs_request_abandoned(&((struct lm_parked_request *)parked)->request);
}

void lm_parked_reply_read(void *parked, const struct iovec *parts, int count,
                          const struct lm_error *err)
{
    fuse_req_t fuse = ((struct lm_parked_request *)parked)->request.fuse;
    if (err)
        fuse_reply_err(fuse, lm_read_failure(err));
    else
        fuse_reply_iov(fuse, parts, count);
    unpark(parked);
}
