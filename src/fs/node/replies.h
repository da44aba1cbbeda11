/* Turns what nodes say into FUSE replies. Each lm_reply_ function replies exactly once. */
#pragma once

#include "fs/node/session.h"

/* Gives 0, or an errno after releasing the child's reference. */
int lm_child_entry(struct lm_fs_request *request, const struct lm_child *child,
                   struct fuse_entry_param *entry);

/* These reply with failure if it is not 0. The child's reference passes to the kernel. */
void lm_reply_child(struct lm_fs_request *request, int failure, const struct lm_child *child);
void lm_reply_status(struct lm_fs_request *request, int failure, struct lm_node *node);

/* As much of an open directory as fits in size; with_nodes is READDIRPLUS. */
void lm_reply_listing(struct lm_fs_request *request, struct lm_node *node, struct lm_handle *handle,
                      size_t size, off_t offset, bool with_nodes);

/* Extended attributes. A room of 0 asks for the length. */
void lm_reply_attribute(struct lm_fs_request *request, struct lm_node *node, const char *name,
                        size_t room);
void lm_reply_attribute_names(struct lm_fs_request *request, struct lm_node *node, size_t room);
