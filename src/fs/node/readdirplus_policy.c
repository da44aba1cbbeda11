#include "fs/node/readdirplus_policy.h"

#include <stdbool.h>

enum {
    FILES_BEFORE_JUDGING = 2000
};

static struct lm_readdir_history *slot_of(struct lm_readdirplus_policy *policy, pid_t process)
{
    return &policy->by_process[(unsigned)process % LM_READDIRPLUS_SLOTS];
}

enum lm_listing_detail lm_readdirplus_choose(struct lm_readdirplus_policy *policy, pid_t process,
                                             size_t files)
{
    struct lm_readdir_history *history = slot_of(policy, process);
    if (atomic_exchange(&history->process, process) != process) {
        history->listed = 0;
        history->looks_up = false;
    }
    size_t before = atomic_fetch_add(&history->listed, files);
    if (history->looks_up || files == 0)
        return LM_LIST_ATTRIBUTES;
    return before < FILES_BEFORE_JUDGING ? LM_LIST_PROBE : LM_LIST_NAMES;
}

void lm_readdirplus_note_lookup(struct lm_readdirplus_policy *policy, pid_t process)
{
    struct lm_readdir_history *history = slot_of(policy, process);
    if (history->process == process)
        history->looks_up = true;
}
