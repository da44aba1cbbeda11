/* A file of a snapshot without the rest of its tree, for whatever may keep it for long: an inode,
 * or an open file. It holds one manifest, and lets the tree be evicted. */
#pragma once

#include "lakemount/lake/tree.h"

struct lm_detached_file {
    struct lm_tree_origin *origin; /* a reference */
    void *owner;                   /* a reference to what keeps entry alive */
    const struct lm_entry *entry;
    int64_t size;         /* as lm_tree_size */
    uint64_t withholding; /* the hash of the deletes that withhold it, or 0 */
    uint32_t index;       /* among the tree's files */
};

struct lm_detached_file lm_tree_detach(const struct lm_tree *tree, const struct lm_file *file);
/* After a copy of the struct, takes references for the copy. */
void lm_detached_file_hold(const struct lm_detached_file *file);
void lm_detached_file_clear(struct lm_detached_file *file);
#define LM_SCOPED_DETACHED __attribute__((cleanup(lm_detached_file_clear)))

/* Whether two files are one object under one set of deletes. lm_tree_file_hash agrees with it. */
bool lm_detached_file_equal(const struct lm_detached_file *a, const struct lm_detached_file *b);
/* As lm_tree_object. */
void lm_detached_file_object(const struct lm_detached_file *file, struct lm_object *object);
/* A reference to the file's tree, which is built again if it was evicted. NULL if that fails, or
 * the file is no longer at its index. */
struct lm_tree *lm_detached_file_tree(const struct lm_detached_file *file,
                                      struct lm_dataset *dataset);
