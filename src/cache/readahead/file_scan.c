#include "cache/readahead/file_scan.h"

#include <stdlib.h>
#include <string.h>

#include "cache/readahead/plan.h"

enum {
    MAX_SCANS = 16,
    MAX_ORDERS = 16,
    EXPIRY_POLL_MS = 250,
    IDLE_WAIT_MS = 3600 * 1000,
    EXPIRY_US = 20 * 1000 * 1000,
    IN_USE_US = 500 * 1000,
    /* Threads take files slightly out of order, and a glob may leave some out. */
    CLOSE_STEP = 3,
    LOOSE_STEP = 16,
    MAX_STREAK = 8,
    MAX_UNPAIRED_ACCESSES = 2,
    /* Sorting may take a tenth of the time, so that a shuffled reader pays little for it. */
    SORT_COST_FACTOR = 10,
    SORT_BURST_US = 1000 * 1000,
};

struct known_order {
    struct lm_sequence *sequence;
    enum lm_order_kind kind;
    struct lm_order *order;
    int64_t used_us;
};

struct lm_file_scans {
    struct lm_block_cache *cache;
    pthread_t planner;
    pthread_mutex_t lock; /* guards the next three */
    pthread_cond_t changed;
    GQueue observations;
    bool stopping;
    /* The planner thread's own. */
    struct lm_file_scan scans[MAX_SCANS];
    struct known_order orders[MAX_ORDERS];
    int64_t sorting_paid_us;
};

struct observation {
    struct lm_sequence *sequence;
    struct lm_file_access *access;
};

struct match {
    struct lm_file_scan *scan;
    enum lm_order_kind kind;
    long step;
};

static void clear_scan(struct lm_file_scan *scan)
{
    lm_unref(scan->sequence);
    lm_unref(scan->compared);
    for (size_t i = 0; i < LM_ACCESSES_KEPT; i++)
        lm_unref(scan->accesses[i]);
    g_free(scan->path);
    *scan = (struct lm_file_scan){0};
}

static void clear_order(struct known_order *known)
{
    lm_unref(known->sequence);
    lm_order_free(known->order);
    *known = (struct known_order){0};
}

/* NULL if it would have to be sorted, and sorting has had its share. Valid until the next call. */
static const struct lm_order *order_of(struct lm_file_scans *scans, const struct lm_file_scan *scan,
                                       enum lm_order_kind kind)
{
    int64_t now = g_get_monotonic_time();
    struct known_order *oldest = scans->orders;
    for (struct known_order *known = scans->orders; known < scans->orders + MAX_ORDERS; known++) {
        if (known->sequence == scan->sequence && known->kind == kind &&
            lm_order_suits(known->order, scan->index)) {
            known->used_us = now;
            return known->order;
        }
        if (known->used_us < oldest->used_us)
            oldest = known;
    }
    if (kind != scan->kind && scans->sorting_paid_us > now + SORT_BURST_US)
        return NULL;
    clear_order(oldest);
    *oldest = (struct known_order){lm_ref(scan->sequence), kind,
                                   lm_order_new(scan->sequence, kind, scan->index), now};
    scans->sorting_paid_us =
        MAX(scans->sorting_paid_us, now) + SORT_COST_FACTOR * (g_get_monotonic_time() - now);
    return oldest->order;
}

/* Forward steps are better than backward ones, and short than long. */
static long distance(long step)
{
    return step > 0 ? step : 2 - step;
}

static void consider(struct lm_file_scans *scans, struct lm_file_scan *scan,
                     enum lm_order_kind kind, size_t index, struct match *best)
{
    if (best->scan && best->step == 1)
        return;
    const struct lm_order *order = order_of(scans, scan, kind);
    size_t from, to;
    if (!order || !lm_order_rank(order, scan->index, &from) || !lm_order_rank(order, index, &to))
        return;
    long step = (long)to - (long)from;
    long longest = scan->streak > 0 && kind == scan->kind ? LOOSE_STEP : CLOSE_STEP;
    bool skips_shared = scan->compared && kind == scan->kind && step > 0;
    if ((labs(step) <= longest || skips_shared) &&
        (!best->scan || distance(step) < distance(best->step)))
        *best = (struct match){scan, kind, step};
}

static struct match find_match(struct lm_file_scans *scans, const struct lm_sequence *sequence,
                               size_t index)
{
    struct match best = {0};
    struct lm_file_scan *latest = NULL;
    for (struct lm_file_scan *scan = scans->scans; scan < scans->scans + MAX_SCANS; scan++) {
        if (scan->sequence != sequence ||
            MAX(index, scan->index) - MIN(index, scan->index) >= LM_ORDER_RADIUS)
            continue;
        if (!latest || scan->used_us > latest->used_us)
            latest = scan;
    }
    if (!latest)
        return best;
    consider(scans, latest, latest->kind, index, &best);
    for (struct lm_file_scan *scan = scans->scans; scan < scans->scans + MAX_SCANS; scan++)
        if (scan->sequence == sequence && scan != latest &&
            MAX(index, scan->index) - MIN(index, scan->index) < LM_ORDER_RADIUS)
            consider(scans, scan, scan->kind, index, &best);
    for (enum lm_order_kind kind = 0; kind < LM_ORDER_KINDS; kind++)
        if (kind != latest->kind)
            consider(scans, latest, kind, index, &best);
    return best;
}

static struct lm_file_scan *start_scan(struct lm_file_scans *scans, struct lm_sequence *sequence,
                                       size_t index)
{
    struct lm_file_scan *oldest = scans->scans;
    for (struct lm_file_scan *scan = scans->scans; scan < scans->scans + MAX_SCANS; scan++)
        if (scan->used_us < oldest->used_us)
            oldest = scan;
    clear_scan(oldest);
    *oldest = (struct lm_file_scan){.sequence = lm_ref(sequence),
                                    .index = index,
                                    .fetched_index = LM_NO_INDEX,
                                    .columns_index = LM_NO_INDEX};
    return oldest;
}

static struct lm_file_scan *advance(struct match match, size_t index)
{
    struct lm_file_scan *scan = match.scan;
    if (match.step <= 0)
        return scan;
    if (match.kind != scan->kind) {
        scan->kind = match.kind;
        scan->fetched_index = scan->columns_index = LM_NO_INDEX;
    }
    scan->index = index;
    scan->stride = scan->compared ? (size_t)match.step : 1;
    scan->streak = match.step <= CLOSE_STEP || scan->compared ? MIN(scan->streak + 1, MAX_STREAK)
                                                              : scan->streak - 1;
    return scan;
}

static void record(struct lm_file_scan *scan, struct lm_file_access *access)
{
    char *path = scan->sequence->path_at(scan->sequence, access->index);
    scan->mixed_extensions |= scan->path && !lm_same_extension(scan->path, path);
    g_free(scan->path);
    scan->path = path;
    lm_unref(scan->accesses[LM_ACCESSES_KEPT - 1]);
    memmove(scan->accesses + 1, scan->accesses, (LM_ACCESSES_KEPT - 1) * sizeof *scan->accesses);
    scan->accesses[0] = lm_ref(access);
    scan->used_us = g_get_monotonic_time();
}

static void compare_with(struct lm_file_scan *scan, const struct lm_file_scan *other)
{
    lm_unref(scan->compared);
    scan->compared = lm_ref(other->sequence);
    scan->compared_index = other->index;
    scan->unpaired_accesses = 0;
}

/* Two scans that have just read the same path of different snapshots are taken for a comparison. */
static void pair_up(struct lm_file_scans *scans, struct lm_file_scan *scan)
{
    if (scan->compared && ++scan->unpaired_accesses > MAX_UNPAIRED_ACCESSES) {
        g_clear_pointer(&scan->compared, lm_unref);
        scan->fetched_index = scan->columns_index = LM_NO_INDEX;
        scan->streak = 0;
    }
    for (struct lm_file_scan *other = scans->scans; other < scans->scans + MAX_SCANS; other++) {
        if (other->sequence && other->sequence != scan->sequence &&
            strcmp(other->path, scan->path) == 0 && other->streak <= scan->streak + 1) {
            compare_with(scan, other);
            compare_with(other, scan);
        }
    }
}

static void follow(struct lm_file_scans *scans, struct lm_sequence *sequence,
                   struct lm_file_access *access)
{
    struct match match = find_match(scans, sequence, access->index);
    struct lm_file_scan *scan =
        match.scan ? advance(match, access->index) : start_scan(scans, sequence, access->index);
    record(scan, access);
    pair_up(scans, scan);
    if (scan->streak > 0)
        lm_file_scan_plan(scans->cache, scan, order_of(scans, scan, scan->kind));
}

void lm_file_scans_observe(struct lm_file_scans *scans, struct lm_sequence *sequence,
                           struct lm_file_access *access)
{
    struct observation seen = {sequence, lm_ref(access)};
    LM_LOCKED(&scans->lock);
    g_queue_push_tail(&scans->observations, g_memdup2(&seen, sizeof seen));
    pthread_cond_signal(&scans->changed);
}

/* Drops the scans that have stopped, and so their snapshots. Returns whether any are left. */
static bool expire_before(struct lm_file_scans *scans, int64_t before_us)
{
    bool left = false;
    for (struct lm_file_scan *scan = scans->scans; scan < scans->scans + MAX_SCANS; scan++) {
        if (scan->used_us < before_us)
            clear_scan(scan);
        left |= scan->sequence != NULL;
    }
    for (struct known_order *known = scans->orders; known < scans->orders + MAX_ORDERS; known++) {
        if (known->used_us < before_us)
            clear_order(known);
        left |= known->sequence != NULL;
    }
    return left;
}

/* Leaves *next NULL if it only woke to expire scans. False when the thread should end. */
static bool await_observation(struct lm_file_scans *scans, bool any_scans,
                              struct observation **next)
{
    LM_LOCKED(&scans->lock);
    if (scans->observations.length == 0 && !scans->stopping)
        lm_cond_wait_ms(&scans->changed, &scans->lock, any_scans ? EXPIRY_POLL_MS : IDLE_WAIT_MS);
    *next = g_queue_pop_head(&scans->observations);
    return *next || !scans->stopping;
}

/* A scan holds its snapshot's tree, so it is dropped sooner while another tree waits for room. */
static bool expire(struct lm_file_scans *scans)
{
    bool is_short = lm_block_cache_budget(scans->cache)->trees_waiting > 0;
    return expire_before(scans, g_get_monotonic_time() - (is_short ? IN_USE_US : EXPIRY_US));
}

static void *run_planner(void *argument)
{
    struct lm_file_scans *scans = argument;
    struct observation *seen;
    while (await_observation(scans, expire(scans), &seen)) {
        if (!seen)
            continue;
        follow(scans, seen->sequence, seen->access);
        lm_unref(seen->access);
        lm_unref(seen->sequence);
        g_free(seen);
    }
    expire_before(scans, INT64_MAX);
    return NULL;
}

enum lm_code lm_file_scans_new(struct lm_block_cache *cache, struct lm_file_scans **scans,
                               struct lm_error *err)
{
    g_autofree struct lm_file_scans *made = g_new0(struct lm_file_scans, 1);
    made->cache = cache;
    pthread_mutex_init(&made->lock, NULL);
    lm_cond_init(&made->changed);
    LM_TRY(lm_thread_start(&made->planner, "lm-plan", run_planner, made, err));
    *scans = g_steal_pointer(&made);
    return LM_OK;
}

void lm_file_scans_free(struct lm_file_scans *scans)
{
    if (!scans)
        return;
    pthread_mutex_lock(&scans->lock);
    scans->stopping = true;
    pthread_cond_signal(&scans->changed);
    pthread_mutex_unlock(&scans->lock);
    pthread_join(scans->planner, NULL);
    pthread_cond_destroy(&scans->changed);
    pthread_mutex_destroy(&scans->lock);
    g_free(scans);
}
