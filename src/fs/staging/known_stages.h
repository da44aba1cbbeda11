/* The stages that the kernel has been told of. A publish or an abort removes a stage behind the
 * kernel's back, and unless it is told, it keeps the stage's nodes, and so its descriptor. */
#pragma once

#include "fs/staging/staged.h"

struct lm_known_stages *lm_known_stages_new(struct lm_fs *fs);
void lm_known_stages_free(struct lm_known_stages *known);

void lm_known_stages_add(struct lm_known_stages *known, struct lm_fixed_node *staging,
                         struct lm_stage *stage);
/* Has the kernel forget those that are gone. It waits for requests, so never call it from one. */
void lm_known_stages_sweep(struct lm_known_stages *known);
