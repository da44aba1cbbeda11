/* size=object: sizes from the store, for tables whose manifests have them wrong. */
#pragma once

#include "lakemount/lake/tree.h"

/* Sets tree->sizes. An object that is missing or refused keeps the manifest's figure, so that it
 * fails alone, when it is read. */
enum lm_code lm_tree_measure_objects(struct lm_tree *tree, struct lm_memo *memo,
                                     struct lm_error *err);
