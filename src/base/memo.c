#include "lakemount/base/memo.h"

#include "lakemount/base/clock.h"
#include "lakemount/base/metrics.h"
#include "lakemount/base/thread.h"

enum {
    /* Else each new value would cost time for all that are in use. lm_memo_trim does the rest. */
    MOST_SKIPPED_BY_A_FILL = 1024
};

struct slot {
    struct lm_shared shared; /* the table's reference, and one per waiter */
    char *key;
    bool finished;
    int64_t used_ms;
    struct lm_shared *value;
    struct lm_error *failure;
    GList link; /* in the recency queue once it has a value */
};

struct lm_memo {
    struct lm_budget *budget;
    pthread_mutex_t lock; /* guards everything below, and the slots */
    pthread_cond_t finished;
    GHashTable *slots;
    GQueue recency; /* oldest first */
};

LM_GAUGE(held_bytes, "lakemount_metadata_bytes",
         "Memory held by parsed manifests and snapshot trees.")

static void destroy_slot(void *object)
{
    struct slot *slot = object;
    lm_unref(slot->value);
    g_free(slot->failure);
    g_free(slot->key);
    g_free(slot);
}

struct lm_memo *lm_memo_new(struct lm_budget *budget)
{
    struct lm_memo *memo = g_new0(struct lm_memo, 1);
    memo->budget = budget;
    pthread_mutex_init(&memo->lock, NULL);
    lm_cond_init(&memo->finished);
    memo->slots = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, lm_unref);
    return memo;
}

static void charge(struct lm_memo *memo, int64_t bytes)
{
    memo->budget->metadata += bytes;
    lm_metric_add(&held_bytes, bytes);
}

static void evict(struct lm_memo *memo, struct slot *slot)
{
    g_queue_unlink(&memo->recency, &slot->link);
    charge(memo, -(int64_t)slot->value->bytes);
    g_hash_table_remove(memo->slots, slot->key);
}

void lm_memo_free(struct lm_memo *memo)
{
    if (!memo)
        return;
    while (memo->recency.head)
        evict(memo, memo->recency.head->data);
    g_hash_table_destroy(memo->slots);
    pthread_cond_destroy(&memo->finished);
    pthread_mutex_destroy(&memo->lock);
    g_free(memo);
}

/* Evicting a value that is in use would free nothing, and a second copy would follow. */
static bool is_unused(const struct slot *slot)
{
    return slot->value->references == 1 && slot->shared.references == 1;
}

/* Gives up after passing over that many values that are in use. */
static void trim(struct lm_memo *memo, size_t most_skipped)
{
    GList *link = memo->recency.head;
    while (link && most_skipped > 0 && memo->budget->metadata > memo->budget->limit / 2) {
        struct slot *slot = link->data;
        link = link->next;
        if (is_unused(slot))
            evict(memo, slot);
        else
            most_skipped--;
    }
}

static void *use(struct lm_memo *memo, struct slot *slot)
{
    g_queue_unlink(&memo->recency, &slot->link);
    g_queue_push_tail_link(&memo->recency, &slot->link);
    slot->used_ms = lm_monotonic_ms();
    return lm_ref(slot->value);
}

static enum lm_code fill(struct lm_memo *memo, const char *key, lm_memo_maker make, void *context,
                         void **value, struct lm_error *err)
{
    struct slot *slot = g_new0(struct slot, 1);
    lm_shared_init(&slot->shared, destroy_slot);
    slot->key = g_strdup(key);
    slot->link.data = slot;
    g_hash_table_insert(memo->slots, slot->key, slot);

    pthread_mutex_unlock(&memo->lock);
    enum lm_code code = make(context, value, err);
    pthread_mutex_lock(&memo->lock);

    slot->finished = true;
    pthread_cond_broadcast(&memo->finished);
    if (code != LM_OK) {
        slot->failure = g_memdup2(err, sizeof *err);
        g_hash_table_remove(memo->slots, key);
        return code;
    }
    slot->value = lm_ref(*value);
    slot->used_ms = lm_monotonic_ms();
    g_queue_push_tail_link(&memo->recency, &slot->link);
    charge(memo, (int64_t)slot->value->bytes);
    trim(memo, MOST_SKIPPED_BY_A_FILL);
    return LM_OK;
}

enum lm_code lm_memo_get(struct lm_memo *memo, const char *key, lm_memo_maker make, void *context,
                         void **value, struct lm_error *err)
{
    LM_LOCKED(&memo->lock);
    for (;;) {
        LM_SCOPED struct slot *slot = lm_ref(g_hash_table_lookup(memo->slots, key));
        if (!slot)
            return fill(memo, key, make, context, value, err);
        while (!slot->finished) {
            if (lm_cancelled())
                return lm_fail(err, LM_CANCELLED, "interrupted");
            lm_cond_wait_ms(&memo->finished, &memo->lock, LM_CANCEL_POLL_MS);
        }
        if (slot->value) {
            *value = use(memo, slot);
            return LM_OK;
        }
        /* Another caller's interruption is no answer for this one. */
        if (slot->failure->code != LM_CANCELLED) {
            *err = *slot->failure;
            return err->code;
        }
    }
}

void *lm_memo_peek(struct lm_memo *memo, const char *key)
{
    LM_LOCKED(&memo->lock);
    struct slot *slot = g_hash_table_lookup(memo->slots, key);
    return slot && slot->value ? use(memo, slot) : NULL;
}

void lm_memo_trim(struct lm_memo *memo)
{
    LM_LOCKED(&memo->lock);
    trim(memo, SIZE_MAX);
}

void lm_memo_expire(struct lm_memo *memo, const char *key_prefix, int64_t idle_ms)
{
    LM_LOCKED(&memo->lock);
    int64_t now = lm_monotonic_ms();
    for (GList *link = memo->recency.head; link;) {
        struct slot *slot = link->data;
        link = link->next;
        if (now - slot->used_ms < idle_ms)
            return;
        if (g_str_has_prefix(slot->key, key_prefix) && is_unused(slot))
            evict(memo, slot);
    }
}
