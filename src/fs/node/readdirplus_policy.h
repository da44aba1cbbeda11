/* Tells programs that want only names (find, ls -R, globs) from those that go on to stat each file.
 * Attributes in a listing make the kernel build an inode for every file, which is most of its cost,
 * but a file listed without them costs a round trip if it is used. A wrong guess only costs time.
 */
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <sys/types.h>

enum lm_listing_detail {
    LM_LIST_ATTRIBUTES,
    LM_LIST_PROBE, /* attributes for all but the first file, to see whether it is looked up */
    LM_LIST_NAMES,
};

enum {
    LM_READDIRPLUS_SLOTS = 61
};

/* All zeros to start with. Safe on any thread. */
struct lm_readdirplus_policy {
    struct lm_readdir_history {
        _Atomic pid_t process;
        atomic_size_t listed;
        atomic_bool looks_up;
    } by_process[LM_READDIRPLUS_SLOTS];
};

/* process is about to list a directory of that many files. */
enum lm_listing_detail lm_readdirplus_choose(struct lm_readdirplus_policy *policy, pid_t process,
                                             size_t files);
void lm_readdirplus_note_lookup(struct lm_readdirplus_policy *policy, pid_t process);
