/* A walk's next files get what its last files got: their whole, their first bytes, or their
 * footers and some columns. */
#include "cache/readahead/plan.h"

#include <string.h>

#include "cache/readahead/columns.h"
#include "cache/readahead/runs.h"
#include "lakemount/base/location.h"

#define MAX_BYTES_AHEAD (64 * LM_MIB)
#define MAX_BYTES_PER_FILE (8 * LM_MIB)

enum {
    MAX_FILES_AHEAD = 96,
    MAX_COLUMN_FILES_AHEAD = 8,
    /* The two sides of a comparison drift apart by the files that only one has. */
    COMPARED_DRIFT = 64,
};

struct habit {
    uint64_t head;
    bool whole;
    bool footer;
    bool has_columns;
    struct lm_columns columns;
};

struct plan {
    struct lm_cache *cache;
    struct lm_walk *walk;
    struct habit habit;
    uint64_t allowance;
    GHashTable *compared; /* path to location, or NULL */
};

bool lm_same_extension(const char *a, const char *b)
{
    const char *left = strrchr(lm_location_base(a), '.');
    const char *right = strrchr(lm_location_base(b), '.');
    return left && right ? strcmp(left, right) == 0 : left == right;
}

static void learn(struct plan *plan)
{
    struct habit *habit = &plan->habit;
    LM_LOCKED(&plan->cache->lock);
    plan->allowance = MIN(lm_fetch_allowance(plan->cache), MAX_BYTES_AHEAD);
    for (size_t i = 0; i < LM_VISITS_KEPT && plan->walk->visits[i]; i++) {
        const struct lm_visit *visit = plan->walk->visits[i];
        habit->footer |= visit->footer;
        if (!visit->footer && visit->head > habit->head) {
            habit->head = visit->head;
            habit->whole = visit->head == visit->size;
        }
        for (size_t word = 0; word < LM_COLUMN_WORDS; word++) {
            habit->columns.words[word] |= visit->columns.words[word];
            habit->has_columns |= visit->columns.words[word] != 0;
        }
    }
}

static GHashTable *list_compared(const struct lm_walk *walk, size_t depth)
{
    const struct lm_sequence *other = walk->compared;
    GHashTable *locations = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    size_t end = MIN(walk->compared_index + walk->stride + depth + COMPARED_DRIFT, other->count);
    for (size_t i = walk->compared_index - MIN(walk->compared_index, COMPARED_DRIFT); i < end;
         i++) {
        struct lm_object object;
        if (other->object_at(other, i, &object))
            g_hash_table_insert(locations, other->path_at(other, i), object.location);
    }
    return locations;
}

static bool is_wanted(const struct plan *plan, size_t index, const struct lm_object *object)
{
    const struct lm_walk *walk = plan->walk;
    if (object->size == 0 || lm_location_is_local(object->location))
        return false;
    g_autofree char *path = walk->sequence->path_at(walk->sequence, index);
    if (!plan->compared)
        return walk->mixed_extensions || lm_same_extension(path, walk->path);
    /* A comparison reads neither a file that one side lacks nor one that both share. */
    const char *counterpart = g_hash_table_lookup(plan->compared, path);
    return counterpart && strcmp(counterpart, object->location) != 0;
}

static uint64_t bytes_expected(const struct habit *habit, uint64_t size)
{
    if (size <= LM_SMALL_FILE)
        return size;
    if (habit->footer)
        return MIN(size, 2 * LM_BLOCK_SIZE);
    /* Small files are read whole even by head, so they say little about a large one. */
    uint64_t guess = habit->whole ? MAX(4 * habit->head, LM_MIB) : habit->head;
    return MIN(size, MIN(guess, MAX_BYTES_PER_FILE));
}

/* False if there is no room for it now. */
static bool fetch_file(const struct plan *plan, const struct lm_object *object, bool columns)
{
    struct lm_cache_key key = lm_cache_key("", object->location, object->size, object->identity);
    const struct habit *habit = &plan->habit;
    LM_LOCKED(&plan->cache->lock);
    struct lm_source source = {lm_cached_object_get(plan->cache, key, object),
                               plan->walk->sequence->store};
    bool fetched;
    if (habit->footer && object->size > LM_SMALL_FILE) {
        fetched = lm_columns_prepare(source, columns ? &habit->columns : NULL,
                                     plan->allowance / MAX_COLUMN_FILES_AHEAD);
    } else {
        struct lm_span span = {0, MIN(bytes_expected(habit, object->size), plan->allowance)};
        source.entry->read_whole = habit->whole && habit->head > LM_MIB;
        fetched = lm_fetch_ahead(source, span, 2 * LM_MIB) == span.end;
    }
    lm_cached_object_release(source.entry);
    return fetched;
}

/* Goes over the next depth files, and fetches those after *reached. */
static void fetch_files(const struct plan *plan, const struct lm_order *order, size_t depth,
                        bool columns, size_t *reached)
{
    const struct lm_walk *walk = plan->walk;
    size_t here = 0, done = 0, index;
    lm_order_rank(order, walk->index, &here);
    lm_order_rank(order, *reached, &done);
    /* While a large file is being read, the start of the next one is enough. */
    uint64_t bytes = plan->habit.whole ? walk->visits[0]->size : 0;
    for (size_t rank = here + 1; rank <= here + depth && lm_order_at(order, rank, &index); rank++) {
        struct lm_object object;
        if (!walk->sequence->object_at(walk->sequence, index, &object))
            continue;
        G_GNUC_UNUSED g_autofree char *location = object.location;
        if ((rank > done || plan->compared) && !is_wanted(plan, index, &object))
            continue;
        if (rank > done) {
            if (!fetch_file(plan, &object, columns))
                return;
            *reached = index;
        }
        uint64_t expected =
            plan->habit.whole ? object.size : bytes_expected(&plan->habit, object.size);
        bytes += lm_blocks_in(expected) * LM_BLOCK_SIZE;
        if (bytes >= plan->allowance)
            return;
    }
}

void lm_plan_walk(struct lm_cache *cache, struct lm_walk *walk, const struct lm_order *order)
{
    size_t depth = MIN((size_t)1 << (2 * walk->streak - 1), MAX_FILES_AHEAD); /* 2, 8, 32 */
    depth = MIN(depth * walk->stride, LM_ORDER_REACH);
    g_autoptr(GHashTable) compared = walk->compared ? list_compared(walk, depth) : NULL;
    struct plan plan = {.cache = cache, .walk = walk, .compared = compared};
    learn(&plan);
    if (plan.habit.footer && plan.habit.has_columns)
        fetch_files(&plan, order, MIN(depth, MAX_COLUMN_FILES_AHEAD), true, &walk->columns_index);
    fetch_files(&plan, order, depth, false, &walk->fetched_index);
}
