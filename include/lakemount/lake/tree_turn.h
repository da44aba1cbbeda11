/* Large trees are built in turn when memory is short. */
#pragma once

#include "lakemount/lake/lake.h"

/* What a build has been charged. It starts as all zeros, and lm_tree_turn_end accepts that. */
struct lm_tree_turn {
    struct lm_lake *lake; /* NULL unless the build was large enough to take a turn */
    int64_t loading_bytes;
    int64_t building_bytes;
    GPtrArray *manifests; /* those that were in memory, which the wait must not evict */
    uint64_t table_identity;
    int64_t snapshot_id;
};

/* Waits until the snapshot's tree fits, with more_per_file bytes for each of its files, or until
 * nothing more can give way. Honours lm_cancelled. Whoever has a turn must not wait for another.
 * A bare tree takes none if a turn for its snapshot is under way, since that one waits for it. */
enum lm_code lm_tree_turn_take(struct lm_lake *lake, const struct lm_table *table,
                               const struct lm_snapshot *snapshot, int64_t more_per_file,
                               struct lm_tree_turn *turn, struct lm_error *err);
/* The manifests are loaded, and so are counted by the memo. */
void lm_tree_turn_loaded(struct lm_tree_turn *turn);
void lm_tree_turn_end(struct lm_tree_turn *turn);
#define LM_SCOPED_TURN __attribute__((cleanup(lm_tree_turn_end)))
