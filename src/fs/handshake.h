/* The INIT exchange that opens a FUSE session. */
#pragma once

#include <fuse_lowlevel.h>

#include "lakemount/base/error.h"

/* Answers the first request of a mounted session. The kernel's limits are settled on return. */
enum lm_code lm_fuse_init(struct fuse_session *session, struct lm_error *err);
