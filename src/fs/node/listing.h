/* Handles of directories whose children are all known when they are opened. */
#pragma once

#include "fs/node/session.h"

/* Reading it from the start a second time runs its node's open again. */
struct lm_handle *lm_listing_new(void);
/* Takes child's reference. */
void lm_listing_add(struct lm_handle *listing, const char *name, struct lm_child child);
/* A name that the kernel must look up for itself. */
void lm_listing_add_name(struct lm_handle *listing, const char *name, mode_t type, uint64_t inode);
/* A listing of what node's own lookup gives for each of names, which ends with NULL. */
struct lm_handle *lm_listing_of(struct lm_fs_request *request, struct lm_node *node,
                                const char *const *names);
