/* Converted bytes that memory has no room for, kept in scratch files until a reader takes them. A
 * stat is usually followed by a read, and writing the bytes costs far less than making them again.
 * Nothing depends on it: what can't be written or read back is converted again. */
#pragma once

#include "view/chunks.h"

struct lm_view_spills; /* all those of a mount; safe on any thread */
struct lm_view_spill;  /* an lm_shared: the scratch file of one measurement */

struct lm_view_spills *lm_view_spills_new(void);
void lm_view_spills_free(struct lm_view_spills *spills);
/* Drops those that nobody has used for that long. */
void lm_view_spills_expire(struct lm_view_spills *spills, int64_t idle_ms);

/* Appends chunk to *spill, which starts as NULL and becomes a reference. False if there is no room
 * for it. */
bool lm_view_spills_add(struct lm_view_spills *spills, struct lm_view_spill **spill,
                        const struct lm_view_chunk *chunk);
/* A reference to a new chunk of at most limit bytes from offset in that part, or NULL. */
struct lm_view_chunk *lm_view_spills_read(struct lm_view_spills *spills,
                                          struct lm_row_fingerprint part, uint64_t offset,
                                          size_t limit);
