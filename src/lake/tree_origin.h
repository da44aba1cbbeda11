#pragma once

#include "lakemount/lake/tree.h"

/* tree has its table, identity, snapshot id and kind. */
struct lm_tree_origin *lm_tree_origin_new(struct lm_tree *tree, struct lm_budget *budget);
/* The caller g_frees the location. */
struct lm_object lm_tree_origin_object(const struct lm_tree_origin *origin,
                                       const struct lm_entry *entry, int64_t size);
