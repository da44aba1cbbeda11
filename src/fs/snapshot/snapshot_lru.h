/* Bounds the memory that visited snapshots hold. The kernel remembers every file that it has seen
 * until memory is short, and each of those nodes keeps its manifest. So the snapshots that were
 * used longest ago give up their trees, and the kernel is asked to forget their files. */
#pragma once

#include "fs/node/session.h"
#include "lakemount/lake/tree.h"

struct lm_snapshot_lru *lm_snapshot_lru_new(struct lm_fs *fs);
void lm_snapshot_lru_free(struct lm_snapshot_lru *lru);

/* A reference to the tree of a snapshot's top node if the LRU has it, else NULL. */
struct lm_tree *lm_snapshot_lru_tree(struct lm_snapshot_lru *lru, const struct lm_node *snapshot);
/* Records a use of directory, which node stands for. file, if not NULL, is one of its files that
 * the kernel is about to learn of. */
void lm_snapshot_lru_touch(struct lm_snapshot_lru *lru, const struct lm_node *snapshot,
                           struct lm_tree *tree, struct lm_node *node,
                           const struct lm_directory *directory, const struct lm_file *file);
/* Records that the kernel is about to learn of a subdirectory, though not yet of its files. */
void lm_snapshot_lru_add_directory(struct lm_snapshot_lru *lru, const struct lm_node *snapshot,
                                   struct lm_node *node);
/* Records that the kernel is about to learn of the whole version as a file in parent. */
void lm_snapshot_lru_add_whole_file(struct lm_snapshot_lru *lru, const struct lm_node *snapshot,
                                    struct lm_node *parent, const char *name);
/* Evicts the least recently used snapshot if its time has come. Never call it from a request. */
bool lm_snapshot_lru_evict(struct lm_snapshot_lru *lru);
