/* A way to an lm_shared that does not keep it alive. It is an lm_shared itself. */
#pragma once

#include "lakemount/base/shared.h"

struct lm_weak;

/* The target's destroy function must call lm_weak_clear before it frees anything. */
struct lm_weak *lm_weak_new(void *target);
void lm_weak_clear(struct lm_weak *weak);
/* A reference to the target, or NULL once it is gone. Accepts NULL. */
void *lm_weak_get(struct lm_weak *weak);
