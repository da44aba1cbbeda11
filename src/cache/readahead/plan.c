/* A scan's next files get what its last files got: their whole, their first bytes, or their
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

struct access_pattern {
    uint64_t head;
    bool whole;
    bool footer;
    bool has_columns;
    struct lm_columns columns;
};

struct plan {
    struct lm_block_cache *cache;
    struct lm_file_scan *scan;
    struct access_pattern pattern;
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
    struct access_pattern *pattern = &plan->pattern;
    plan->allowance = MIN(lm_block_cache_allowance(plan->cache), MAX_BYTES_AHEAD);
    for (size_t i = 0; i < LM_ACCESSES_KEPT && plan->scan->accesses[i]; i++) {
        struct lm_parts_read read = lm_file_access_parts(plan->scan->accesses[i]);
        pattern->footer |= read.footer;
        if (!read.footer && read.head > pattern->head) {
            pattern->head = read.head;
            pattern->whole = read.head == plan->scan->accesses[i]->size;
        }
        for (size_t word = 0; word < LM_COLUMN_WORDS; word++) {
            pattern->columns.words[word] |= read.columns.words[word];
            pattern->has_columns |= read.columns.words[word] != 0;
        }
    }
}

static GHashTable *list_compared(const struct lm_file_scan *scan, size_t depth)
{
    const struct lm_sequence *other = scan->compared;
    GHashTable *locations = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    size_t end = MIN(scan->compared_index + scan->stride + depth + COMPARED_DRIFT, other->count);
    for (size_t i = scan->compared_index - MIN(scan->compared_index, COMPARED_DRIFT); i < end;
         i++) {
        struct lm_object object;
        if (other->object_at(other, i, &object))
            g_hash_table_insert(locations, other->path_at(other, i), object.location);
    }
    return locations;
}

static bool is_wanted(const struct plan *plan, size_t index, const struct lm_object *object)
{
    const struct lm_file_scan *scan = plan->scan;
    if (object->size == 0 || lm_location_is_local(object->location))
        return false;
    g_autofree char *path = scan->sequence->path_at(scan->sequence, index);
    if (!plan->compared)
        return scan->mixed_extensions || lm_same_extension(path, scan->path);
    /* A comparison reads neither a file that one side lacks nor one that both share. */
    const char *counterpart = g_hash_table_lookup(plan->compared, path);
    return counterpart && strcmp(counterpart, object->location) != 0;
}

static uint64_t bytes_expected(const struct access_pattern *pattern, uint64_t size)
{
    if (size <= LM_SMALL_FILE)
        return size;
    if (pattern->footer)
        return MIN(size, 2 * LM_BLOCK_SIZE);
    /* Small files are read whole even by head, so they say little about a large one. */
    uint64_t guess = pattern->whole ? MAX(4 * pattern->head, LM_MIB) : pattern->head;
    return MIN(size, MIN(guess, MAX_BYTES_PER_FILE));
}

static bool fetch_as_expected(const struct plan *plan, struct lm_cache_ref ref, bool is_parquet,
                              bool columns)
{
    const struct access_pattern *pattern = &plan->pattern;
    struct lm_hints *hints = lm_hints_of(ref);
    LM_LOCKED(&hints->lock);
    if (pattern->footer && ref.size > LM_SMALL_FILE)
        return !is_parquet || lm_columns_prepare(ref, columns ? &pattern->columns : NULL,
                                                 plan->allowance / MAX_COLUMN_FILES_AHEAD);
    struct lm_span span = {0, MIN(bytes_expected(pattern, ref.size), plan->allowance)};
    hints->read_whole = pattern->whole && pattern->head > LM_MIB;
    return lm_cache_ref_prefetch(ref, span, 2 * LM_MIB) == span.end;
}

/* False if there is no room for it now. */
static bool fetch_file(const struct plan *plan, const struct lm_object *object, bool columns)
{
    struct lm_cache_ref ref = lm_cache_ref_open(plan->cache, plan->scan->sequence->store, object);
    bool fetched = fetch_as_expected(plan, ref, object->is_parquet, columns);
    lm_cache_ref_close(ref);
    return fetched;
}

/* Goes over the next depth files, and fetches those after *reached. */
static void fetch_files(const struct plan *plan, const struct lm_order *order, size_t depth,
                        bool columns, size_t *reached)
{
    const struct lm_file_scan *scan = plan->scan;
    size_t here = 0, done = 0, index;
    lm_order_rank(order, scan->index, &here);
    lm_order_rank(order, *reached, &done);
    /* While a large file is being read, the start of the next one is enough. */
    uint64_t bytes = plan->pattern.whole ? scan->accesses[0]->size : 0;
    for (size_t rank = here + 1; rank <= here + depth && lm_order_at(order, rank, &index); rank++) {
        struct lm_object object;
        if (!scan->sequence->object_at(scan->sequence, index, &object))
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
            plan->pattern.whole ? object.size : bytes_expected(&plan->pattern, object.size);
        bytes += lm_blocks_in(expected) * LM_BLOCK_SIZE;
        if (bytes >= plan->allowance)
            return;
    }
}

void lm_file_scan_plan(struct lm_block_cache *cache, struct lm_file_scan *scan,
                       const struct lm_order *order)
{
    size_t depth = MIN((size_t)1 << (2 * scan->streak - 1), MAX_FILES_AHEAD); /* 2, 8, 32 */
    depth = MIN(depth * scan->stride, LM_ORDER_RADIUS);
    g_autoptr(GHashTable) compared = scan->compared ? list_compared(scan, depth) : NULL;
    struct plan plan = {.cache = cache, .scan = scan, .compared = compared};
    learn(&plan);
    if (plan.pattern.footer && plan.pattern.has_columns)
        fetch_files(&plan, order, MIN(depth, MAX_COLUMN_FILES_AHEAD), true, &scan->columns_index);
    fetch_files(&plan, order, depth, false, &scan->fetched_index);
}
