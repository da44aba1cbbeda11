/* libfuse 3.14 can't give the kernel two flags that we need, so its reply is caught in a pipe, and
 * sent on with them set. A kernel too old for a flag ignores it. */
#include "fs/handshake.h"

#include <errno.h>
#include <linux/fuse.h>
#include <stdlib.h>
#include <unistd.h>

#include "lakemount/base/file.h"

struct init_reply {
    struct fuse_out_header header;
    struct fuse_init_out init;
    char later_fields[256];
};

/* Gives the reply's length, or -1 with errno set. */
static ssize_t catch_reply(struct fuse_session *session, const struct fuse_buf *request,
                           struct init_reply *reply)
{
    int device = fuse_session_fd(session);
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) != 0)
        return -1;
    LM_SCOPED_FD int reading = ends[0];
    LM_SCOPED_FD int writing = ends[1];
    /* ThreadSanitizer follows dup but not fcntl, and learns the order of requests from this fd. */
    LM_SCOPED_FD int saved = dup(device);
    if (saved < 0 || dup3(writing, device, O_CLOEXEC) < 0)
        return -1;
    fuse_session_process_buf(session, request);
    return dup3(saved, device, O_CLOEXEC) < 0 ? -1 : read(reading, reply, sizeof *reply);
}

enum lm_code lm_fuse_init(struct fuse_session *session, struct lm_error *err)
{
    struct fuse_buf request = {0};
    struct init_reply reply = {0};
    int received = fuse_session_receive_buf(session, &request);
    ssize_t length = received > 0 ? catch_reply(session, &request, &reply) : -1;
    int failure = received > 0 ? errno : ENODEV;
    free(request.mem);
    if (length < 0)
        return lm_fail_errno(err, failure, "the FUSE handshake failed");
    /* Otherwise one slow dataset holds up every other lookup in its directory. */
    reply.init.flags |= FUSE_PARALLEL_DIROPS;
    /* No file here can be setuid or have capabilities, so the kernel need not ask at each write. */
    reply.init.flags |= FUSE_HANDLE_KILLPRIV_V2;
    if (!lm_write_all(fuse_session_fd(session), &reply, (size_t)length))
        return lm_fail_errno(err, errno, "the kernel refused the FUSE handshake");
    return reply.header.error ? lm_fail_errno(err, -reply.header.error, "the FUSE handshake failed")
                              : LM_OK;
}
