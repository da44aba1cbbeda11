/* Requests that are answered later, from any thread, so that no FUSE thread waits for them. */
#pragma once

#include "fs/node/session.h"

struct lm_parked_request {
    struct lm_fs_request request;
    /* For a request that waits for its node's attributes. */
    struct lm_node *node; /* the kernel keeps it until the reply */
    struct fuse_file_info info;
    void (*resume)(struct lm_parked_request *parked, int failure); /* replies */
};

struct lm_parked_request *lm_park(struct lm_fs_request *request);
/* Calls resume with 0 or an errno, and frees parked. */
void lm_parked_resume(struct lm_parked_request *parked, int failure);

/* Callbacks whose context is a parked request. The second is an lm_read_reply, and frees it. */
bool lm_parked_is_abandoned(void *parked);
void lm_parked_reply_read(void *parked, const struct iovec *parts, int count,
                          const struct lm_error *err);
