#pragma once

#include "store/ops.h"

/* The backend that serves location, borrowed. NULL on failure. */
struct lm_backend *lm_route(const struct lm_store *store, const char *location,
                            struct lm_error *err);
/* Puts location before the text of a backend's error, and returns code. */
enum lm_code lm_name_location(enum lm_code code, const char *location, struct lm_error *err);
