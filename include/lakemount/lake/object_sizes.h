/* Sizes from the store, for tables whose manifests have them wrong. */
#pragma once

#include "lakemount/lake/tree.h"

/* size=object: sets tree->sizes. An object that is missing or refused keeps the manifest's figure,
 * so that it fails alone, when it is read. */
enum lm_code lm_tree_measure_objects(struct lm_tree *tree, struct lm_memo *memo,
                                     struct lm_error *err);
/* Fails unless the object exists and is empty. The kernel never reads a file of size 0, so nothing
 * else would notice. Blocks, but a yes is remembered. */
enum lm_code lm_object_confirm_empty(struct lm_store *store, const struct lm_object *object,
                                     struct lm_memo *memo, struct lm_error *err);
