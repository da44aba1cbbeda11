/* The disk cache. Calls block, are safe on any thread, and never fail: what can't be written is
 * dropped, and what can't be read or does not match its checksum is a miss. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/uio.h>

#include "cache/blocks/block.h"
#include "lakemount/base/error.h"

struct lm_disk;

/* Consecutive blocks of one segment of an object. */
struct lm_disk_run {
    struct lm_cache_key key;
    const char *location;
    char version[LM_VERSION_SIZE];
    uint64_t first;
    size_t count;
    struct iovec blocks[LM_SEGMENT_BLOCKS];
};

enum lm_code lm_disk_open(const char *directory, uint64_t limit, struct lm_disk **disk,
                          struct lm_error *err);
void lm_disk_free(struct lm_disk *disk);
/* Brings the cache within its limit, which may be lower than when it was filled. */
void lm_disk_trim(struct lm_disk *disk);

/* Fills the blocks that it can, marks them in found, and sets run's version to theirs. Gives false
 * if there are none. */
bool lm_disk_load(struct lm_disk *disk, struct lm_disk_run *run, bool *found);
/* Replaces what the segment holds of another version. */
void lm_disk_store(struct lm_disk *disk, const struct lm_disk_run *run);
void lm_disk_forget(struct lm_disk *disk, struct lm_cache_key key, uint64_t size);
/* Removes every file of these objects, whatever its key, and each that records no location. */
void lm_disk_erase(struct lm_disk *disk, const char *const *locations, size_t count);

/* Whole objects. NULL is a miss. */
GString *lm_disk_get(struct lm_disk *disk, struct lm_cache_key key, size_t limit);
void lm_disk_remove(struct lm_disk *disk, struct lm_cache_key key);
void lm_disk_put(struct lm_disk *disk, struct lm_cache_key key, const char *location,
                 const GString *content);
