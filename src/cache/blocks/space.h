/* Keeps the disk cache's directory within its limit. The files' own sizes and mtimes are the only
 * index, so a crash loses nothing and several mounts may share the directory. */
#pragma once

#include "lakemount/base/thread.h"

struct lm_space {
    const char *directory; /* holds subdirectories of cache files, and nothing else */
    uint64_t limit;
    pthread_mutex_t lock;
    bool measured;
    uint64_t used;    /* as last measured, plus what was claimed since */
    uint64_t claimed; /* since it was last measured */
};

void lm_space_init(struct lm_space *space, const char *directory, uint64_t limit);
void lm_space_clear(struct lm_space *space);
/* Makes room for bytes by removing the files with the oldest mtimes; false if they can't fit. */
bool lm_space_claim(struct lm_space *space, uint64_t bytes);
/* Removes each file for which condition, given it open for reading, is true. */
void lm_space_remove_if(struct lm_space *space, bool (*condition)(int fd, void *context),
                        void *context);
