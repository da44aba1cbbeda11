#include "fs/rows/drop_behind.h"

#define HUGE_FILE (UINT64_C(1) << 30)
#define STEP (UINT64_C(64) << 20)

struct passed_range {
    struct lm_node *file; /* held */
    uint64_t offset;
};

void lm_drop_behind_note(struct lm_fs *fs, struct lm_node *file, uint64_t file_size,
                         uint64_t offset, size_t length)
{
    uint64_t step = (offset + length) / STEP;
    if (file_size <= HUGE_FILE || step == offset / STEP || step < 2)
        return;
    struct passed_range range = {lm_node_hold(fs, file), (step - 2) * STEP};
    g_async_queue_push(fs->passed_ranges, g_memdup2(&range, sizeof range));
}

void lm_drop_behind_sweep(struct lm_fs *fs)
{
    for (int left = g_async_queue_length(fs->passed_ranges); left > 0; left--) {
        g_autofree struct passed_range *range = g_async_queue_pop(fs->passed_ranges);
        fuse_lowlevel_notify_inval_inode(fs->session, (uintptr_t)range->file, (off_t)range->offset,
                                         (off_t)STEP);
        lm_node_release(fs, range->file, 1);
    }
}
