/* What lake.c and dataset.c share. */
#pragma once

#include "lakemount/lake/lake.h"

/* Times are monotonic milliseconds. A catalog's answer is dated when its request began. */
#define LM_NEVER (INT64_MIN / 2)

/* A local catalog answers several times in a millisecond, so the clock can't order its answers. */
struct lm_moment {
    int64_t ms;
    uint64_t order;
};

struct lm_lake {
    struct lm_lake_options options;
    pthread_mutex_t lock; /* guards everything below, and every dataset; never held for a request */
    pthread_cond_t changed;
    GHashTable *datasets;
    GHashTable *reading_failures; /* by the root of a table */
    uint64_t moments;
    size_t loads_running;
    int64_t last_stat_ms; /* of a dataset that was out of date */
    unsigned stats_in_a_row;
    bool listing;
    int64_t listed_ms;
    int64_t list_failed_ms;
    struct lm_error list_failure;
    int64_t table_bytes; /* of the datasets' states */
    size_t tables;
    GQueue tree_waiters;
    GSList *tree_turns;        /* the lm_tree_turn of each build that has left the queue */
    atomic_size_t tree_builds; /* that have a turn, or are next; needs no lock */
};

struct lm_dataset {
    struct lm_lake *lake;
    char *name;
    bool declared;
    bool present; /* in the catalog, as of presence_noted */
    struct lm_moment presence_noted;

    struct lm_table *table;
    struct lm_error *failure; /* of the last load, if it failed */
    int64_t confirmed_ms;     /* when table was last known to be the current state */
    int64_t answered_ms;      /* when the last load ended */
    int64_t used_ms;
    int64_t committed_ms; /* by the wall clock; it outlasts table, and is 0 until that is loaded */
    bool committing;
    bool needs_reload; /* a commit has returned a state that could not be ordered against table */

    uint64_t loads_begun;
    uint64_t loads_ended;
    struct lm_moment load_began;
    bool adopted_during_load;
};

/* These need the lake's lock. */
struct lm_moment lm_lake_now(struct lm_lake *lake);
void lm_dataset_note_presence(struct lm_dataset *dataset, bool present, struct lm_moment as_of);
void lm_dataset_set_table(struct lm_dataset *dataset, struct lm_table *table);
