/* Bounds the memory that visited snapshots hold. The kernel remembers every file that it has seen
 * until memory is short, and each of those nodes keeps its snapshot's tree. So a snapshot in use is
 * "warm", and a thread asks the kernel to forget the files of those that were used longest ago. */
#pragma once

#include "fs/node/session.h"
#include "lakemount/lake/tree.h"

struct lm_warm_list *lm_warm_list_new(struct lm_fs *fs);
enum lm_code lm_warm_list_start(struct lm_warm_list *list, struct lm_error *err);
/* Call it while requests are still served: the thread may be waiting for one. */
void lm_warm_list_stop(struct lm_warm_list *list);
void lm_warm_list_free(struct lm_warm_list *list);

/* A reference to the tree of a snapshot's top node if it is warm, else NULL. */
struct lm_tree *lm_warm_tree(struct lm_warm_list *list, const struct lm_node *snapshot);
/* Records that the kernel is about to learn files of directory, which node stands for. */
void lm_warm_touch(struct lm_warm_list *list, const struct lm_node *snapshot, struct lm_tree *tree,
                   struct lm_node *node, const struct lm_directory *directory);
/* Records that the kernel is about to learn of a subdirectory, though not yet of its files. */
void lm_warm_mention(struct lm_warm_list *list, const struct lm_node *snapshot,
                     struct lm_node *node);
