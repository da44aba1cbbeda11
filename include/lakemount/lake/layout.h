/* Arranges a tree's files into sorted directories, with no two names alike. */
#pragma once

#include "lakemount/lake/tree.h"

struct lm_layout;

/* Fills tree, which has its names chunk, with at most capacity files. */
struct lm_layout *lm_layout_new(struct lm_tree *tree, size_t capacity);
/* Each name in path is already safe. */
void lm_layout_add(struct lm_layout *layout, const char *path, const struct lm_entry *entry,
                   uint32_t owner);
/* Frees layout. Names that collide get a hash, or in a file set give LM_CORRUPT. */
enum lm_code lm_layout_finish(struct lm_layout *layout, struct lm_error *err);
