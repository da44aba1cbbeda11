/* The first in the queue charges what it will need before it waits. That makes the memo, idle
 * snapshots and data blocks give way, each by its usual rule. */
#include "lakemount/lake/tree_turn.h"

#include "lake/dataset.h"
#include "lakemount/base/clock.h"
#include "lakemount/base/metrics.h"
#include "lakemount/lake/fileset.h"

enum {
    /* Estimates for one file: its place in the tree, with the space to sort it in; its entry in a
     * manifest; and its row in a file set's list. */
    TREE_BYTES = 56,
    ENTRY_BYTES = 150,
    ROW_BYTES = 350,
    MOST_FILES = 100 * 1000 * 1000,
    SMALL_SHARE = 128, /* of the budget; such a build never waits */
    POLL_MS = 10,
    /* Snapshots that stay busy, or a build whose store has frozen, must not stop others for ever.
     */
    PATIENCE_MS = 10 * 1000,
};

LM_COUNTER(trees_delayed, "lakemount_trees_delayed_total",
           "Snapshot directories that waited for memory before they were built.")

/* A file set's manifests list its lists, whose rows are its files. */
static int64_t count_files(const struct lm_manifest_list *list, bool is_fileset)
{
    int64_t count = 0;
    for (const struct lm_manifest_file *file = list->files; file < list->files + list->count;
         file++) {
        count += CLAMP(is_fileset ? file->added_rows : file->added_files, 0, MOST_FILES);
        count += CLAMP(is_fileset ? file->existing_rows : file->existing_files, 0, MOST_FILES);
    }
    return count;
}

static int64_t bytes_to_load(const struct lm_loader *loader, const struct lm_table *table,
                             const struct lm_manifest_list *list, GPtrArray *loaded)
{
    int64_t parsed = 0;
    int64_t stored = 0;
    for (const struct lm_manifest_file *file = list->files; file < list->files + list->count;
         file++) {
        struct lm_manifest *manifest = lm_peek_manifest(loader, table, file);
        if (manifest) {
            g_ptr_array_add(loaded, manifest);
        } else {
            parsed += CLAMP(lm_manifest_file_live(file), 0, MOST_FILES) * ENTRY_BYTES;
            stored += CLAMP(file->length, 0, INT32_MAX);
        }
    }
    return parsed + MIN(stored, lm_manifest_bytes_in_flight(loader));
}

struct waiter {
    GList link;
    uint64_t table_identity;
    int64_t snapshot_id;
    bool is_bare;    /* it builds the snapshot's tree, and nothing on top */
    bool is_covered; /* by another build's turn */
};

static bool is_covered(const struct lm_lake *lake, const struct waiter *waiter)
{
    for (const GSList *link = lake->tree_turns; link && waiter->is_bare; link = link->next) {
        const struct lm_tree_turn *turn = link->data;
        if (turn->table_identity == waiter->table_identity &&
            turn->snapshot_id == waiter->snapshot_id)
            return true;
    }
    return false;
}

static enum lm_code wait_to_be_first(struct lm_lake *lake, struct waiter *waiter,
                                     struct lm_error *err)
{
    LM_LOCKED(&lake->lock);
    g_queue_push_tail_link(&lake->tree_waiters, &waiter->link);
    for (;;) {
        waiter->is_covered = is_covered(lake, waiter);
        if (waiter->is_covered || lake->tree_waiters.head == &waiter->link)
            return LM_OK;
        if (lm_cancelled())
            return lm_fail(err, LM_CANCELLED, "interrupted");
        lm_cond_wait_ms(&lake->changed, &lake->lock, LM_CANCEL_POLL_MS);
    }
}

static void leave_queue(struct lm_lake *lake, struct waiter *waiter, struct lm_tree_turn *turn)
{
    LM_LOCKED(&lake->lock);
    g_queue_unlink(&lake->tree_waiters, &waiter->link);
    if (turn->lake)
        lake->tree_turns = g_slist_prepend(lake->tree_turns, turn);
    pthread_cond_broadcast(&lake->changed);
}

/* The caller is one of the lake's builds. */
static bool may_build(struct lm_lake *lake)
{
    struct lm_budget *budget = lake->options.budget;
    bool room_is_coming = lake->tree_builds > 1 || budget->evictable > 0;
    lm_memo_trim(lake->options.loader.memo);
    return budget->metadata <= budget->limit / 4 * 3 || !room_is_coming;
}

static enum lm_code wait_for_room(struct lm_lake *lake, struct lm_error *err)
{
    if (may_build(lake))
        return LM_OK;
    lm_metric_add(&trees_delayed, 1);
    int64_t deadline_ms = lm_monotonic_ms() + PATIENCE_MS;
    enum lm_code code = LM_OK;
    lake->options.budget->trees_waiting++;
    while (code == LM_OK && !may_build(lake) && lm_monotonic_ms() < deadline_ms)
        code = lm_sleep_ms(POLL_MS, err);
    lake->options.budget->trees_waiting--;
    return code;
}

enum lm_code lm_tree_turn_take(struct lm_lake *lake, const struct lm_table *table,
                               const struct lm_snapshot *snapshot, int64_t more_per_file,
                               struct lm_tree_turn *turn, struct lm_error *err)
{
    const struct lm_loader *loader = &lake->options.loader;
    LM_SCOPED struct lm_manifest_list *list = NULL;
    LM_TRY(lm_load_manifest_list(loader, table, snapshot, &list, err));
    bool is_fileset = lm_table_is_fileset(table);
    int64_t files = MIN(count_files(list, is_fileset), MOST_FILES);
    int64_t building = files * (TREE_BYTES + more_per_file + (is_fileset ? ROW_BYTES : 0));
    if (building + files * ENTRY_BYTES <= lake->options.budget->limit / SMALL_SHARE)
        return LM_OK;

    struct waiter waiter = {.table_identity = lm_table_identity(table),
                            .snapshot_id = snapshot->id,
                            .is_bare = more_per_file == 0};
    enum lm_code code = wait_to_be_first(lake, &waiter, err);
    if (code == LM_OK && !waiter.is_covered) {
        *turn = (struct lm_tree_turn){lake,
                                      0,
                                      building,
                                      g_ptr_array_new_with_free_func(lm_unref),
                                      waiter.table_identity,
                                      waiter.snapshot_id};
        turn->loading_bytes = bytes_to_load(loader, table, list, turn->manifests);
        lake->options.budget->metadata += turn->loading_bytes + turn->building_bytes;
        lake->tree_builds++;
        code = wait_for_room(lake, err);
    }
    leave_queue(lake, &waiter, turn);
    return code;
}

void lm_tree_turn_loaded(struct lm_tree_turn *turn)
{
    if (turn->lake)
        turn->lake->options.budget->metadata -= turn->loading_bytes;
    turn->loading_bytes = 0;
}

void lm_tree_turn_end(struct lm_tree_turn *turn)
{
    if (!turn->lake)
        return;
    turn->lake->options.budget->metadata -= turn->loading_bytes + turn->building_bytes;
    turn->lake->tree_builds--;
    g_ptr_array_unref(turn->manifests);
    LM_LOCKED(&turn->lake->lock);
    turn->lake->tree_turns = g_slist_remove(turn->lake->tree_turns, turn);
    *turn = (struct lm_tree_turn){0};
}
