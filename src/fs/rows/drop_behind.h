/* Takes from the kernel the pages of a huge view that its reader has passed. They would push
 * everything else out of the page cache, and a second copy is in the view's spill. */
#pragma once

#include "fs/node/session.h"

/* Call it for each read of the file. */
void lm_drop_behind_note(struct lm_fs *fs, struct lm_node *file, uint64_t file_size,
                         uint64_t offset, size_t length);
/* Not for a request's thread: it waits for any read of those pages. */
void lm_drop_behind_sweep(struct lm_fs *fs);
