/* The commit that removes snapshots, for expire and drop. */
#pragma once

#include "maintain/sweep/sweep.h"

/* Sets kept[i] for each of table's snapshots that must stay. */
typedef enum lm_code (*lm_snapshot_keeper)(void *context, const struct lm_table *table, bool *kept,
                                           struct lm_error *err);

/* Fills sweep->expiring with the snapshots that keeper lets go. */
enum lm_code lm_removal_plan(struct lm_sweep *sweep, lm_snapshot_keeper keeper, void *context,
                             struct lm_error *err);
/* Removes them from the table. keeper is asked again for each attempt, and those that it then keeps
 * leave sweep->expiring. */
enum lm_code lm_removal_commit(struct lm_sweep *sweep, lm_snapshot_keeper keeper, void *context,
                               struct lm_error *err);
