/* The bytes of a file in order, decompressed as they are read. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "lakemount/format/source.h"

typedef struct lm_inflater lm_inflater;

/* If decompresses, gzip and zstd are known by their first bytes. Other bytes pass unchanged. */
struct lm_inflater *lm_inflater_new(struct lm_byte_source source, bool decompresses);
void lm_inflater_free(struct lm_inflater *inflater);
/* Gives fewer bytes than size only at the end. LM_INVALID if they are damaged or cut short. */
enum lm_code lm_inflater_read(struct lm_inflater *inflater, char *into, size_t size, size_t *got,
                              struct lm_error *err);
