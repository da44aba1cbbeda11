#include "fs/node/readdirplus_policy.h"

#include <stdbool.h>

enum {
    FILES_BEFORE_JUDGING = 2000
};

static struct lm_lister *slot_of(struct lm_listers *listers, pid_t process)
{
    return &listers->by_process[(unsigned)process % LM_LISTERS];
}

enum lm_listing_detail lm_listers_choose(struct lm_listers *listers, pid_t process, size_t files)
{
    struct lm_lister *lister = slot_of(listers, process);
    if (atomic_exchange(&lister->process, process) != process) {
        lister->listed = 0;
        lister->looks_up = false;
    }
    size_t before = atomic_fetch_add(&lister->listed, files);
    if (lister->looks_up || files == 0)
        return LM_LIST_ATTRIBUTES;
    return before < FILES_BEFORE_JUDGING ? LM_LIST_PROBE : LM_LIST_NAMES;
}

void lm_listers_note_lookup(struct lm_listers *listers, pid_t process)
{
    struct lm_lister *lister = slot_of(listers, process);
    if (lister->process == process)
        lister->looks_up = true;
}
