#include "cache/readahead/file_scan.h"

#include <stdlib.h>
#include <string.h>

#include "cache/readahead/plan.h"
#include "lakemount/base/workers.h"

enum {
    MAX_WALKS = 16,
    MAX_ORDERS = 16,
    EXPIRY_US = 20 * 1000 * 1000,
    /* Threads take files slightly out of order, and a glob may leave some out. */
    CLOSE_STEP = 3,
    LOOSE_STEP = 16,
    MAX_STREAK = 8,
    MAX_UNPAIRED_VISITS = 2,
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

struct lm_walks {
    struct lm_cache *cache;
    struct lm_workers *planner;
    pthread_mutex_t lock; /* taken before the cache's; no read waits for it */
    struct lm_walk walks[MAX_WALKS];
    struct known_order orders[MAX_ORDERS];
    int64_t sorting_paid_us;
};

struct visit_job {
    struct lm_work job;
    struct lm_walks *walks;
    struct lm_sequence *sequence;
    struct lm_visit *visit;
};

struct match {
    struct lm_walk *walk;
    enum lm_order_kind kind;
    long step;
};

static void clear_walk(struct lm_walk *walk)
{
    lm_unref(walk->sequence);
    lm_unref(walk->compared);
    for (size_t i = 0; i < LM_VISITS_KEPT; i++)
        lm_unref(walk->visits[i]);
    g_free(walk->path);
    *walk = (struct lm_walk){0};
}

static void clear_order(struct known_order *known)
{
    lm_unref(known->sequence);
    lm_order_free(known->order);
    *known = (struct known_order){0};
}

/* NULL if it would have to be sorted, and sorting has had its share. Valid until the next call. */
static const struct lm_order *order_of(struct lm_walks *walks, const struct lm_walk *walk,
                                       enum lm_order_kind kind)
{
    int64_t now = g_get_monotonic_time();
    struct known_order *oldest = walks->orders;
    for (struct known_order *known = walks->orders; known < walks->orders + MAX_ORDERS; known++) {
        if (known->sequence == walk->sequence && known->kind == kind &&
            lm_order_suits(known->order, walk->index)) {
            known->used_us = now;
            return known->order;
        }
        if (known->used_us < oldest->used_us)
            oldest = known;
    }
    if (kind != walk->kind && walks->sorting_paid_us > now + SORT_BURST_US)
        return NULL;
    clear_order(oldest);
    *oldest = (struct known_order){lm_ref(walk->sequence), kind,
                                   lm_order_new(walk->sequence, kind, walk->index), now};
    walks->sorting_paid_us =
        MAX(walks->sorting_paid_us, now) + SORT_COST_FACTOR * (g_get_monotonic_time() - now);
    return oldest->order;
}

/* Forward steps are better than backward ones, and short than long. */
static long badness(long step)
{
    return step > 0 ? step : 2 - step;
}

static void consider(struct lm_walks *walks, struct lm_walk *walk, enum lm_order_kind kind,
                     size_t index, struct match *best)
{
    if (best->walk && best->step == 1)
        return;
    const struct lm_order *order = order_of(walks, walk, kind);
    size_t from, to;
    if (!order || !lm_order_rank(order, walk->index, &from) || !lm_order_rank(order, index, &to))
        return;
    long step = (long)to - (long)from;
    long reach = walk->streak > 0 && kind == walk->kind ? LOOSE_STEP : CLOSE_STEP;
    bool skips_shared = walk->compared && kind == walk->kind && step > 0;
    if ((labs(step) <= reach || skips_shared) &&
        (!best->walk || badness(step) < badness(best->step)))
        *best = (struct match){walk, kind, step};
}

static struct match find_match(struct lm_walks *walks, const struct lm_sequence *sequence,
                               size_t index)
{
    struct match best = {0};
    struct lm_walk *latest = NULL;
    for (struct lm_walk *walk = walks->walks; walk < walks->walks + MAX_WALKS; walk++) {
        if (walk->sequence != sequence ||
            MAX(index, walk->index) - MIN(index, walk->index) >= LM_ORDER_REACH)
            continue;
        if (!latest || walk->used_us > latest->used_us)
            latest = walk;
    }
    if (!latest)
        return best;
    consider(walks, latest, latest->kind, index, &best);
    for (struct lm_walk *walk = walks->walks; walk < walks->walks + MAX_WALKS; walk++)
        if (walk->sequence == sequence && walk != latest &&
            MAX(index, walk->index) - MIN(index, walk->index) < LM_ORDER_REACH)
            consider(walks, walk, walk->kind, index, &best);
    for (enum lm_order_kind kind = 0; kind < LM_ORDER_KINDS; kind++)
        if (kind != latest->kind)
            consider(walks, latest, kind, index, &best);
    return best;
}

static struct lm_walk *start_walk(struct lm_walks *walks, struct lm_sequence *sequence,
                                  size_t index)
{
    struct lm_walk *oldest = walks->walks;
    for (struct lm_walk *walk = walks->walks; walk < walks->walks + MAX_WALKS; walk++)
        if (walk->used_us < oldest->used_us)
            oldest = walk;
    clear_walk(oldest);
    *oldest = (struct lm_walk){.sequence = lm_ref(sequence),
                               .index = index,
                               .fetched_index = LM_NO_INDEX,
                               .columns_index = LM_NO_INDEX};
    return oldest;
}

static struct lm_walk *advance(struct match match, size_t index)
{
    struct lm_walk *walk = match.walk;
    if (match.step <= 0)
        return walk;
    if (match.kind != walk->kind) {
        walk->kind = match.kind;
        walk->fetched_index = walk->columns_index = LM_NO_INDEX;
    }
    walk->index = index;
    walk->stride = walk->compared ? (size_t)match.step : 1;
    walk->streak = match.step <= CLOSE_STEP || walk->compared ? MIN(walk->streak + 1, MAX_STREAK)
                                                              : walk->streak - 1;
    return walk;
}

static void record(struct lm_walk *walk, struct lm_visit *visit)
{
    char *path = walk->sequence->path_at(walk->sequence, visit->index);
    walk->mixed_extensions |= walk->path && !lm_same_extension(walk->path, path);
    g_free(walk->path);
    walk->path = path;
    lm_unref(walk->visits[LM_VISITS_KEPT - 1]);
    memmove(walk->visits + 1, walk->visits, (LM_VISITS_KEPT - 1) * sizeof *walk->visits);
    walk->visits[0] = lm_ref(visit);
    walk->used_us = g_get_monotonic_time();
}

static void compare_with(struct lm_walk *walk, const struct lm_walk *other)
{
    lm_unref(walk->compared);
    walk->compared = lm_ref(other->sequence);
    walk->compared_index = other->index;
    walk->unpaired_visits = 0;
}

/* Two walks that have just read the same path of different snapshots are taken for a comparison. */
static void pair_up(struct lm_walks *walks, struct lm_walk *walk)
{
    if (walk->compared && ++walk->unpaired_visits > MAX_UNPAIRED_VISITS) {
        g_clear_pointer(&walk->compared, lm_unref);
        walk->fetched_index = walk->columns_index = LM_NO_INDEX;
        walk->streak = 0;
    }
    for (struct lm_walk *other = walks->walks; other < walks->walks + MAX_WALKS; other++) {
        if (other->sequence && other->sequence != walk->sequence &&
            strcmp(other->path, walk->path) == 0 && other->streak <= walk->streak + 1) {
            compare_with(walk, other);
            compare_with(other, walk);
        }
    }
}

static void follow(struct lm_walks *walks, struct lm_sequence *sequence, struct lm_visit *visit)
{
    LM_LOCKED(&walks->lock);
    struct match match = find_match(walks, sequence, visit->index);
    struct lm_walk *walk =
        match.walk ? advance(match, visit->index) : start_walk(walks, sequence, visit->index);
    record(walk, visit);
    pair_up(walks, walk);
    if (walk->streak > 0)
        lm_plan_walk(walks->cache, walk, order_of(walks, walk, walk->kind));
}

static void run_visit(void *job)
{
    g_autofree struct visit_job *seen = job;
    follow(seen->walks, seen->sequence, seen->visit);
    lm_unref(seen->visit);
    lm_unref(seen->sequence);
}

void lm_walks_visit(struct lm_walks *walks, struct lm_sequence *sequence, struct lm_visit *visit)
{
    struct visit_job *seen = g_new(struct visit_job, 1);
    *seen =
        (struct visit_job){.walks = walks, .sequence = lm_ref(sequence), .visit = lm_ref(visit)};
    lm_workers_submit(walks->planner, &seen->job, run_visit, false);
}

static bool expire_before(struct lm_walks *walks, int64_t before_us)
{
    bool left = false;
    for (struct lm_walk *walk = walks->walks; walk < walks->walks + MAX_WALKS; walk++) {
        if (walk->used_us < before_us)
            clear_walk(walk);
        left |= walk->sequence != NULL;
    }
    for (struct known_order *known = walks->orders; known < walks->orders + MAX_ORDERS; known++) {
        if (known->used_us < before_us)
            clear_order(known);
        left |= known->sequence != NULL;
    }
    return left;
}

bool lm_walks_expire(struct lm_walks *walks)
{
    LM_LOCKED(&walks->lock);
    return expire_before(walks, g_get_monotonic_time() - EXPIRY_US);
}

enum lm_code lm_walks_new(struct lm_cache *cache, struct lm_walks **walks, struct lm_error *err)
{
    g_autofree struct lm_walks *made = g_new0(struct lm_walks, 1);
    made->cache = cache;
    LM_TRY(lm_workers_new("lm-plan", 1, &made->planner, err));
    pthread_mutex_init(&made->lock, NULL);
    *walks = g_steal_pointer(&made);
    return LM_OK;
}

void lm_walks_free(struct lm_walks *walks)
{
    if (!walks)
        return;
    lm_workers_free(walks->planner);
    expire_before(walks, INT64_MAX);
    pthread_mutex_destroy(&walks->lock);
    g_free(walks);
}
