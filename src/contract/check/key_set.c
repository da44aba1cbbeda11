/* An open-addressed set of 16 bytes a slot; GHashTable would take several times that. Among ten
 * million keys, two share a hash by chance once in 10^15 publishes, and are then refused. */
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <xxhash.h>

#include "contract/check/key_set.h"
#include "lakemount/base/file.h"
#include "lakemount/base/random.h"

struct slot {
    uint64_t hash;
    uint32_t more_hash;
    uint32_t place; /* 0 if empty */
};

struct lm_key_set {
    struct slot *slots;
    size_t capacity; /* a power of two */
    size_t count;
    int scratch_fd;
    size_t memory_bytes;
    uint64_t seed; /* so that no file can be made to collide */
};

struct lm_key_set *lm_key_set_new(int scratch_fd, size_t memory_bytes)
{
    struct lm_key_set *set = g_new0(struct lm_key_set, 1);
    set->scratch_fd = scratch_fd;
    set->memory_bytes = memory_bytes;
    lm_random_bytes(&set->seed, sizeof set->seed);
    return set;
}

static void free_slots(const struct lm_key_set *set)
{
    if (set->slots)
        munmap(set->slots, set->capacity * sizeof *set->slots);
}

void lm_key_set_free(struct lm_key_set *set)
{
    if (set)
        free_slots(set);
    g_free(set);
}

/* Zeroed; MAP_FAILED sets errno. A filesystem with no unnamed files leaves only memory. */
static struct slot *new_slots(const struct lm_key_set *set, size_t capacity)
{
    size_t bytes = capacity * sizeof(struct slot);
    LM_SCOPED_FD int fd = bytes > set->memory_bytes
                              ? openat(set->scratch_fd, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600)
                              : -1;
    if (fd < 0)
        return mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    /* Space is claimed now, since a full disk under a mapping is SIGBUS. */
    errno = posix_fallocate(fd, 0, (off_t)bytes);
    return errno ? MAP_FAILED : mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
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
    size_t capacity = MAX(256, 2 * set->capacity);
    struct slot *slots = new_slots(set, capacity);
    if (slots == MAP_FAILED)
        return lm_fail_errno(
            err, errno, "checking over %zu key values needs more room in state_dir or in memory",
            set->count);
    for (size_t i = 0; i < set->capacity; i++)
        if (set->slots[i].place)
            *find_slot(slots, capacity, &set->slots[i]) = set->slots[i];
    free_slots(set);
    set->slots = slots;
    set->capacity = capacity;
    return LM_OK;
}

enum lm_code lm_key_set_add(struct lm_key_set *set, const GString *key, uint32_t place,
                            uint32_t *earlier, struct lm_error *err)
{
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
