/* An open-addressed set of 16 bytes a slot; GHashTable would take several times that. Among ten
 * million keys, two share a hash by chance once in 10^15 publishes, and are then refused. */
#include <xxhash.h>

#include "lakemount/base/random.h"
#include "lakemount/publish/inspect_contract.h"

struct slot {
    uint64_t hash;
    uint32_t more_hash;
    uint32_t place; /* 0 if empty */
};

struct lm_key_set {
    struct slot *slots;
    size_t capacity; /* a power of two */
    size_t count;
    size_t limit;
    uint64_t seed; /* so that no file can be made to collide */
};

struct lm_key_set *lm_key_set_new(size_t limit)
{
    struct lm_key_set *set = g_new0(struct lm_key_set, 1);
    set->capacity = 256;
    set->slots = g_new0(struct slot, set->capacity);
    set->limit = limit;
    lm_random_bytes(&set->seed, sizeof set->seed);
    return set;
}

void lm_key_set_free(struct lm_key_set *set)
{
    if (set)
        g_free(set->slots);
    g_free(set);
}

static struct slot *find_slot(struct slot *slots, size_t capacity, const struct slot *wanted)
{
    for (size_t i = wanted->hash;; i++) {
        struct slot *slot = &slots[i & (capacity - 1)];
        if (!slot->place || (slot->hash == wanted->hash && slot->more_hash == wanted->more_hash))
            return slot;
    }
}

static enum lm_code grow(struct lm_key_set *set, struct lm_error *err)
{
    struct slot *slots = g_try_new0(struct slot, 2 * set->capacity);
    if (!slots)
        return lm_fail(err, LM_IO, "there is no memory left for checking keys; publish in parts");
    for (size_t i = 0; i < set->capacity; i++)
        if (set->slots[i].place)
            *find_slot(slots, 2 * set->capacity, &set->slots[i]) = set->slots[i];
    g_free(set->slots);
    set->slots = slots;
    set->capacity *= 2;
    return LM_OK;
}

enum lm_code lm_key_set_add(struct lm_key_set *set, const GString *key, uint32_t place,
                            uint32_t *earlier, struct lm_error *err)
{
    if (set->count == set->limit)
        return lm_fail(err, LM_INVALID,
                       "the stage has over %zu key values, the most that one publish can check; "
                       "publish it in parts, or drop the key from the contract",
                       set->limit);
    if (set->count >= set->capacity / 4 * 3)
        LM_TRY(grow(set, err));
    XXH128_hash_t hash = XXH3_128bits_withSeed(key->str, key->len, set->seed);
    struct slot added = {hash.low64, (uint32_t)hash.high64, place};
    struct slot *slot = find_slot(set->slots, set->capacity, &added);
    *earlier = slot->place;
    if (!slot->place) {
        *slot = added;
        set->count++;
    }
    return LM_OK;
}
